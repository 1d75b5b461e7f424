"""A policy's mean score on each task, from episodes that leave the tasks themselves untouched."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from everplay.envs.arcade import Arcade
from everplay.envs.sequence import Env, Step
from everplay.envs.single import GameEnv

# From a batch of observations to a batch of actions.
Policy = Callable[[Any], np.ndarray]

_TRANSPARENT = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)
_FRAMES_BETWEEN_SWEEPS = 25


@dataclass(frozen=True)
class Scorer:
    """Points for the games and the return for anything else, over at most `max_frames` frames.

    Episode k always has the same seed, so that scores differ through the policy and not by luck.
    """

    episodes: int
    max_frames: int
    seed: int

    def __call__(self, tasks: Sequence[Env], policy: Policy) -> list[float]:
        seeds = np.random.default_rng([self.seed, 1]).integers(2**31, size=self.episodes).tolist()
        if all(
            _is_bare_game(task) and type(task.unwrapped) is type(tasks[0].unwrapped)
            for task in tasks
        ):
            scores = self._play_games(tasks, seeds, policy)
        else:
            scores = np.array([self._play_copies(task, seeds, policy) for task in tasks])
        means: list[float] = scores.reshape(len(tasks), -1).mean(axis=1).tolist()
        return means

    def _play_games(self, tasks: Sequence[Any], seeds: list[int], policy: Policy) -> np.ndarray:
        arcade = Arcade([task.unwrapped.game for task in tasks for _ in seeds])
        for index, seed in enumerate(seeds * len(tasks)):
            arcade.restart(index, np.random.default_rng(seed))
        playing = np.arange(len(arcade.rows))
        points = np.zeros(len(playing))
        for start in range(0, self.max_frames, _FRAMES_BETWEEN_SWEEPS):
            for _ in range(min(_FRAMES_BETWEEN_SWEEPS, self.max_frames - start)):
                arcade.step(policy(arcade.observer.latest))
            points[playing] = arcade.points
            if (finished := arcade.finished).all():
                break
            if finished.any():
                arcade.keep(~finished)
                playing = playing[~finished]
        return points

    def _play_copies(self, task: Env, seeds: list[int], policy: Policy) -> list[float]:
        task = task if task.has_wrapper_attr("task_return") else Tally(task)
        envs = [quiet_copy(task) for _ in seeds]
        seen = {k: env.reset(seed=seeds[k])[0] for k, env in enumerate(envs)}
        for _ in range(self.max_frames):
            actions = policy(_stack(list(seen.values())))
            for k, action in zip(list(seen), actions, strict=True):
                seen[k], _, terminated, truncated, _ = envs[k].step(action)
                if terminated or truncated:
                    del seen[k]
            if not seen:
                break
        scores = [
            env.get_wrapper_attr("points" if is_game(task) else "task_return") for env in envs
        ]
        for env in envs:
            env.close()
        return scores


class Tally(gym.Wrapper[Any, Any, Any, Any]):
    """Adds up a task's own rewards, beneath any wrapper that rescales them for the learner."""

    task_return = 0.0

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self.task_return += float(result[1])
        return result


def is_game(env: Env) -> bool:
    return isinstance(env.unwrapped, GameEnv)


def quiet_copy(env: Env) -> Env:
    """A deep copy that opens no window and writes to no monitor file."""
    dropped: dict[int, Any] = {}
    layer = env
    while isinstance(layer, gym.Wrapper):
        dropped[id(vars(layer).get("results_writer"))] = None
        layer = layer.env
    for name in ("screen", "surf", "clock", "window"):  # Gymnasium's names for pygame objects
        if type(value := getattr(layer, name, None)).__module__.startswith("pygame"):
            dropped[id(value)] = None
    try:
        twin = copy.deepcopy(env, dropped)
    except (TypeError, copy.Error) as error:
        raise ValueError(
            f"Tasks are scored on copies, but {env} cannot be copied: {error}"
        ) from None
    if isinstance(layer, EzPickle):
        # Box2D and MuJoCo environments are built anew, without what was set on them since.
        for name, value in vars(layer).items():
            if isinstance(value, Number | str | np.ndarray) or type(value).__name__ == "MjModel":
                vars(twin.unwrapped)[name] = copy.deepcopy(value)
    twin.unwrapped.render_mode = None if env.render_mode == "human" else env.unwrapped.render_mode
    return twin


def _is_bare_game(env: Env) -> bool:
    while type(env) in _TRANSPARENT:
        env = env.env  # type: ignore[attr-defined]
    return isinstance(env, GameEnv) and type(env).step is GameEnv.step


def _stack(observations: list[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: np.array([one[key] for one in observations]) for key in observations[0]}
    return np.array(observations)
