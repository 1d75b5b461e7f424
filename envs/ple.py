"""The user's own PyGame Learning Environment (PLE), behind the same interface as our games."""

import contextlib
import io
import warnings
from typing import Any
from unittest.mock import patch

import numpy as np
from PIL import Image

from everplay.envs import physics
from everplay.envs.games import Catcher, FlappyBird
from everplay.envs.observers import PixelObserver
from everplay.envs.single import CatcherEnv, FlappyBirdEnv, GameEnv, Step

_HOW_TO_GET_PLE = """\
PLE is not installed. It is not on PyPI, and needs an editable install to find its images:
  git clone https://github.com/ntasfi/PyGame-Learning-Environment
  pip install --no-deps -e PyGame-Learning-Environment
(--no-deps keeps pygame from overwriting pygame-ce.)"""


def _import_ple() -> Any:
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it reports that Doom is missing
            import ple
            import ple.games
    except ModuleNotFoundError as error:
        if error.name != "ple":
            raise
        raise ImportError(_HOW_TO_GET_PLE) from None
    return ple


class _ScreenObserver(PixelObserver):
    """Frames are PLE's own screen, made grey and shrunk."""

    screen: Any

    def _draw_scene(self, rows: np.ndarray, games: slice) -> None:
        from everplay.envs.drawing import to_array

        grey = Image.fromarray(to_array(self.screen)).convert("L")
        side = self.latest.shape[-1]
        self.latest[0, -1] = np.asarray(grey.resize((side, side), Image.Resampling.BOX))


class PLEGameEnv(GameEnv):
    """PLE's games share pygame's one display and event queue; here each has its own of both."""

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(render_mode, **settings)
        _import_ple()
        self._ple: Any = None  # built by the first reset, so that an unplayed task is cheap to copy
        if self.game.obs == "pixels":
            self._arcade.observer = _ScreenObserver([self.game])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super(GameEnv, self).reset(seed=seed)
        with _quiet():
            if self._ple is None:
                self._ple = self._build()
            self._ple.rng.seed(self.np_random.integers(2**32))
            if seed is not None and isinstance(self.game, FlappyBird):
                self._ple.player = self._ple.backdrop = None  # their motion outlasts a reset
            self._apply_settings()
            self._ple.reset()
        self._ple.screen.fill((0, 0, 0))  # PLE draws nothing until the first action
        self._arcade.rows[0, physics.POINTS] = 0
        self._read_state()
        self._arcade.observer.restart(self._arcade.rows, 0)
        return self._observation(), {}

    def step(self, action: Any) -> Step:
        import pygame

        if not self.action_space.contains(action):
            raise ValueError(f"Expected an action in {self.action_space}, but got {action}.")
        game, reward = self._ple, 0.0
        if not game.game_over():
            key = [*game.getActions(), None][self.game.effects[int(action)]]
            before, waiting = game.getScore(), pygame.event.get()  # a window's, not PLE's
            if key is not None:
                game._setAction(key, None)
            with _quiet():
                game.step(1000 / physics.FRAMES_PER_SECOND)
            for event in waiting:
                pygame.event.post(event)
            reward = float(game.getScore() - before)
            self._arcade.rows[0, physics.POINTS] += reward in (1, -4)
            self._read_state()
        self._arcade.observer.observe(self._arcade.rows)
        return self._observation(), reward, bool(game.game_over()), False, {}

    def picture(self) -> Any:
        return self._ple.screen.copy()

    def __getstate__(self) -> dict[str, Any]:
        """A copy needs a reset: PLE's sprites cannot be copied."""
        return super().__getstate__() | {"_ple": None}

    def _build(self) -> Any:
        import pygame

        games, settings = _import_ple().games, self.game
        # PLE insists on a display. Keep the one it opens out of sight.
        pygame.display.init()
        if pygame.display.get_surface() is None:
            pygame.display.set_mode((1, 1), pygame.HIDDEN)
        with patch.object(pygame.display, "set_mode"):
            if isinstance(settings, Catcher):
                game = games.catcher.Catcher(settings.size, settings.size)
            else:
                game = games.flappybird.FlappyBird()
        game.screen = pygame.Surface(game.getScreenDims(), 0, 32)
        game.setRNG(np.random.RandomState(0))
        game.init()
        return game

    def _change(self, **settings: Any) -> None:
        super()._change(**settings)
        if self._ple is not None:
            self._apply_settings()

    def _apply_settings(self) -> None:
        game, settings = self._ple, self.game
        if isinstance(settings, Catcher):
            game.fruit_fall_speed = game.fruit.speed = settings.fall_speed
        elif isinstance(settings, FlappyBird):
            # PLE works these out only in its constructor.
            game.pipe_gap, game.pipe_min = settings.pipe_gap, int(settings.pipe_gap / 4)
            game.pipe_max = int(game.height * 0.79 * 0.6 - settings.pipe_gap / 2)

    def _read_state(self) -> None:
        state, arcade = self._ple.getGameState(), self._arcade
        arcade.rows[0, : len(state)] = [state[key] for key in self.game.state_keys]
        if isinstance(arcade.observer, _ScreenObserver):
            arcade.observer.screen = self._ple.screen


class PLECatcherEnv(PLEGameEnv, CatcherEnv):
    pass


class PLEFlappyBirdEnv(PLEGameEnv, FlappyBirdEnv):
    pass


def _quiet() -> Any:
    """PLE calls numpy's deprecated `random_integers` for every pipe."""
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)
