"""Saves any environment's state without pickling it: as a seed and the actions since."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from everplay.envs import TaskSequence
from everplay.envs.sequence import Env, Step


class Replayable(gym.Wrapper[Any, Any, Any, Any]):
    """Gives each episode of a task sequence a seed of its own, so that it can be played again."""

    def __init__(self, env: Env, seed: int) -> None:
        super().__init__(env)
        assert isinstance(env.unwrapped, TaskSequence)
        self._sequence = env.unwrapped
        self._seed = seed
        self._actions: list[int] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._actions = []
        entropy = np.random.SeedSequence([self._seed, 2, self._sequence.frames])
        return self.env.reset(seed=int(entropy.generate_state(1)[0]), options=options)

    def step(self, action: Any) -> Step:
        self._actions.append(action)
        return self.env.step(action)

    def state_dict(self) -> dict[str, Any]:
        return {"frames": self._sequence.frames, "actions": np.array(self._actions, np.int64)}

    def restore(self, state: Mapping[str, Any]) -> Any:
        """Play the saved episode again. Returns its last observation, or None if it ended early."""
        self._sequence.frames = state["frames"] - len(state["actions"])
        observation, _ = self.reset()
        for action in state["actions"]:
            observation, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                self._sequence.frames = state["frames"]
                return None
        return observation
