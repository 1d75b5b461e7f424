"""The games as native Gymnasium vector environments, which `gym.make_vec` returns."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from everplay.envs import physics
from everplay.envs.arcade import Arcade
from everplay.envs.games import Catcher, FlappyBird, Game
from everplay.envs.single import make_game
lazy from everplay.envs.drawing import draw, to_array


class GameVectorEnv(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """Gives what `SyncVectorEnv` would from the same seed.

    The step after an episode's end ignores its action and resets: it is not a transition.
    """

    kind: ClassVar[type[Game]]
    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": physics.FRAMES_PER_SECOND,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, not {num_envs}.")
        if render_mode == "human":
            raise ValueError(
                "A vector environment has no window of its own. Use render_mode='rgb_array' "
                "inside gymnasium.wrappers.vector.HumanRendering."
            )
        self.game = make_game(self.kind, render_mode, settings)
        self.num_envs, self.render_mode = num_envs, render_mode
        self._limit = max_episode_steps or np.inf
        self._arcade = Arcade([self.game] * num_envs)
        self._rngs = np.random.default_rng().spawn(num_envs)
        self._frames = np.zeros(num_envs, np.int64)
        self._ended = np.zeros(num_envs, bool)
        self.single_observation_space = self._arcade.observer.space
        self.single_action_space = Discrete(len(self.game.action_names))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        for index in np.flatnonzero(chosen).tolist():
            if seed is not None:
                own_seed = seed[index] if isinstance(seed, list) else seed + index
                self._rngs[index] = np.random.default_rng(own_seed)
            self._restart(index, forget=seed is not None)
        return self._arcade.observer.latest.copy(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        arcade = self._arcade
        arcade.step(np.asarray(actions).astype(np.int64, casting="same_kind").ravel())
        self._frames += 1
        for index in np.flatnonzero(self._ended).tolist():
            self._restart(index, forget=False)
        terminated, truncated = arcade.finished, self._frames >= self._limit
        self._ended = terminated | truncated
        arcade.rows[truncated, physics.LIVES] = 0  # a finished game waits for its reset
        return arcade.observer.latest.copy(), arcade.rewards.copy(), terminated, truncated, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None

        return tuple(to_array(draw(self.game, row)) for row in self._arcade.rows)

    def _restart(self, index: int, forget: bool) -> None:
        self._arcade.restart(index, self._rngs[index], forget)
        self._frames[index], self._ended[index] = 0, False


class CatcherVectorEnv(GameVectorEnv):
    kind = Catcher


class FlappyBirdVectorEnv(GameVectorEnv):
    kind = FlappyBird
