"""What an evaluation needs from an SB3 model: its tasks, as it sees them, and its greedy policy."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
    VecVideoRecorder,
)

from everplay.agents import ReplayDQN
from everplay.agents.policy import first_value
from everplay.envs import TaskSequence
from everplay.envs.sequence import Env
from everplay.experiment.episodes import Replayable
from everplay.experiment.scoring import Policy, Tally

_BOOKKEEPING = (
    Monitor,
    Replayable,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.HumanRendering,
)


def sequence_and_tasks(venv: VecEnv) -> tuple[TaskSequence, list[Env]]:
    """The first environment's sequence, and its tasks inside the wrappers around that sequence."""
    # A VecEnv hands out only attributes, and across processes a Monitor's file cannot be sent.
    if venv.env_method("__repr__", indices=0)[0].startswith("<Monitor"):
        env = venv.get_attr("env", 0)[0]
    else:
        env = venv.get_attr("step", 0)[0].__self__
    wrappers = []
    while isinstance(env, gym.Wrapper):
        if not isinstance(env, _BOOKKEEPING):
            wrappers.append(env)
        env = env.env
    if not isinstance(env, TaskSequence):
        raise ValueError(
            f"ContinualEvalCallback needs a model that trains on a TaskSequence, not on {env}."
        )
    tasks: list[Env] = [Tally(task) if wrappers else task for task in env.tasks]
    for wrapper in reversed(wrappers):
        tasks = [copy.deepcopy(wrapper, {id(wrapper.env): task}) for task in tasks]
    return env, tasks


def greedy_policy(model: BaseAlgorithm) -> Policy:
    """Takes observations as the tasks give them, and applies the model's VecEnv wrappers."""
    steps: list[Callable[[Any], Any]] = []
    venv = model.get_env()
    while isinstance(venv, VecEnvWrapper):
        if isinstance(venv, VecNormalize):
            steps.insert(0, venv.normalize_obs)
        elif isinstance(venv, VecTransposeImage):
            steps.insert(0, venv.transpose_observations)
        elif not isinstance(venv, VecMonitor | VecCheckNan | VecVideoRecorder):
            raise ValueError(
                f"ContinualEvalCallback cannot apply {type(venv).__name__} to its own episodes. "
                "Use a Gymnasium wrapper instead, such as FrameStackObservation."
            )
        venv = venv.venv
    first_action = first_value(model.action_space)

    def policy(observations: Any) -> np.ndarray:
        for step in steps:
            observations = step(observations)
        if not isinstance(model, ReplayDQN):
            return model.predict(observations, deterministic=True)[0]
        actions: np.ndarray = model.action_values(observations).argmax(1)
        return actions + first_action if first_action else actions

    return policy
