"""Any number of games, stepped together. Environments and the evaluator are built on this."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from everplay.envs import physics
from everplay.envs.games import Game
from everplay.envs.observers import PixelObserver, StateObserver


class Arcade:
    """`games` are of one kind and share their spaces; their other settings may differ."""

    def __init__(self, games: Sequence[Game]) -> None:
        self._kind = type(games[0])
        self.observer = (PixelObserver if games[0].obs == "pixels" else StateObserver)(games)
        self.rows = np.zeros((len(games), self._kind.values))
        self.rewards = np.zeros(len(games))
        self._effects = np.array([game.effects for game in games])
        self._pressed = np.zeros(len(games), np.int64)
        for game, row in zip(games, self.rows, strict=True):
            game.configure(row)

    def restart(self, index: int, rng: np.random.Generator, forget: bool = False) -> None:
        """Start an episode. `forget` also drops what PLE carries over from the previous one."""
        row = self.rows[index]
        if forget:
            row[physics.BIRD_SPEED] = 0
        row[physics.LUCK] = 1 + int(rng.random() * (physics.LUCK_MODULUS - 1))
        self._kind.restart(row)
        self.observer.restart(self.rows, index)

    def step(self, actions: np.ndarray) -> None:
        """Advance one frame. A finished game stays as it is."""
        if not _translate(actions, self._effects, self._pressed):
            raise ValueError(
                f"Expected {len(self.rows)} action(s) from 0 to {self._effects.shape[1] - 1}, "
                f"but got {actions}."
            )
        self._kind.step(self.rows, self._pressed, self.rewards)
        self.observer.observe(self.rows)

    @property
    def finished(self) -> np.ndarray:
        return self.rows[:, physics.LIVES] == 0  # type: ignore[no-any-return]

    @property
    def points(self) -> np.ndarray:
        return self.rows[:, physics.POINTS]

    def keep(self, chosen: np.ndarray) -> None:
        """Drop all games but those where `chosen` is true."""
        self.rows, self.rewards = self.rows[chosen], self.rewards[chosen]
        self._effects, self._pressed = self._effects[chosen], self._pressed[chosen]
        self.observer.keep(chosen)


@njit(cache=True)
def _translate(actions: np.ndarray, effects: np.ndarray, out: np.ndarray) -> bool:
    if len(actions) != len(out):
        return False
    for game, action in enumerate(actions):
        if not 0 <= action < effects.shape[1]:
            return False
        out[game] = effects[game, action]
    return True
