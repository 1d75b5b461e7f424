"""Forward and backward passes of a ReLU network, skipping inputs that are zero.

`weights` holds each layer as an (inputs + 1) × outputs matrix whose last row is the bias, followed
by `SLACK` unused floats. `widths` lists the input width, then every layer's output width.

Rows of `scratch` and `positions` are as long as the widest level, with `SLACK` to spare; `Pass`
says what they hold. Callers check every shape first, and pass an empty array for one they lack.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from everplay.replay.engines.lanes import (
    LANES,
    address,
    differing,
    exceeding,
    load,
    lowest_bit,
    multiply_add,
    rectify,
    skip,
    splat,
    store,
    total,
)

# Numba's cache watches this file alone, so a test makes any edit of lanes.py change this line.
LANES_DIGEST = "a883889230f9"

SLACK = 4 * LANES
BLOCK = 6  # rows whose sums fit AVX2's registers together
CROSS_ENTROPY, HUBER, SQUARED_ERROR, OUTPUTS, LARGEST = range(5)

Pointer = Any
Array = np.ndarray
ZERO, ONE = np.float32(0), np.float32(1)
# A dead unit's weights and moments would decay into subnormal numbers, which are very slow.
NEGLIGIBLE = np.float32(1e-30)

_inner = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
_kernel = njit(cache=True, error_model="numpy")


class Pass(NamedTuple):
    """Pointers into the arrays of one call; arrays would be reference-counted at every use."""

    widths: Pointer
    layers: int
    values: Pointer  # a row per level: its nonzero values
    dense: Pointer  # a row per level: outputs going forward, loss gradients coming back
    blocks: Pointer  # two blocks of rows, between which `_forward_block` alternates
    positions: Pointer  # a row per level: where its nonzero values are
    counts: Pointer  # how many there are in each level
    stride: int


@_inner
def _begin(widths: Array, scratch: Array, positions: Array) -> Pass:
    levels, stride = len(widths), scratch.shape[1]
    values, places = address(scratch), address(positions)
    dense, counts = skip(values, levels * stride), skip(places, levels * stride)
    blocks = skip(dense, levels * stride)
    return Pass(address(widths), levels - 1, values, dense, blocks, places, counts, stride)


@_inner
def _keep_nonzero(net: Pass, level: int, source: Pointer) -> None:
    """List a level's inputs that matter, bias included. Past level 0 this is also the ReLU."""
    start, width = level * net.stride, net.widths[level]
    values, positions = skip(net.values, start), skip(net.positions, start)
    count, whole, zero = 0, width - width % LANES, splat(ZERO)
    # A branch for each value would be mispredicted half of the time, so 64 share a mask.
    for first in range(0, whole, 64):
        bits = 0
        for i in range(0, min(whole - first, 64), LANES):
            some = load(source, first + i)
            bits |= (exceeding(some, zero) if level else differing(some, zero)) << i
        while bits:
            position = first + lowest_bit(bits)
            values[count], positions[count] = source[position], position
            count += 1
            bits &= bits - 1
    for position in range(whole, width):
        values[count], positions[count] = source[position], position
        count += not (source[position] <= ZERO if level else source[position] == ZERO)
    values[count], positions[count] = ONE, width
    net.counts[level] = count + 1


@_inner
def _sparse_layer(net: Pass, layer: int, matrix: Pointer, source: Pointer, out: Pointer) -> None:
    _keep_nonzero(net, layer, source)
    start, width, count = layer * net.stride, net.widths[layer + 1], net.counts[layer]
    values, positions = skip(net.values, start), skip(net.positions, start)
    # Reading past the end of a matrix row is harmless: those lanes land in the slack.
    for column in range(0, width, 4 * LANES):
        a = b = c = d = splat(ZERO)
        if width - column <= LANES:
            for k in range(count):
                a = multiply_add(splat(values[k]), load(matrix, positions[k] * width + column), a)
        else:
            for k in range(count):
                value, row = splat(values[k]), skip(matrix, positions[k] * width + column)
                a = multiply_add(value, load(row, 0), a)
                b = multiply_add(value, load(row, LANES), b)
                c = multiply_add(value, load(row, 2 * LANES), c)
                d = multiply_add(value, load(row, 3 * LANES), d)
        for place, sums in enumerate((a, b, c, d)):
            store(out, column + place * LANES, sums)


@_inner
def _dense_layer(net: Pass, layer: int, matrix: Pointer, source: Pointer, out: Pointer) -> None:
    """The same sums for a whole block of rows, which share each load of the matrix."""
    stride, inputs, width = net.stride, net.widths[layer], net.widths[layer + 1]
    for row in range(BLOCK):
        for i in range(row * stride, row * stride + inputs, LANES):
            store(source, i, rectify(load(source, i)))
        source[row * stride + inputs] = ONE
    for column in range(0, width, LANES):
        a = b = c = d = e = f = splat(ZERO)
        for k in range(inputs + 1):
            weights, values = load(matrix, k * width + column), skip(source, k)
            a = multiply_add(splat(values[0]), weights, a)
            b = multiply_add(splat(values[stride]), weights, b)
            c = multiply_add(splat(values[2 * stride]), weights, c)
            d = multiply_add(splat(values[3 * stride]), weights, d)
            e = multiply_add(splat(values[4 * stride]), weights, e)
            f = multiply_add(splat(values[5 * stride]), weights, f)
        for row, sums in enumerate((a, b, c, d, e, f)):
            store(out, row * stride + column, sums)


@_inner
def _forward(net: Pass, weights: Pointer, row: Pointer) -> Pointer:
    """One row's outputs, leaving what `_backward` needs."""
    for layer in range(net.layers):
        out = skip(net.dense, (layer + 1) * net.stride)
        _sparse_layer(net, layer, weights, row, out)
        row, weights = out, skip(weights, (net.widths[layer] + 1) * net.widths[layer + 1])
    return row


@njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _forward_block(net: Pass, weights: Pointer, rows: Pointer, count: int) -> Pointer:
    """The outputs of up to `BLOCK` rows, `net.stride` apart."""
    if count == 1:
        return _forward(net, weights, rows)
    source, out = net.blocks, skip(net.blocks, BLOCK * net.stride)
    for row in range(count):
        inputs = skip(rows, row * net.widths[0])
        _sparse_layer(net, 0, weights, inputs, skip(out, row * net.stride))
    for layer in range(1, net.layers):
        weights = skip(weights, (net.widths[layer - 1] + 1) * net.widths[layer])
        source, out = out, source
        _dense_layer(net, layer, weights, source, out)
    return out


@_inner
def _dot(a: Pointer, b: Pointer, count: int) -> Any:
    whole, result = count - count % LANES, ZERO
    if whole:
        sums = splat(ZERO)
        for i in range(0, whole, LANES):
            sums = multiply_add(load(a, i), load(b, i), sums)
        result = total(sums)
    for i in range(whole, count):
        result += a[i] * b[i]
    return result


@_inner
def _load_four(source: Pointer) -> Any:
    return load(source, 0), load(source, LANES), load(source, 2 * LANES), load(source, 3 * LANES)


@_inner
def _backward(net: Pass, weights: Pointer, size: int) -> None:
    """Carry the gradient of the outputs down to every hidden layer."""
    weights = skip(weights, size)
    for layer in range(net.layers - 1, 0, -1):
        start, width = layer * net.stride, net.widths[layer + 1]
        positions = skip(net.positions, start)
        below, above = skip(net.dense, start), skip(net.dense, start + net.stride)
        weights = skip(weights, -(net.widths[layer] + 1) * width)
        for i in range(0, net.widths[layer], LANES):
            store(below, i, splat(ZERO))
        count, in_fours = net.counts[layer] - 1, width - width % (4 * LANES)
        for i in range(0, in_fours, 4 * LANES):
            gradients = _load_four(skip(above, i))
            for k in range(count):
                row, sums = skip(weights, positions[k] * width + i), splat(ZERO)
                for j, gradient in enumerate(gradients):
                    sums = multiply_add(load(row, j * LANES), gradient, sums)
                below[positions[k]] += total(sums)
        rest = skip(above, in_fours)
        for k in range(count if width > in_fours else 0):
            row = skip(weights, positions[k] * width + in_fours)
            below[positions[k]] += _dot(row, rest, width - in_fours)


@_inner
def _gradient_norm(net: Pass) -> float:
    """A layer's gradient is an outer product, whose norm is the product of the two norms."""
    squares = 0.0
    for layer in range(net.layers):
        values, above = (
            skip(net.values, layer * net.stride),
            skip(net.dense, (layer + 1) * net.stride),
        )
        inputs = float(_dot(values, values, net.counts[layer]))
        squares += inputs * _dot(above, above, net.widths[layer + 1])
    return math.sqrt(squares)


@_inner
def _add_gradient(net: Pass, vector: Pointer, factor: Any) -> None:
    """vector += factor × the gradient that `_backward` prepared."""
    for layer in range(net.layers):
        start, width, count = layer * net.stride, net.widths[layer + 1], net.counts[layer]
        values, positions = skip(net.values, start), skip(net.positions, start)
        above, whole = skip(net.dense, start + net.stride), width - width % LANES
        in_fours = width - width % (4 * LANES)
        for i in range(0, in_fours, 4 * LANES):  # 64 gradients stay in registers
            gradients = _load_four(skip(above, i))
            for k in range(count):
                value, row = splat(factor * values[k]), skip(vector, positions[k] * width + i)
                for j, gradient in enumerate(gradients):
                    store(row, j * LANES, multiply_add(value, gradient, load(row, j * LANES)))
        for k in range(count if whole > in_fours else 0):
            value, row = splat(factor * values[k]), skip(vector, positions[k] * width)
            for i in range(in_fours, whole, LANES):
                store(row, i, multiply_add(value, load(above, i), load(row, i)))
        for i in range(whole, width):
            if above[i] != ZERO:  # a Q-network's gradient has one output
                column, value = skip(vector, i), factor * above[i]
                for k in range(count):
                    column[positions[k] * width] += value * values[k]
        vector = skip(vector, (net.widths[layer] + 1) * width)


@_inner
def _loss(kind: int, out: Pointer, width: int, row: int, labels: Pointer, targets: Array) -> float:
    """One row's loss. Overwrites the outputs with the loss's gradient."""
    given = address(targets)
    if kind == HUBER:
        error = out[labels[row]] - given[row]
        for i in range(width):
            out[i] = ZERO
        out[labels[row]] = min(max(error, -ONE), ONE)
        return float(0.5 * error * error if abs(error) < 1 else abs(error) - 0.5)
    given = skip(given, row * width)
    if kind == SQUARED_ERROR:
        squares = 0.0
        for i in range(width):
            error = out[i] - given[i]
            squares += error * error
            out[i] = 2 * error / width
        return squares / width
    top = -np.inf
    for i in range(width):
        if targets.size and given[i] == ZERO:
            out[i] = -np.inf
        top = max(top, out[i])
    chosen, norm = out[labels[row]], 0.0
    for i in range(width):
        out[i] = math.exp(out[i] - top)
        norm += out[i]
    for i in range(width):
        out[i] /= norm
    out[labels[row]] -= ONE
    return float(math.log(norm) + top - chosen)


@_inner
def _check_labels(labels: Array, width: int) -> None:
    for label in labels:
        if not 0 <= label < width:
            raise ValueError("A label is not the index of one of the network's outputs.")


@_kernel
def evaluate(
    weights: Array,
    widths: Array,
    scratch: Array,
    positions: Array,
    inputs: Array,
    kind: int,
    labels: Array,
    targets: Array,
    out: Array,
) -> None:
    """Fill `out` with each row's outputs, its largest output or its loss, as `kind` says."""
    net, width, place = _begin(widths, scratch, positions), widths[-1], address(out)
    _check_labels(labels, width)
    for first in range(0, len(inputs), BLOCK):
        count = min(len(inputs) - first, BLOCK)
        block = _forward_block(
            net, address(weights), skip(address(inputs), first * widths[0]), count
        )
        for row in range(first, first + count):
            result = skip(block, (row - first) * net.stride)
            if kind == OUTPUTS:
                for i in range(width):
                    place[row * width + i] = result[i]
            elif kind == LARGEST:
                place[row] = result[0]
                for i in range(1, width):
                    place[row] = np.maximum(place[row], result[i])
            else:
                place[row] = _loss(kind, result, width, row, address(labels), targets)


@_kernel
def descend(
    weights: Array,
    widths: Array,
    scratch: Array,
    positions: Array,
    inputs: Array,
    kind: int,
    labels: Array,
    targets: Array,
    row_weights: Array,
    into: Array,
    factor: float,
    max_norm: float,
) -> float:
    """Row by row, add `factor` × the clipped gradient to `into`: SGD, if that is `weights`.

    Returns the summed loss, at once if it stops being finite.
    """
    net, summed = _begin(widths, scratch, positions), 0.0
    _check_labels(labels, widths[-1])
    for row in range(len(inputs)):
        out = _forward(net, address(weights), skip(address(inputs), row * widths[0]))
        weight = row_weights[row] if len(row_weights) else ONE
        summed += weight * _loss(kind, out, widths[-1], row, address(labels), targets)
        if not math.isfinite(summed):
            break
        _backward(net, address(weights), len(weights) - SLACK)
        clip = 1.0
        if max_norm < np.inf:
            clip = min(1.0, max_norm / (abs(weight) * _gradient_norm(net) + 1e-6))
        _add_gradient(net, address(into), np.float32(factor * weight * clip))
    return summed


@_kernel
def move_toward(weights: Array, goal: Array, rate: float) -> None:
    share = np.float32(rate)
    for i in range(len(weights)):
        weights[i] += share * (goal[i] - weights[i])


@_kernel
def shrink(weights: Array, factor: float) -> None:
    for i in range(len(weights)):
        shrunk = np.float32(factor) * weights[i]
        weights[i] = ZERO if abs(shrunk) < NEGLIGIBLE else shrunk


@_inner
def _clip(gradient: Array, max_norm: float) -> Any:
    if max_norm == np.inf:
        return ONE
    squares = _dot(address(gradient), address(gradient), len(gradient))
    return np.float32(min(1.0, max_norm / (math.sqrt(squares) + 1e-6)))


@_kernel
def sgd(weights: Array, gradient: Array, rate: float, max_norm: float) -> None:
    step = np.float32(rate) * _clip(gradient, max_norm)
    for i in range(len(weights)):
        weights[i] -= step * gradient[i]


@_kernel
def adam(
    weights: Array,
    gradient: Array,
    rate: float,
    max_norm: float,
    moments: Array,
    steps: Array,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    for i in range(len(steps)):
        steps[i] += ONE
    clip = _clip(gradient, max_norm)
    step = np.float32(rate / (1 - beta1 ** float(steps[0])))
    correction = np.float32(1 / math.sqrt(1 - beta2 ** float(steps[0])))
    share1, share2, floor = np.float32(1 - beta1), np.float32(1 - beta2), np.float32(eps)
    for i in range(len(weights)):
        g = clip * gradient[i]
        mean = moments[0, i] + share1 * (g - moments[0, i])
        square = moments[1, i] + share2 * (g * g - moments[1, i])
        moments[0, i] = ZERO if abs(mean) < NEGLIGIBLE else mean
        moments[1, i] = ZERO if square < NEGLIGIBLE else square
        weights[i] -= step * mean / (np.sqrt(square) * correction + floor)
