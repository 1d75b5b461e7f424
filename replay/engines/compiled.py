"""The compiled engine: ReLU networks in float32 on the CPU, without torch's cost per call."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from everplay.replay.batch import Batch, cross_entropy, huber, squared_error
from everplay.replay.engines import kernels
from everplay.replay.engines.base import Engine
from everplay.replay.engines.lanes import LANES

_KINDS: dict[Any, int] = {
    cross_entropy: kernels.CROSS_ENTROPY,
    huber: kernels.HUBER,
    squared_error: kernels.SQUARED_ERROR,
}
_FLOAT, _INT = np.dtype(np.float32), np.dtype(np.int64)
_NO_FLOATS, _NO_LABELS = np.empty(0, _FLOAT), np.empty(0, _INT)

_Wanted = tuple[int, np.ndarray, np.ndarray]  # a kernel's kind, labels and targets
_ALL_OUTPUTS = kernels.OUTPUTS, _NO_LABELS, _NO_FLOATS
_LARGEST_OUTPUT = kernels.LARGEST, _NO_LABELS, _NO_FLOATS


def _aligned_zeros(*shape: int) -> np.ndarray:
    """A load that straddles two cache lines costs twice as much."""
    size = math.prod(shape)
    raw = np.zeros(size + LANES, _FLOAT)
    start = -raw.ctypes.data % 64 // _FLOAT.itemsize
    return raw[start : start + size].reshape(shape)


def _whole_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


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
        size = sum(parameter.numel() for parameter in module.parameters()) + kernels.SLACK
        stride = _whole_lanes(max(widths) + len(widths)) + kernels.SLACK
        self._weights = _aligned_zeros(size)
        self._workspace = (
            np.array(widths),
            _aligned_zeros(2 * (len(widths) + kernels.BLOCK), stride),
            np.zeros((len(widths) + 1, stride), _INT),
        )
        self._summed = _aligned_zeros(size) if optimizer else _NO_FLOATS
        self._adam = isinstance(optimizer, torch.optim.Adam)
        if self._adam:
            self._moments = _aligned_zeros(2, _whole_lanes(size))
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
        return self._sum_gradients(batches).copy()

    def apply(self, gradient: np.ndarray) -> None:
        assert self.optimizer is not None
        group = self.optimizer.param_groups[0]
        step = self._weights, self._checked_vector(gradient), float(group["lr"]), self.max_norm
        if self._adam:
            kernels.adam(*step, self._moments, self._steps, *group["betas"], group["eps"])
        else:
            kernels.sgd(*step)

    def step(self, *batches: Batch, plus: np.ndarray | None = None) -> None:
        self.apply(self._sum_gradients(batches, plus))  # with no copy

    def step_each(self, batch: Batch) -> None:
        summed = self._descend(batch, self._weights, -float(self.rate), self.max_norm)
        self._record_loss(summed / len(batch.inputs))

    def stepped(self, gradient: np.ndarray, rate: float) -> np.ndarray:
        weights = self._weights.copy()
        kernels.sgd(weights, self._checked_vector(gradient), float(rate), self.max_norm)
        return weights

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

    def _sum_gradients(
        self, batches: tuple[Batch, ...], plus: np.ndarray | None = None
    ) -> np.ndarray:
        summed, loss = self._summed, 0.0
        if plus is None:
            summed.fill(0)
        else:
            summed[:], loss = plus, self.latest_loss
        for batch in batches:
            share = 1 / len(batch.inputs)
            loss += share * self._descend(batch, summed, share, math.inf)
        self._record_loss(loss)
        return summed

    def _evaluate(
        self, at: np.ndarray | None, inputs: np.ndarray, wanted: _Wanted, out: np.ndarray
    ) -> np.ndarray:
        weights = self._weights if at is None else self._checked_vector(at)
        kernels.evaluate(weights, *self._workspace, self._checked_inputs(inputs), *wanted, out)
        return out

    def _descend(self, batch: Batch, into: np.ndarray, factor: float, max_norm: float) -> float:
        inputs, row_weights = self._checked_inputs(batch.inputs), _NO_FLOATS
        if batch.weights is not None:
            row_weights = _checked("weights", batch.weights, _FLOAT, (len(inputs),))
        loss = self._checked_loss(batch)
        summed: float = kernels.descend(
            self._weights, *self._workspace, inputs, *loss, row_weights, into, factor, max_norm
        )
        return summed

    def _checked_loss(self, batch: Batch) -> _Wanted:
        loss, inputs, labels, targets, _ = batch
        count, kind = len(inputs), _KINDS.get(loss)
        if kind is None:
            raise ValueError(f"The compiled engine lacks the loss {loss}; use engine='torch'.")
        if kind == kernels.SQUARED_ERROR:
            labels = _NO_LABELS
        else:
            labels = _checked("labels", labels, _INT, (count,))
        if kind == kernels.HUBER:
            return kind, labels, _checked("targets", targets, _FLOAT, (count,))
        if kind == kernels.CROSS_ENTROPY and targets is None:
            return kind, labels, _NO_FLOATS
        return kind, labels, _checked("targets", targets, _FLOAT, (count, self._outputs)).ravel()

    def _checked_inputs(self, inputs: np.ndarray) -> np.ndarray:
        if inputs.ndim > 2:
            inputs = inputs.reshape(len(inputs), -1)
        return _checked("inputs", inputs, _FLOAT, (len(inputs), self._inputs))

    def _checked_vector(self, vector: np.ndarray) -> np.ndarray:
        return _checked("a weight vector", vector, _FLOAT, self._weights.shape)

    def _views(self, vector: np.ndarray) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Each parameter beside its place in `vector`, where weights lie input by input."""
        flat, start = torch.from_numpy(vector), 0
        for layer in self._layers:
            end = start + (layer.in_features + 1) * layer.out_features
            matrix = flat[start:end].view(-1, layer.out_features)
            yield layer.weight, matrix[:-1].t()
            yield layer.bias, matrix[-1]
            start = end


def _checked(name: str, values: Any, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    array = np.ascontiguousarray(values, dtype)
    if array.shape != shape:
        raise ValueError(f"Expected {name} of shape {shape}, but got {array.shape}.")
    return array
