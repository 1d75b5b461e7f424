"""The games as Gymnasium environments."""

import dataclasses
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from everplay.envs import physics
from everplay.envs.arcade import Arcade
from everplay.envs.games import Catcher, FlappyBird, Game
lazy from everplay.envs.drawing import draw, to_array
lazy from everplay.envs.window import Window

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]
RENDER_MODES = ("human", "rgb_array")


def make_game(kind: type[Game], render_mode: str | None, settings: dict[str, Any]) -> Game:
    if render_mode not in (None, *RENDER_MODES):
        raise ValueError(
            f"Unknown render_mode {render_mode!r}. Choose from: {', '.join(RENDER_MODES)}."
        )
    known = [field.name for field in dataclasses.fields(kind)]
    for name in settings:
        if name not in known:
            raise ValueError(
                f"{kind.__name__} has no setting {name!r}. Choose from: {', '.join(known)}."
            )
    return kind(**settings)


class GameEnv(gym.Env[np.ndarray, Any]):
    """Rewards are +1 for a point, −1 for a missed fruit and −5 for losing. No time limit.

    Keyword arguments are the fields of `kind`.
    """

    kind: ClassVar[type[Game]]
    metadata = {"render_modes": list(RENDER_MODES), "render_fps": physics.FRAMES_PER_SECOND}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.game = make_game(self.kind, render_mode, settings)
        self.render_mode = render_mode
        self._arcade = Arcade([self.game])
        self._action = np.zeros(1, np.int64)
        self._window: Window | None = None
        self.observation_space = self._arcade.observer.space
        self.action_space = gym.spaces.Discrete(len(self.game.action_names))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._arcade.restart(0, self.np_random, forget=seed is not None)
        return self._observation(), {}

    def step(self, action: Any) -> Step:
        arcade = self._arcade
        self._action[0] = action
        arcade.step(self._action)
        over = not arcade.rows.item(physics.LIVES)
        return self._observation(), arcade.rewards.item(), over, False, {}

    @property
    def points(self) -> int:
        """Fruit caught or pipes passed in this episode."""
        return int(self._arcade.points[0])

    def game_state(self) -> dict[str, float]:
        """The unscaled state, with PLE's keys in PLE's order."""
        return dict(zip(self.game.state_keys, self._arcade.rows[0].tolist(), strict=False))

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        picture = self.picture()
        if self.render_mode == "rgb_array":
            return to_array(picture)
        if self._window is None:
            self._window = Window(f"everplay: {self.kind.__name__}", picture.get_size())
        self._window.show(picture)
        self._window.pressed_keys()
        self._window.wait_for_frame()
        return None

    def picture(self) -> Any:
        """The screen as a pygame surface, whatever the render mode."""

        return draw(self.game, self._arcade.rows[0])

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_window": None}

    def _observation(self) -> np.ndarray:
        if self.render_mode == "human":
            self.render()
        observation: np.ndarray = self._arcade.observer.latest[0].copy()
        return observation

    def _change(self, **settings: Any) -> None:
        self.game = dataclasses.replace(self.game, **settings)
        self.game.configure(self._arcade.rows[0])


def _live_setting(name: str) -> property:
    return property(
        lambda env: getattr(env.game, name),
        lambda env, value: env._change(**{name: value}),
        doc="May be changed during an episode, with effect from the next frame.",
    )


class CatcherEnv(GameEnv):
    """Move a paddle left (0), right (1) or not (2) to catch falling fruit. Three lives."""

    kind = Catcher
    fall_speed = _live_setting("fall_speed")


class FlappyBirdEnv(GameEnv):
    """Flap (0) or glide (1) through the gaps between pipes. One life."""

    kind = FlappyBird
    pipe_gap = _live_setting("pipe_gap")
