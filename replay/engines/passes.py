"""Forward and backward passes of a ReLU network, on the rows of scratch that `layout.py` describes.

Each layer takes a matrix product, or goes row by row if few of its inputs are nonzero. That
depends on the rows alone, never on a timing, so results repeat bit for bit.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from everplay.replay.engines.dense import NO_FLOOR, TILE_ROWS, Matrix, multiply, transpose
from everplay.replay.engines.lanes import (
    HAS_AVX512,
    LANES,
    Pointer,
    address,
    count_bits,
    inlined,
    inner,
    load,
    nonzero,
    skip,
    splat,
    store,
    where_positive,
)
from everplay.replay.engines.layout import SPARE_ROWS
from everplay.replay.engines.sparse import (
    Nonzero,
    add_outer_product,
    carry_back,
    list_nonzero,
    row_outputs,
    sum_of_squares,
)

ZERO, ONE = np.float32(0), np.float32(1)
# What an input costs row by row, where one in a matrix product costs 1.
_COST_TO_READ, _COST_TO_WRITE = (4.0, 6.0) if HAS_AVX512 else (3.0, 4.0)
_SAMPLES = 4  # rows whose zeros are counted


class Pass(NamedTuple):
    """Pointers into the arrays of one call; arrays would be reference-counted at every use."""

    layers: int
    widths: Pointer  # of each level
    pitches: Pointer  # of each layer's matrix
    starts: Pointer  # of each layer in a weight vector
    places: Pointer  # of each level in a row
    values: Pointer  # after the ReLU, and with a 1 for the bias
    gradients: Pointer
    stride: int
    listed: Pointer  # for each level, the nonzero values of the latest row to be listed
    positions: Pointer
    counts: Pointer
    turned: Pointer  # room for two levels of a chunk, transposed


@inlined
def begin(table: np.ndarray, scratch: np.ndarray, row: int) -> Pass:
    """A pass whose first row is `row` of the scratch."""
    widths, levels, stride = skip(address(table), 1), table[0], scratch.shape[1]
    pitches, starts, places = (
        skip(widths, levels),
        skip(widths, 2 * levels),
        skip(widths, 3 * levels),
    )
    listed, end = address(scratch), pitches[levels - 1]
    values, where = skip(listed, (SPARE_ROWS + row) * stride), skip(places, levels)
    return Pass(
        levels - 1,
        widths,
        pitches,
        starts,
        places,
        values,
        skip(values, end),
        stride,
        listed,
        where,
        skip(where, end),
        skip(listed, stride),
    )


@inlined
def values_of(net: Pass, level: int, row: int) -> Pointer:
    return skip(net.values, row * net.stride + net.places[level])


@inlined
def gradients_of(net: Pass, level: int, row: int) -> Pointer:
    return skip(net.gradients, row * net.stride + net.places[level])


@inlined
def _rounded_up(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@inlined
def _columns(net: Pass, level: int) -> int:
    return int(_rounded_up(net.widths[level], LANES))


@inlined
def _matrix(net: Pass, vector: Pointer, layer: int) -> Matrix:
    return Matrix(skip(vector, net.starts[layer]), net.pitches[layer], 1)


@inlined
def clear(start: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        store(start, i, splat(ZERO))


@inlined
def _nonzero(net: Pass, level: int, row: int, listed: bool | np.bool_) -> Nonzero:
    values, positions = skip(net.listed, net.places[level]), skip(net.positions, net.places[level])
    if not listed:
        count = list_nonzero(values_of(net, level, row), _columns(net, level), values, positions)
        while count and positions[count - 1] >= net.widths[level]:  # the bias, or NaN in padding
            count -= 1
        values[count], positions[count] = ONE, net.widths[level]
        net.counts[level] = count + 1
    return Nonzero(values, positions, net.counts[level])


@inner
def _is_sparse(net: Pass, level: int, rows: int, cost: float, padded: int) -> bool:
    """Whether row by row is quicker than a product, which takes as long as for `padded` rows."""
    count, width = 0, net.widths[level]
    if width < LANES:
        return False
    for sample in range(_SAMPLES):
        values = values_of(net, level, sample * rows // _SAMPLES)
        for i in range(0, width, LANES):  # what lies past the width must not count
            count += count_bits(nonzero(load(values, i)) & (1 << min(width - i, LANES)) - 1)
    return bool(cost * count * rows < _SAMPLES * padded * width)


@inner
def forward(net: Pass, weights: Pointer, inputs: Pointer, rows: int) -> None:
    """Of at most `CHUNK` rows."""
    whole = net.widths[0] // LANES * LANES
    for row in range(rows):
        given, own = skip(inputs, row * net.widths[0]), values_of(net, 0, row)
        for i in range(0, whole, LANES):
            store(own, i, load(given, i))
        for i in range(whole, net.widths[0]):
            own[i] = given[i]
    for layer in range(net.layers):
        matrix, width = _matrix(net, weights, layer), net.widths[layer]
        columns, floor = _columns(net, layer + 1), ZERO if layer + 1 < net.layers else NO_FLOOR
        if rows == 1 or _is_sparse(net, layer, rows, _COST_TO_READ, _rounded_up(rows, TILE_ROWS)):
            for row in range(rows):
                some = _nonzero(net, layer, row, np.False_)
                row_outputs(values_of(net, layer + 1, row), some, matrix, columns, floor)
        else:
            below = Matrix(values_of(net, layer, 0), net.stride, 1)
            above = Matrix(values_of(net, layer + 1, 0), net.stride, 1)
            biases = Matrix(skip(matrix.start, width * matrix.pitch), 0, 1)
            multiply(above, biases, below, matrix, (rows, width, columns), ONE, floor)
        for row in range(rows):
            values_of(net, layer, row)[width] = ONE


@inner
def backward(net: Pass, weights: Pointer, rows: int) -> None:
    """After `forward`, carry the gradient of the outputs down to every hidden level."""
    for layer in range(net.layers - 1, 0, -1):
        matrix, columns = _matrix(net, weights, layer), _columns(net, layer + 1)
        if rows == 1 or _is_sparse(net, layer, rows, _COST_TO_READ, _rounded_up(rows, LANES)):
            for row in range(rows):
                below, above = gradients_of(net, layer, row), gradients_of(net, layer + 1, row)
                clear(below, net.widths[layer])
                carry_back(below, _nonzero(net, layer, row, rows == 1), matrix, above, columns)
        else:
            _carry_back_together(net, matrix, layer, rows)


@inlined
def _carry_back_together(net: Pass, matrix: Matrix, layer: int, rows: int) -> None:
    """The product needs one side transposed, and the batch is smaller than the weights."""
    inputs, outputs, lanes = net.widths[layer], net.widths[layer + 1], _rounded_up(rows, LANES)
    above = Matrix(net.turned, lanes, 1)
    below = Matrix(skip(net.turned, lanes * _columns(net, layer + 1)), lanes, 1)
    transpose(Matrix(gradients_of(net, layer + 1, 0), net.stride, 1), above, rows, outputs)
    clear(below.start, lanes * _columns(net, layer))
    multiply(below, below, matrix, above, (inputs, outputs, lanes), ONE, NO_FLOOR)
    transpose(below, Matrix(gradients_of(net, layer, 0), net.stride, 1), inputs, rows)
    for row in range(rows):
        values, gradients = values_of(net, layer, row), gradients_of(net, layer, row)
        for i in range(0, inputs, LANES):
            store(gradients, i, where_positive(load(values, i), load(gradients, i)))


@inner
def add_gradient(net: Pass, vector: Pointer, rows: int, factor: Any) -> None:
    """vector += factor × the sum of the gradients that `backward` prepared."""
    for layer in range(net.layers):
        matrix, columns = _matrix(net, vector, layer), _columns(net, layer + 1)
        if rows == 1 or _is_sparse(net, layer, rows, _COST_TO_WRITE, rows):
            for row in range(rows):
                some, above = (
                    _nonzero(net, layer, row, rows == 1),
                    gradients_of(net, layer + 1, row),
                )
                add_outer_product(matrix, some, above, columns, factor)
        else:
            below = Matrix(values_of(net, layer, 0), 1, net.stride)
            above_all = Matrix(gradients_of(net, layer + 1, 0), net.stride, 1)
            shape = net.widths[layer] + 1, rows, columns
            multiply(matrix, matrix, below, above_all, shape, factor, NO_FLOOR)


@inlined
def gradient_norm(net: Pass) -> float:
    """Of one row. A layer's gradient is an outer product, whose norm is that of its two sides."""
    squares = 0.0
    for layer in range(net.layers):
        below, above = values_of(net, layer, 0), gradients_of(net, layer + 1, 0)
        inputs = float(sum_of_squares(below, net.widths[layer] + 1))
        squares += inputs * sum_of_squares(above, net.widths[layer + 1])
    return math.sqrt(squares)
