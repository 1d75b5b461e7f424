"""What an objective hands to an engine: inputs, targets, per-row weights and a loss."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import torch
from torch.nn import functional

# A numpy array for the compiled engine and a tensor for the torch engine.
Array = Any
# A flat array of all weights, in an order that only its engine knows, and perhaps padded with 0.
Vector = Any
Rows = dict[str, Array]


class Batch(NamedTuple):
    """Its loss is the mean over the rows of `weights` × `loss(outputs, batch)`."""

    loss: Callable[[torch.Tensor, Batch], torch.Tensor]
    inputs: Array
    labels: Array | None = None
    targets: Array | None = None
    weights: Array | None = None

    def part(self, rows: slice) -> Batch:
        loss, inputs, labels, targets, weights = self
        return Batch(
            loss,
            inputs[rows],
            None if labels is None else labels[rows],
            None if targets is None else targets[rows],
            None if weights is None else weights[rows],
        )


def in_parts(rows: Rows, size: int) -> Iterator[Rows]:
    for start in range(0, len(next(iter(rows.values()))), size):
        yield {name: column[start : start + size] for name, column in rows.items()}


def with_rows(batches: tuple[Batch, ...]) -> tuple[Batch, ...]:
    for batch in batches:  # the usual case is on every step's path
        if not len(batch.inputs):
            return tuple(batch for batch in batches if len(batch.inputs))
    return batches


class Objective(Protocol):
    """Turns rows of the memory into a batch. It may overwrite the rows, which are copies."""

    columns: tuple[str, ...]  # those that it reads

    def batch(self, rows: Rows) -> Batch: ...


def cross_entropy(outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
    """labels (rows,); optional targets (rows, classes), where 0 masks a class out. → (rows,)"""
    assert batch.labels is not None
    if batch.targets is not None:
        outputs = outputs.masked_fill(batch.targets == 0, -torch.inf)
    return functional.cross_entropy(outputs, batch.labels, reduction="none")


def huber(outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
    """labels (rows,) pick the output that is compared with targets (rows,). → (rows,)"""
    assert batch.labels is not None and batch.targets is not None
    chosen = outputs.gather(1, batch.labels[:, None])[:, 0]
    return functional.huber_loss(chosen, batch.targets, reduction="none")


def squared_error(outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
    """targets (rows, outputs); the mean over the outputs. → (rows,)"""
    assert batch.targets is not None
    return functional.mse_loss(outputs, batch.targets, reduction="none").mean(dim=1)
