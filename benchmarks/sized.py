"""The size of a case in `sizes.py`, and how its sides are timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from statistics import median

Step = Callable[[], object]
_TURN, _ROUNDS = 0.02, 3  # seconds that a side gets at a time, and how often
_LONG = 0.25  # seconds; steps that take this long hardly vary


@dataclass(frozen=True)
class Size:
    """`batch` is the incoming and the replayed rows alike; None leaves each method its default.

    Inputs are MNIST's images or a game's state, unless `dense` gives a number of features.
    """

    width: int = 80
    depth: int = 2
    dense: int | None = None
    batch: int | None = None
    slots: int = 2000
    envs: int = 1
    tasks: int = 6

    @property
    def is_small(self) -> bool:
        return self.width <= 256 and (self.batch or 0) <= 32

    def __str__(self) -> str:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        unusual = [f"{field.name}={value}" for field, value in values if value != field.default]
        return " ".join(unusual) or "width=80"


def step_seconds(*sides: Step) -> list[float]:
    """The median over turns, which the sides take in order."""
    turns = []
    while len(turns) < _ROUNDS and not (turns and max(turns[0]) > _LONG):
        turns.append([_turn(step) for step in sides])
    return [median(seconds) for seconds in zip(*turns, strict=True)]


def _turn(step: Step) -> float:
    start, steps, seconds = time.perf_counter(), 0, 0.0
    while seconds < _TURN:
        step()
        steps, seconds = steps + 1, time.perf_counter() - start
    return seconds / steps
