"""The compiled engine: ReLU networks in float32 on the CPU, without torch's cost per call."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from everplay.replay.batch import Batch, with_rows
from everplay.replay.engines import kernels, losses
from everplay.replay.engines.base import Engine
from everplay.replay.engines.layout import CHUNK, Layout, aligned_empty, aligned_zeros

_MOST_ROWS = 4 * CHUNK  # in the scratch, so that its size does not depend on a batch's
_FLOAT, _INT = np.dtype(np.float32), np.dtype(np.int64)
_NO_FLOATS, _NO_LABELS = np.empty(0, _FLOAT), np.empty(0, _INT)

_Wanted = tuple[int, np.ndarray, np.ndarray]  # a kernel's kind, labels and targets
_ALL_OUTPUTS = kernels.OUTPUTS, _NO_LABELS, _NO_FLOATS
_LARGEST_OUTPUT = kernels.LARGEST, _NO_LABELS, _NO_FLOATS


class CompiledEngine(Engine):
    """While attached, the module's weights and Adam's state are views of the engine's arrays."""

    def __init__(
        self, module: nn.Module, optimizer: torch.optim.Optimizer | None, max_norm: float
    ) -> None:
        super().__init__(module, optimizer, float(max_norm))
        self._layers = [layer for layer in module.children() if isinstance(layer, nn.Linear)]
        widths = [self._layers[0].in_features] + [layer.out_features for layer in self._layers]
        if any(
            layer.in_features != width for layer, width in zip(self._layers, widths, strict=False)
        ):
            raise ValueError(f"The layers' widths do not fit together: {module}")
        self._inputs, self._outputs = widths[0], widths[-1]
        self._layout = Layout(widths)
        self._workspace, size = self._layout.workspace(_MOST_ROWS), self._layout.size
        self._weights = aligned_zeros(size)
        self._summed = aligned_empty(size) if optimizer else _NO_FLOATS
        self._adam = isinstance(optimizer, torch.optim.Adam)
        if self._adam:
            self._moments = aligned_zeros(2 * size).reshape(2, size)
            self._steps = np.zeros(2 * len(self._layers), _FLOAT)
        self.attach()

    def attach(self) -> None:
        with torch.no_grad():
            for parameter, view in self._views(self._weights):
                if parameter.data_ptr() != view.data_ptr():
                    parameter.data = view.copy_(parameter)
        if self._adam:
            assert self.optimizer is not None
            steps = zip(self.module.parameters(), torch.from_numpy(self._steps), strict=True)
            for name, views in (
                ("step", steps),
                ("exp_avg", self._views(self._moments[0])),
                ("exp_avg_sq", self._views(self._moments[1])),
            ):
                for parameter, view in views:
                    state = self.optimizer.state[parameter]
                    state[name] = view.copy_(state.get(name, 0))

    def release(self) -> None:
        for parameter in self.module.parameters():
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
        for state in self.optimizer.state.values() if self.optimizer else ():
            for name, view in state.items():
                state[name] = view.clone(memory_format=torch.contiguous_format)

    def asarray(self, values: np.ndarray) -> np.ndarray:
        return values

    def to_numpy(self, values: np.ndarray) -> np.ndarray:
        return values

    def outputs(self, inputs: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(inputs), self._outputs), _FLOAT)
        self._evaluate(at, inputs, _ALL_OUTPUTS, out.ravel())
        return out

    def max_outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self._evaluate(None, inputs, _LARGEST_OUTPUT, np.empty(len(inputs), _FLOAT))

    def losses(self, batch: Batch, at: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(len(batch.inputs), _FLOAT)
        return self._evaluate(at, batch.inputs, self._checked_loss(batch), out)

    def gradient(self, *batches: Batch) -> np.ndarray:
        gradient = aligned_zeros(self._layout.size)
        if batches := with_rows(batches):
            self._add_gradients(gradient, 1.0, batches, 0.0)
        return gradient

    def apply(self, gradient: np.ndarray) -> None:
        assert self.optimizer is not None
        group = self.optimizer.param_groups[0]
        step = self._weights, self._checked_vector(gradient), float(group["lr"]), self.max_norm
        if self._adam:
            kernels.adam(*step, self._moments, self._steps, *group["betas"], group["eps"])
        else:
            kernels.sgd(*step, self._weights)

    def step(self, *batches: Batch, plus: np.ndarray | None = None) -> None:
        if not (batches := with_rows(batches)):
            if plus is not None:
                self.apply(plus)
            return
        loss = 0.0 if plus is None else self.latest_loss
        if self._adam or self.max_norm < math.inf or not _fit_together(batches):
            if plus is None:
                self._summed.fill(0)
            else:
                self._summed[:] = plus
            self._add_gradients(self._summed, 1.0, batches, loss)
            self.apply(self._summed)
        else:  # plain SGD needs no gradient of its own
            self._add_gradients(self._weights, -float(self.rate), batches, loss)
            if plus is not None:
                self.apply(plus)

    def step_each(self, batch: Batch) -> None:
        if len(batch.inputs):
            loss = self._pass(batch, kernels.STEP_EACH, self._weights, -float(self.rate))
            self._record_loss(loss)

    def stepped(self, gradient: np.ndarray, rate: float) -> np.ndarray:
        out: np.ndarray = aligned_empty(self._layout.size)
        kernels.sgd(self._weights, self._checked_vector(gradient), float(rate), self.max_norm, out)
        return out

    @property
    def weights(self) -> np.ndarray:
        return self._weights

    def snapshot(self) -> np.ndarray:
        return self._weights.copy()

    def move_toward(self, snapshot: np.ndarray, rate: float) -> None:
        kernels.move_toward(self._weights, self._checked_vector(snapshot), float(rate))

    def shrink(self, rate: float) -> None:
        kernels.shrink(self._weights, 1.0 - rate)

    def parts(self, vector: np.ndarray) -> list[torch.Tensor]:
        return [view for _, view in self._views(vector)]

    def _evaluate(
        self, at: np.ndarray | None, inputs: np.ndarray, wanted: _Wanted, out: np.ndarray
    ) -> np.ndarray:
        weights = self._weights if at is None else self._checked_vector(at)
        kernels.evaluate(weights, *self._workspace, self._checked_inputs(inputs), *wanted, out)
        return out

    def _add_gradients(
        self, into: np.ndarray, factor: float, batches: tuple[Batch, ...], loss: float
    ) -> None:
        """Records their loss on top of `loss`. If they fit the scratch, `into` is written once."""
        if _fit_together(batches):
            start = 0
            for batch in batches[:-1]:
                loss += self._pass(batch, start, _NO_FLOATS, factor)
                start += len(batch.inputs)
                self._record_loss(loss)
            self._record_loss(loss + self._pass(batches[-1], start, into, factor))
            return
        for batch in batches:
            for first in range(0, len(batch.inputs), _MOST_ROWS):
                part = batch.part(slice(first, first + _MOST_ROWS))
                share = len(part.inputs) / len(batch.inputs)
                loss += share * self._pass(part, 0, into, share * factor)
        self._record_loss(loss)

    def _pass(self, batch: Batch, start: int, into: np.ndarray, factor: float) -> float:
        inputs, row_weights = self._checked_inputs(batch.inputs), _NO_FLOATS
        if batch.weights is not None:
            row_weights = _checked("weights", batch.weights, _FLOAT, (len(inputs),))
        wanted, space, limit = self._checked_loss(batch), self._workspace, self.max_norm
        loss: float = kernels.descend(
            self._weights, *space, inputs, *wanted, row_weights, start, into, factor, limit
        )
        return loss

    def _checked_loss(self, batch: Batch) -> _Wanted:
        loss, inputs, labels, targets, _ = batch
        count, kind = len(inputs), losses.KINDS.get(loss)
        if kind is None:
            raise ValueError(f"The compiled engine lacks the loss {loss}; use engine='torch'.")
        if kind in (losses.CROSS_ENTROPY, losses.HUBER):
            labels = _checked("labels", labels, _INT, (count,))
        else:
            labels = _NO_LABELS
        if kind == losses.HUBER:
            return kind, labels, _checked("targets", targets, _FLOAT, (count,))
        if kind == losses.CROSS_ENTROPY and targets is None:
            return kind, labels, _NO_FLOATS
        return kind, labels, _checked("targets", targets, _FLOAT, (count, self._outputs)).ravel()

    def _checked_inputs(self, inputs: np.ndarray) -> np.ndarray:
        if inputs.ndim > 2:
            inputs = inputs.reshape(len(inputs), -1 if len(inputs) else self._inputs)
        if inputs.ndim == 2 and inputs.shape[1] == self._inputs:
            return np.ascontiguousarray(inputs, _FLOAT)
        raise ValueError(
            f"Expected inputs of shape {(len(inputs), self._inputs)}, but got {inputs.shape}."
        )

    def _checked_vector(self, vector: np.ndarray) -> np.ndarray:
        return _checked("a weight vector", vector, _FLOAT, self._weights.shape)

    def _views(self, vector: np.ndarray) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Each parameter beside its place in `vector`, where weights lie input by input."""
        for layer, values in zip(self._layers, self._layout.matrices(vector), strict=True):
            matrix = torch.from_numpy(values)
            yield layer.weight, matrix[:-1].t()
            yield layer.bias, matrix[-1]


def _fit_together(batches: tuple[Batch, ...]) -> bool:
    rows = 0
    for batch in batches:
        rows += len(batch.inputs)
    return rows <= _MOST_ROWS


def _checked(name: str, values: Any, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    array = np.ascontiguousarray(values, dtype)
    if array.shape != shape:
        raise ValueError(f"Expected {name} of shape {shape}, but got {array.shape}.")
    return array
