"""From games' rows to what an agent sees: the scaled state, or stacked grey frames."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box
from numba import njit

from everplay.envs.games import CONTROL_SCHEMES, Game

# The state is scaled to about ±1; a bird near the ground or a dashing paddle goes further.
_STATE_BOUND = 3.0


class StateObserver:
    """`latest` has one observation per game, and is overwritten by `observe`."""

    def __init__(self, games: Sequence[Game]) -> None:
        low, high = np.array([game.state_range() for game in games], float).swapaxes(0, 1)
        self._scaling = np.stack([(low + high) / 2, 2 / (high - low)], axis=1)
        cues = 0 if games[0].controls is None else CONTROL_SCHEMES
        self.space = Box(-_STATE_BOUND, _STATE_BOUND, (low.shape[1] + cues,), np.float32)
        self.latest = np.zeros((len(games), *self.space.shape), np.float32)
        for row, game in zip(self.latest, games, strict=True):
            if game.controls is not None:
                row[low.shape[1] + game.controls] = 1

    def observe(self, rows: np.ndarray) -> None:
        _scale(rows, self._scaling, self.latest)

    def restart(self, rows: np.ndarray, index: int) -> None:
        self.observe(rows)

    def keep(self, chosen: np.ndarray) -> None:
        self.latest, self._scaling = self.latest[chosen], self._scaling[chosen]


class PixelObserver:
    """As `StateObserver`. The newest frame is last, and a new episode repeats its first."""

    def __init__(self, games: Sequence[Game]) -> None:
        first = games[0]
        self._shapes = type(first).shapes
        self.space = Box(0, 255, (first.frame_stack, first.frame_size, first.frame_size), np.uint8)
        self.latest = np.zeros((len(games), *self.space.shape), np.uint8)
        self._cues = np.zeros((len(games), 1, 5))
        for cue, game in zip(self._cues, games, strict=True):
            if game.controls is not None:
                cue[0] = (*game.cue_box(game.controls), 255)

    def observe(self, rows: np.ndarray) -> None:
        self.latest[:, :-1] = self.latest[:, 1:]
        self._draw(rows, slice(None))

    def restart(self, rows: np.ndarray, index: int) -> None:
        self._draw(rows, slice(index, index + 1))
        self.latest[index, :-1] = self.latest[index, -1]

    def keep(self, chosen: np.ndarray) -> None:
        self.latest, self._cues = self.latest[chosen], self._cues[chosen]

    def _draw(self, rows: np.ndarray, games: slice) -> None:
        self._draw_scene(rows, games)
        _paint(self._cues[games], self.latest[games])

    def _draw_scene(self, rows: np.ndarray, games: slice) -> None:
        self.latest[games, -1] = 0
        _paint(self._shapes(rows[games]), self.latest[games])


@njit(cache=True)
def _scale(rows: np.ndarray, scaling: np.ndarray, out: np.ndarray) -> None:
    for game in range(len(rows)):
        for i in range(scaling.shape[2]):
            out[game, i] = (rows[game, i] - scaling[game, 0, i]) * scaling[game, 1, i]


@njit(cache=True)
def _paint(shapes: np.ndarray, stacks: np.ndarray) -> None:
    """Paint on each newest frame. Edge pixels are blended, which keeps sub-pixel positions."""
    size = stacks.shape[-1]
    for game in range(len(shapes)):
        frame = stacks[game, -1]
        for part in range(shapes.shape[1]):
            left, top, width, height, grey = shapes[game, part]
            x0, x1, y0, y1 = left * size, (left + width) * size, top * size, (top + height) * size
            for y in range(max(math.floor(y0), 0), min(math.ceil(y1), size)):
                tall = min(y + 1, y1) - max(y, y0)
                for x in range(max(math.floor(x0), 0), min(math.ceil(x1), size)):
                    covered = tall * (min(x + 1, x1) - max(x, x0))
                    frame[y, x] = int(frame[y, x] + covered * (grey - frame[y, x]) + 0.5)
