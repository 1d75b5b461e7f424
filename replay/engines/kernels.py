"""All that the compiled engine calls from Python.

`table` and `scratch` are a `Layout`'s workspace. Callers check every shape first, and pass an empty
array for one they lack.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from everplay.replay.engines import passes
from everplay.replay.engines.lanes import (
    LANES,
    address,
    inlined,
    load,
    multiply_add,
    skip,
    splat,
    store,
)
from everplay.replay.engines.layout import CHUNK
from everplay.replay.engines.losses import row_loss
from everplay.replay.engines.passes import ONE, ZERO, begin, clear, gradients_of, values_of
from everplay.replay.engines.sparse import sum_of_squares

# Numba's cache watches this file alone, so a test makes any edit of those above change this line.
SOURCES_DIGEST = "250e46189eab"

OUTPUTS, LARGEST = -1, -2  # what `evaluate` can give besides a loss
STEP_EACH = -1  # as the `start` of `descend`

Array = np.ndarray
# A dead unit's weights and moments would decay into subnormal numbers, which are very slow.
NEGLIGIBLE = np.float32(1e-30)

_kernel = njit(cache=True, error_model="numpy")


@inlined
def _check_labels(labels: Array, width: int) -> None:
    for label in labels:
        if not 0 <= label < width:
            raise ValueError("A label is not the index of one of the network's outputs.")


@_kernel
def evaluate(
    weights: Array,
    table: Array,
    scratch: Array,
    inputs: Array,
    kind: int,
    labels: Array,
    targets: Array,
    out: Array,
) -> None:
    """Fill `out` with each row's outputs, its largest output or its loss, as `kind` says."""
    net, place = begin(table, scratch, 0), address(out)
    width, unused = net.widths[net.layers], gradients_of(net, net.layers, 0)
    _check_labels(labels, width)
    for first in range(0, len(inputs), CHUNK):
        count = min(len(inputs) - first, CHUNK)
        passes.forward(net, address(weights), skip(address(inputs), first * net.widths[0]), count)
        for row in range(first, first + count):
            result = values_of(net, net.layers, row - first)
            if kind == OUTPUTS:
                for i in range(width):
                    place[row * width + i] = result[i]
            elif kind == LARGEST:
                place[row] = result[0]
                for i in range(1, width):
                    place[row] = np.maximum(place[row], result[i])
            else:
                place[row] = row_loss(kind, result, width, row, labels, targets, unused, 0.0)


@_kernel
def descend(
    weights: Array,
    table: Array,
    scratch: Array,
    inputs: Array,
    kind: int,
    labels: Array,
    targets: Array,
    row_weights: Array,
    start: int,
    into: Array,
    factor: float,
    max_norm: float,
) -> float:
    """The mean loss. The rows go into the scratch from its row `start` on, after other batches'.

    `into`, unless it is empty, then gains `factor` × the gradient of them all. With `STEP_EACH` it
    gains each row's clipped gradient at once: SGD, if it is `weights`. A loss that is not finite
    is returned before any more is added.
    """
    whole = begin(table, scratch, 0)
    width, share, summed = whole.widths[whole.layers], 1 / len(inputs), 0.0
    _check_labels(labels, width)
    each, first = start == STEP_EACH, 0
    while first < len(inputs):
        net = begin(table, scratch, 0 if each else start + first)
        count = 1 if each else min(len(inputs) - first, CHUNK)
        passes.forward(net, address(weights), skip(address(inputs), first * net.widths[0]), count)
        for row in range(first, first + count):
            weight = float(row_weights[row]) if len(row_weights) else 1.0
            out = values_of(net, net.layers, row - first)
            gradient = gradients_of(net, net.layers, row - first)
            clear(gradient, width)
            scale = weight * (1.0 if each else share)
            summed += weight * row_loss(kind, out, width, row, labels, targets, gradient, scale)
        if not math.isfinite(summed):
            break
        passes.backward(net, address(weights), count)
        first += count
        if each or (first == len(inputs) and len(into)):
            rows, clip = 1 if each else start + first, 1.0
            if each and max_norm < np.inf:
                clip = min(1.0, max_norm / (passes.gradient_norm(net) + 1e-6))
            passes.add_gradient(whole, address(into), rows, np.float32(factor * clip))
    return share * summed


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


@inlined
def _clip(gradient: Array, max_norm: float) -> Any:
    if max_norm == np.inf:
        return ONE
    squares = sum_of_squares(address(gradient), len(gradient))
    return np.float32(min(1.0, max_norm / (math.sqrt(squares) + 1e-6)))


@_kernel
def sgd(weights: Array, gradient: Array, rate: float, max_norm: float, out: Array) -> None:
    """`out` may be `weights`, which would stop numba from vectorising a plain loop."""
    step = splat(-np.float32(rate) * _clip(gradient, max_norm))
    for i in range(0, len(weights), LANES):
        stepped = multiply_add(step, load(address(gradient), i), load(address(weights), i))
        store(address(out), i, stepped)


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
