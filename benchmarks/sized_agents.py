"""An agent, or its peer, at a given size: on Catcher, past its first frames, with a full memory."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import eager
import gymnasium as gym
import numpy as np
import torch
from sized import Size
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

from everplay.agents import ERDQN, FIFODQN, MERDQN, MERMIRDQN, MIRDQN
from everplay.agents.settings import DQNSettings, MIRSettings
from everplay.envs import TaskSequence

AGENTS = {
    "dqn": FIFODQN,
    "er_dqn": ERDQN,
    "mer_dqn": MERDQN,
    "mir_dqn": MIRDQN,
    "mer_mir_dqn": MERMIRDQN,
}
EAGER = {"mer_dqn": eager.MERDQN, "mir_dqn": eager.MIRDQN, "mer_mir_dqn": eager.MERMIRDQN}
_FIRST_FRAMES, _FRAMES_PER_TASK = 128, 50
_TURN = 0.05  # seconds


def environment(size: Size) -> gym.Env:
    speeds = np.linspace(0.608, 0.758, size.tasks)
    tasks = [gym.make("everplay/Catcher-v0", fall_speed=speed) for speed in speeds]
    env = TaskSequence(tasks, _FRAMES_PER_TASK, mixed_every=_FRAMES_PER_TASK)
    if not size.dense:
        return env
    mixing = np.random.default_rng(0).standard_normal((size.dense, 4), np.float32)
    space = gym.spaces.Box(-np.inf, np.inf, (size.dense,))
    return gym.wrappers.TransformObservation(env, mixing.dot, space)


def build(kind: type[DQN], size: Size, **settings: Any) -> DQN:
    """At a low rate, since units that die would flatter an engine that skips zeros."""
    policy = {"net_arch": [size.width] * size.depth}
    if issubclass(kind, eager.MERDQN):
        policy["optimizer_class"] = torch.optim.SGD
    model = kind(
        "MlpPolicy",
        make_vec_env(partial(environment, size), size.envs),
        policy_kwargs=policy,
        learning_rate=1e-5,
        buffer_size=size.slots,
        batch_size=size.batch or DQNSettings.batch_size,
        learning_starts=_FIRST_FRAMES,
        train_freq=1,
        target_update_interval=DQNSettings.target_update_interval,
        exploration_initial_eps=DQNSettings.exploration_final_eps,
        exploration_final_eps=DQNSettings.exploration_final_eps,
        device="cpu",
        seed=0,
        **settings,
    )
    model.set_logger(Logger(None, []))
    return model


def agent_for(name: str, size: Size, engine: str = "auto") -> DQN:
    own = {"candidates": _candidates(size)} if "mir" in name else {}
    return build(AGENTS[name], size, engine=engine, **own)


def ours(name: str, size: Size, engine: str = "auto") -> Callable[[], float]:
    agent = agent_for(name, size, engine).learn(_FIRST_FRAMES)
    memory = agent.replay_buffer.memory
    state, rows = memory.state_dict(), np.arange(size.slots) % memory.size
    stored = {name: column[rows] for name, column in state["stored"].items()}
    memory.load_state_dict(state | {"stored": stored, "offered": size.slots})
    return Frames(agent).frame_seconds


def theirs(kind: type[DQN], size: Size) -> Callable[[], float]:
    model = build(kind, size).learn(_FIRST_FRAMES)
    model.candidates, buffer = _candidates(size), model.replay_buffer
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts"):
        column = getattr(buffer, name)
        column[:] = column[np.arange(len(column)) % buffer.pos]
    buffer.full = True
    return Frames(model).frame_seconds


class Frames(BaseCallback):
    """Times a short spell of training.

    The clock starts after an update, so that it leaves out what `learn` does once for each call.
    """

    def __init__(self, model: DQN):
        super().__init__()
        self.model = model

    def frame_seconds(self) -> float:
        self.n_calls = 0
        self.model.learn(10**9, self, reset_num_timesteps=False)
        return self.seconds / (self.n_calls - 2) / self.model.n_envs

    def _on_step(self) -> bool:
        if self.n_calls <= 2:
            self.start = time.perf_counter()
        self.seconds = time.perf_counter() - self.start
        return self.seconds < _TURN


def _candidates(size: Size) -> int:
    return max(MIRSettings.candidates, 2 * (size.batch or 0))
