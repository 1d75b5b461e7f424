"""Refuses, by name, whatever an agent could not honour."""

import dataclasses
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import gymnasium as gym
import torch

from everplay.agents.settings import DQNSettings
from everplay.replay.checks import check_number
lazy from everplay.agents.base import ReplayDQN

_OWN_MEMORY = "the agent's class chooses its memory; see buffer_size, n_steps and shared_frames"
_BUILT_IN = ("gamma", "n_steps", "buffer_size", "recent_share", "shared_frames", "averaging")
_REFUSED = {
    "replay_buffer_class": _OWN_MEMORY,
    "replay_buffer_kwargs": _OWN_MEMORY,
    "optimize_memory_usage": "rows are evicted one by one; for stacked frames use shared_frames",
}


def check_arguments(
    agent: type[ReplayDQN],
    policy: str | type[Any],
    policy_kwargs: Mapping[str, Any],
    seed: int | None,
    settings: dict[str, Any],
) -> DQNSettings:
    for name, reason in _REFUSED.items():
        if settings.pop(name, None):
            raise ValueError(f"{agent.__name__} does not take {name}: {reason}.")
    known = [field.name for field in dataclasses.fields(agent.settings_class)]
    for name in settings:
        if name not in known:
            raise ValueError(
                f"{agent.__name__} has no setting {name!r}. Choose from: {', '.join(known)}."
            )
    if isinstance(policy, str) and policy not in agent.policy_aliases:
        raise ValueError(
            f"Unknown policy {policy!r}. Choose from: {', '.join(agent.policy_aliases)}."
        )
    if seed is not None:
        check_number("seed", seed, 0, whole=True)
    if "exploration_frames" in settings and settings.get("exploration_fraction") is not None:
        default = agent.settings_class().exploration_frames
        if settings["exploration_frames"] != default:
            raise ValueError("Give exploration_frames or exploration_fraction, not both.")
    widths = policy_kwargs.get("net_arch") or []
    if not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
        raise ValueError(f"net_arch must list whole numbers above 0, not {widths!r}.")
    if agent.settings_class.plain_sgd and (
        policy_kwargs.get("optimizer_class", torch.optim.SGD) is not torch.optim.SGD
        or policy_kwargs.get("optimizer_kwargs")
    ):
        raise ValueError(
            f"{agent.__name__} takes plain SGD steps by definition, so it cannot use "
            "optimizer_class or optimizer_kwargs."
        )
    return agent.settings_class(**settings)


def check_loaded(agent: ReplayDQN) -> None:
    """SB3's `load` takes any file's settings, whichever class saved it."""
    if "exploration_schedule" in vars(agent) or agent.method != agent.settings_class.__name__:
        raise ValueError(
            f"This file was not saved by {type(agent).__name__}. Load it with its own class; to "
            "start from its weights, use agent.policy.load_state_dict(other.policy.state_dict())."
        )


def check_unchanged(built_with: DQNSettings, now: DQNSettings) -> None:
    for name in _BUILT_IN:
        if getattr(built_with, name, None) != getattr(now, name, None):
            raise ValueError(
                f"{name} cannot be changed on an agent that exists. "
                f"Save it, and use load(path, env, {name}=...)."
            )


def check_spaces(env: Any) -> None:
    if isinstance(env, gym.vector.VectorEnv):
        raise ValueError(
            "A Gymnasium vector environment resets in a step of its own, which is no transition. "
            "Use stable_baselines3.common.env_util.make_vec_env instead of gym.make_vec."
        )
    if not isinstance(env.action_space, gym.spaces.Discrete):
        raise ValueError(
            f"DQN agents need discrete actions, but the action space is {env.action_space}. For "
            "continuous ones, use SAC or TD3 with replay_buffer_class=ReservoirReplayBuffer."
        )
    if not isinstance(env.observation_space, gym.spaces.Box | gym.spaces.Discrete):
        raise ValueError(
            f"Observations must be Box or Discrete, not {env.observation_space}. "
            "Wrap the environment in gymnasium.wrappers.FlattenObservation."
        )
