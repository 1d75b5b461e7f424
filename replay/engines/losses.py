"""The losses that the compiled engine knows, and their compiled forms."""

import math

import numpy as np
import torch
from torch.nn import functional

from everplay.replay.batch import Batch, cross_entropy, huber, squared_error
from everplay.replay.engines.lanes import Pointer, address, inlined, skip


def binary_cross_entropy(outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
    """targets (rows, outputs); the sum over the outputs whose target is not negative. → (rows,)"""
    assert batch.targets is not None
    losses = functional.binary_cross_entropy_with_logits(outputs, batch.targets, reduction="none")
    return losses.masked_fill(batch.targets < 0, 0).sum(dim=1)


def soft_cross_entropy(outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
    """targets (rows, classes) are probabilities, or negative to mask a class out. → (rows,)"""
    assert batch.targets is not None
    hidden = batch.targets < 0
    logarithms = outputs.masked_fill(hidden, -torch.inf).log_softmax(1).masked_fill(hidden, 0)
    return -logarithms.mul(batch.targets).sum(1)


CROSS_ENTROPY, SOFT_CROSS_ENTROPY, BINARY_CROSS_ENTROPY, HUBER, SQUARED_ERROR = range(5)
KINDS: dict[object, int] = {
    cross_entropy: CROSS_ENTROPY,
    soft_cross_entropy: SOFT_CROSS_ENTROPY,
    binary_cross_entropy: BINARY_CROSS_ENTROPY,
    huber: HUBER,
    squared_error: SQUARED_ERROR,
}


@inlined
def row_loss(
    kind: int,
    out: Pointer,
    width: int,
    row: int,
    labels: np.ndarray,
    targets: np.ndarray,
    gradient: Pointer,
    scale: float,
) -> float:
    """One row's loss. Writes `scale` × its gradient into `gradient`, which must hold zeros."""
    given, chosen = address(targets), address(labels)
    if kind == HUBER:
        error = out[chosen[row]] - given[row]
        gradient[chosen[row]] = scale * min(max(error, -1.0), 1.0)
        return float(0.5 * error * error if abs(error) < 1 else abs(error) - 0.5)
    summed, given = 0.0, skip(given, row * width)
    if kind == BINARY_CROSS_ENTROPY:
        for i in range(width):
            if not given[i] < 0:
                odds = math.exp(-abs(out[i]))
                summed += max(out[i], 0.0) - out[i] * given[i] + math.log1p(odds)
                gradient[i] = scale * ((1 if out[i] > 0 else odds) / (1 + odds) - given[i])
        return summed
    if kind == SQUARED_ERROR:
        for i in range(width):
            error = out[i] - given[i]
            summed += error * error
            gradient[i] = scale * 2 * error / width
        return summed / width
    top, soft = np.float32(-np.inf), kind == SOFT_CROSS_ENTROPY
    for i in range(width):
        if targets.size and (given[i] < 0 if soft else given[i] == 0):
            out[i] = -np.inf
        top = max(top, out[i])
    for i in range(width):
        gradient[i] = math.exp(out[i] - top)
        summed += gradient[i]
    share, loss = scale / summed, math.log(summed) + top
    for i in range(width):
        wanted = max(given[i], 0.0) if soft else 1.0 * (i == chosen[row])
        gradient[i] = share * gradient[i] - scale * wanted
        if wanted:
            loss -= wanted * out[i]
    return float(loss)
