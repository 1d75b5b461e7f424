"""A quicker `step` for SB3's plain DummyVecEnv."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

VecStep = tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]


def stepper(venv: VecEnv) -> Callable[[np.ndarray], VecStep]:
    """Gives what `venv.step` gives, without the deep copies that cost more than a whole update."""
    if type(venv) is not DummyVecEnv:
        return venv.step
    envs, reset_infos = list(enumerate(venv.envs)), venv.reset_infos
    observations, rewards, dones = *venv.buf_obs.values(), venv.buf_rews, venv.buf_dones

    def step(actions: np.ndarray) -> VecStep:
        infos = []
        for index, env in envs:
            observation, rewards[index], terminated, truncated, info = env.step(actions[index])
            info = {**info, "TimeLimit.truncated": truncated and not terminated}
            dones[index] = ended = terminated or truncated
            if ended:
                info["terminal_observation"] = np.array(observation)
                observation, reset_infos[index] = env.reset()
            observations[index] = observation
            infos.append(info)
        return observations.copy(), rewards.copy(), dones.copy(), infos

    return step
