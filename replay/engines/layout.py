"""Where a network's weights and a batch's values lie in the compiled engine's arrays.

A level is the inputs or a layer's outputs. A weight vector holds each layer as an (inputs + 1) ×
outputs matrix whose last row is the bias. Zeros pad every row to whole lanes, so that no width is
slower than its neighbours: a load that straddles two cache lines costs twice as much.
"""

from itertools import accumulate

import numpy as np
from numba import njit

from everplay.replay.engines.lanes import LANES
from everplay.replay.engines.sparse import SLACK

CHUNK = 96  # rows that go through the layers together: whole tiles and whole lanes
SPARE_ROWS = CHUNK + 1  # of scratch, ahead of the batch's own
_LINE = 64  # bytes of the cache


def _aligned_empty(size: int) -> np.ndarray:
    raw = np.empty(size + _LINE, np.float32)
    start = -np.int64(raw.ctypes.data) % _LINE // raw.itemsize
    return raw[start : start + size]


aligned_empty = njit(cache=True)(_aligned_empty)  # `ctypes` is slow in Python


def aligned_zeros(size: int) -> np.ndarray:
    zeros: np.ndarray = aligned_empty(size)
    zeros.fill(0)
    return zeros


def _whole_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def _pitch(columns: int) -> int:
    """Rows a large power of two apart would compete for the same few lines of the cache."""
    whole = _whole_lanes(columns)
    return whole if whole % 256 else whole + LANES


class Layout:
    """A row of scratch holds each level's values, then the loss's gradient for each of them."""

    def __init__(self, widths: list[int]) -> None:
        self._widths, self._pitches = widths, [_pitch(width) for width in widths[1:]]
        sizes = ((width + 1) * pitch for width, pitch in zip(widths, self._pitches, strict=False))
        self._starts = [0, *accumulate(sizes)]
        self.size = self._starts[-1] + SLACK
        *places, end = 0, *accumulate(_whole_lanes(width + 1) for width in widths)
        self._stride = 2 * end + SLACK + LANES  # an odd number of cache lines
        about = [len(widths), *widths, *self._pitches, end, *self._starts, *places]
        self._table = np.pad(about, (0, end + len(widths)))  # and room to list nonzero values

    def workspace(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """What `passes.begin` takes, with room for `rows` rows."""
        size = (SPARE_ROWS + rows + LANES) * self._stride
        raw = np.zeros(size + _LINE, np.float32)  # takes up memory only where it is written
        scratch = raw[-raw.ctypes.data % _LINE // raw.itemsize :][:size]
        return self._table.astype(np.int64), scratch.reshape(-1, self._stride)

    def matrices(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of each layer in `vector`, without the padding."""
        return [
            vector[start:end].reshape(-1, pitch)[:, :width]
            for start, end, pitch, width in zip(
                self._starts, self._starts[1:], self._pitches, self._widths[1:], strict=False
            )
        ]
