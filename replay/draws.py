"""Random slot numbers. `Generator.integers` and `choice` cost more than a small network's step."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Slots = NDArray[np.int64]


def draw(rng: np.random.Generator, bound: int, count: int, distinct: bool = False) -> Slots:
    """`count` uniform numbers below `bound`, in random order; all of them if too few exist."""
    slots = np.empty(min(count, bound), np.int64)
    (_fill_distinct if distinct else _fill)(slots, rng.random(len(slots)), bound)
    return slots


@njit(cache=True)
def _fill(slots: Slots, uniform: NDArray[np.float64], bound: int) -> None:
    for i in range(len(slots)):
        slots[i] = int(uniform[i] * bound)


@njit(cache=True)
def _fill_distinct(slots: Slots, uniform: NDArray[np.float64], bound: int) -> None:
    """The start of a Fisher–Yates shuffle, with the few moved entries in a small hash table."""
    size = 4
    while size < 4 * len(slots):
        size *= 2
    moved = np.full((size, 2), -1)
    for i in range(len(slots)):
        j = i + int(uniform[i] * (bound - i))
        here, there = _find(moved, i), _find(moved, j)
        slots[i] = j if moved[there, 0] < 0 else moved[there, 1]
        moved[there, 1] = i if moved[here, 0] < 0 else moved[here, 1]
        moved[there, 0] = j


@njit(inline="always")
def _find(moved: Slots, key: int) -> int:
    mask = len(moved) - 1
    place = key * 2654435761 & mask
    while moved[place, 0] != key and moved[place, 0] >= 0:
        place = (place + 1) & mask
    return place
