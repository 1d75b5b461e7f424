"""Matrix products, in which several rows share each load of the weights.

A library's product costs more to call from Python than a small layer takes, and first copies the
weights into an order of its own, which a small batch does not repay.
"""

from typing import Any, NamedTuple

import numpy as np

from everplay.replay.engines.lanes import (
    HAS_AVX512,
    LANES,
    Pointer,
    at_least,
    inlined,
    inner,
    multiply_add,
    skip,
    store,
    transpose_square,
    vectors_of,
)

NO_FLOOR = np.float32(-np.inf)
TILE_ROWS = 6
_TILE_COLUMNS = 4 * LANES if HAS_AVX512 else LANES  # so that a tile's sums fit in the registers
_CACHED_FLOATS = 2**15  # of the right-hand matrix, which every tile of rows reads again


class Matrix(NamedTuple):
    """Element (i, j) is at `start[i * pitch + j * step]`."""

    start: Pointer
    pitch: int
    step: int


def _tiles_of(columns: int) -> Any:
    load, splat = vectors_of(columns)

    @inlined
    def tile(
        out: Matrix,
        base: Matrix,
        left: Matrix,
        right: Matrix,
        rows: int,
        depth: int,
        factor: Any,
        floor: Any,
    ) -> None:
        # A tile that lacks rows repeats its last.
        last, pitch = (rows - 1) * left.pitch, left.pitch
        second, third, fourth = min(pitch, last), min(2 * pitch, last), min(3 * pitch, last)
        fifth = min(4 * pitch, last)
        a = b = c = d = e = f = splat(np.float32(0))
        for k in range(depth):
            shared, values = load(right.start, k * right.pitch), skip(left.start, k * left.step)
            a = multiply_add(splat(values[0]), shared, a)
            b = multiply_add(splat(values[second]), shared, b)
            c = multiply_add(splat(values[third]), shared, c)
            d = multiply_add(splat(values[fourth]), shared, d)
            e = multiply_add(splat(values[fifth]), shared, e)
            f = multiply_add(splat(values[last]), shared, f)
        for row, sums in enumerate((a, b, c, d, e, f)):
            if row < rows:
                result = multiply_add(splat(factor), sums, load(base.start, row * base.pitch))
                store(out.start, row * out.pitch, at_least(result, splat(floor)))

    return tile


_wide_tile, _double_tile, _narrow_tile = map(_tiles_of, (_TILE_COLUMNS, 2 * LANES, LANES))


@inlined
def _from(matrix: Matrix, row: int, column: int) -> Matrix:
    start = skip(matrix.start, row * matrix.pitch + column * matrix.step)
    return Matrix(start, matrix.pitch, matrix.step)


@inner
def multiply(
    out: Matrix,
    base: Matrix,
    left: Matrix,
    right: Matrix,
    shape: tuple[int, int, int],
    factor: Any,
    floor: Any,
) -> None:
    """out = max(base + factor × left · right, floor), where `base` may be `out`.

    `shape` is rows, depth and columns. Rows are contiguous and in whole lanes, but for `left`'s.
    """
    rows, depth, columns = shape
    passes = -(-depth // max(_CACHED_FLOATS // columns, 32))
    stretch = -(-depth // passes)
    for k in range(0, depth, stretch):
        deep, lowest = min(depth - k, stretch), floor if k + stretch >= depth else NO_FLOOR
        for row in range(0, rows, TILE_ROWS):
            some, high, column = _from(left, row, k), min(rows - row, TILE_ROWS), 0
            while column < columns:
                tile, start = _from(out, row, column), _from(out if k else base, row, column)
                shared = _from(right, k, column)
                if HAS_AVX512 and columns - column >= _TILE_COLUMNS:
                    _wide_tile(tile, start, some, shared, high, deep, factor, lowest)
                    column += _TILE_COLUMNS
                elif HAS_AVX512 and columns - column >= 2 * LANES:
                    _double_tile(tile, start, some, shared, high, deep, factor, lowest)
                    column += 2 * LANES
                else:
                    _narrow_tile(tile, start, some, shared, high, deep, factor, lowest)
                    column += LANES


@inner
def transpose(source: Matrix, out: Matrix, rows: int, columns: int) -> None:
    """Both are rounded up to whole lanes."""
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            square, turned = _from(source, row, column), _from(out, column, row)
            transpose_square(square.start, square.pitch, turned.start, turned.pitch)
