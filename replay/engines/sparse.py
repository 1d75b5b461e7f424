"""One row through one layer, touching only the weights of inputs that are not zero.

`columns` is always in whole lanes. A narrow layer keeps 64 columns in registers while it runs down
the matrix. A wide one is read along its rows, which is the order that memory is quickest in.
"""

from typing import Any, NamedTuple

import numpy as np

from everplay.replay.engines.dense import NO_FLOOR, Matrix
from everplay.replay.engines.lanes import (
    LANES,
    Pointer,
    at_least,
    inlined,
    load,
    lowest_bit,
    multiply_add,
    nonzero,
    skip,
    splat,
    store,
    total,
)

SLACK = _FOUR = 4 * LANES  # how far `row_outputs` may reach past the end of a row
_NARROW, _ROWS_OF_A_WIDE_LAYER = 128, 8
_ZERO = np.float32(0)


class Nonzero(NamedTuple):
    values: Pointer
    positions: Pointer
    size: int


@inlined
def list_nonzero(source: Pointer, columns: int, values: Pointer, positions: Pointer) -> int:
    """A branch for each value would be mispredicted half of the time, so 64 share a mask."""
    count = 0
    for first in range(0, columns, 64):
        bits = 0
        for i in range(0, min(columns - first, 64), LANES):
            bits |= nonzero(load(source, first + i)) << i
        while bits:
            position = first + lowest_bit(bits)
            values[count], positions[count] = source[position], position
            count += 1
            bits &= bits - 1
    return count


@inlined
def sum_of_squares(values: Pointer, columns: int) -> Any:
    sums = splat(_ZERO)
    for i in range(0, columns, LANES):
        sums = multiply_add(load(values, i), load(values, i), sums)
    return total(sums)


@inlined
def _load_four(source: Pointer) -> Any:
    return load(source, 0), load(source, LANES), load(source, 2 * LANES), load(source, 3 * LANES)


@inlined
def _add_four_products(a: Any, b: Any, sums: Any) -> Any:
    sums = multiply_add(a[1], b[1], multiply_add(a[0], b[0], sums))
    return multiply_add(a[3], b[3], multiply_add(a[2], b[2], sums))


@inlined
def row_outputs(out: Pointer, inputs: Nonzero, matrix: Matrix, columns: int, floor: Any) -> None:
    """out = max(inputs · matrix, floor)."""
    values, positions, count = inputs
    stretch = count if columns <= _NARROW else _ROWS_OF_A_WIDE_LAYER
    last = 0
    while last < count:  # a range would divide by its step
        first, last = last, min(last + stretch, count)
        lowest = splat(floor if last == count else NO_FLOOR)
        for column in range(0, columns, _FOUR):
            start = skip(matrix.start, column)
            a = b = c = d = splat(_ZERO)
            if first:
                a, b, c, d = _load_four(skip(out, column))
            if columns - column == LANES:
                for k in range(first, last):
                    a = multiply_add(splat(values[k]), load(start, positions[k] * matrix.pitch), a)
            else:
                for k in range(first, last):
                    value, row = splat(values[k]), skip(start, positions[k] * matrix.pitch)
                    a = multiply_add(value, load(row, 0), a)
                    b = multiply_add(value, load(row, LANES), b)
                    c = multiply_add(value, load(row, 2 * LANES), c)
                    d = multiply_add(value, load(row, 3 * LANES), d)
            for place, sums in enumerate((a, b, c, d)):
                if column + place * LANES < columns:
                    store(out, column + place * LANES, at_least(sums, lowest))


@inlined
def carry_back(
    below: Pointer, inputs: Nonzero, matrix: Matrix, above: Pointer, columns: int
) -> None:
    """below = matrix · above, at the positions of the inputs but the last, which is the bias."""
    positions, in_fours, zero = inputs.positions, columns - columns % _FOUR, splat(_ZERO)
    if columns == LANES:
        gradient = load(above, 0)
        for k in range(inputs.size - 1):
            weights = load(matrix.start, positions[k] * matrix.pitch)
            below[positions[k]] = total(multiply_add(weights, gradient, zero))
    elif columns == _FOUR:
        gradients = _load_four(above)
        for k in range(inputs.size - 1):
            row = skip(matrix.start, positions[k] * matrix.pitch)
            below[positions[k]] = total(_add_four_products(_load_four(row), gradients, zero))
    else:
        for k in range(inputs.size - 1):
            row, sums = skip(matrix.start, positions[k] * matrix.pitch), zero
            for i in range(0, in_fours, _FOUR):
                sums = _add_four_products(
                    _load_four(skip(row, i)), _load_four(skip(above, i)), sums
                )
            for i in range(in_fours, columns, LANES):
                sums = multiply_add(load(row, i), load(above, i), sums)
            below[positions[k]] = total(sums)


@inlined
def add_outer_product(
    matrix: Matrix, inputs: Nonzero, above: Pointer, columns: int, factor: Any
) -> None:
    """matrix += factor × inputs ⊗ above."""
    values, positions, count = inputs
    in_fours = columns - columns % _FOUR if columns <= _NARROW else 0
    for i in range(0, in_fours, _FOUR):
        start, gradients = skip(matrix.start, i), _load_four(skip(above, i))
        for k in range(count):
            value, row = splat(factor * values[k]), skip(start, positions[k] * matrix.pitch)
            for j, gradient in enumerate(gradients):
                store(row, j * LANES, multiply_add(value, gradient, load(row, j * LANES)))
    if columns - in_fours == LANES:
        start, gradient = skip(matrix.start, in_fours), load(above, in_fours)
        for k in range(count):
            row = skip(start, positions[k] * matrix.pitch)
            store(row, 0, multiply_add(splat(factor * values[k]), gradient, load(row, 0)))
    elif columns > in_fours:
        for k in range(count):
            value, row = splat(factor * values[k]), skip(matrix.start, positions[k] * matrix.pitch)
            for i in range(in_fours, columns, LANES):
                store(row, i, multiply_add(value, load(above, i), load(row, i)))
