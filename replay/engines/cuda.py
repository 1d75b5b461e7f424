"""What keeps a GPU busy: uploads that do not wait, and calls replayed as CUDA graphs."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from everplay.replay.batch import Batch

_PLAIN_CALLS = 3  # before a capture; they also set up cuDNN and the optimiser's state
_MOST_GRAPHS = 32


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A copy from ordinary memory would wait for all that the GPU has yet to do."""
    tensor = torch.as_tensor(values)
    if device.type != "cuda" or tensor.is_cuda:
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


@contextmanager
def repeatable() -> Iterator[None]:
    """Only those of cuDNN's algorithms that give the same bits each time, as resuming needs."""
    saved, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        yield
    finally:
        torch.backends.cudnn.deterministic = saved


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Tensor


class Graphs:
    """A small network's step is hundreds of kernels, each shorter than the time to launch it.

    A graph launches them as one. It is captured for each function and shape of arguments that
    recurs, so the function's Python must do the same every time, and never read a tensor's value.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()  # safe to share, as each result is copied out
        self._calls: Counter[Hashable] = Counter()
        self._captured: OrderedDict[Hashable, _Captured] = OrderedDict()

    def call(self, function: Callable[..., Tensor], arguments: Sequence[Any]) -> Tensor:
        """Each argument is a tensor, a batch or something hashable."""
        leaves = [leaf for a in arguments for leaf in (a if isinstance(a, Batch) else (a,))]
        key = function, *((a.shape, a.dtype) if isinstance(a, Tensor) else a for a in leaves)
        if key not in self._captured:
            self._calls[key] += 1
            if self._calls[key] <= _PLAIN_CALLS:
                with repeatable():  # on copies, which are laid out as a graph's inputs are
                    return function(*_copies(arguments, []))
            del self._calls[key]
            self._captured[key] = self._capture(function, arguments)
            if len(self._captured) > _MOST_GRAPHS:
                self._captured.popitem(last=False)
        self._captured.move_to_end(key)
        graph, inputs, result = self._captured[key]
        for own, given in zip(inputs, (a for a in leaves if isinstance(a, Tensor)), strict=True):
            own.copy_(given)
        graph.replay()
        return result.clone()

    def _capture(self, function: Callable[..., Tensor], arguments: Sequence[Any]) -> _Captured:
        graph, inputs = torch.cuda.CUDAGraph(), list[Tensor]()
        copies = _copies(arguments, inputs)
        # "thread_local", or a DataLoader's thread that pins memory would spoil the capture.
        capture = torch.cuda.graph(graph, self._pool, self._stream, "thread_local")
        with torch.cuda.device(self._device), repeatable(), capture:
            return _Captured(graph, inputs, function(*copies))


def _copies(values: Sequence[Any], made: list[Tensor]) -> list[Any]:
    copies = []
    for value in values:
        if isinstance(value, Batch):
            value = Batch(*_copies(value, made))
        elif isinstance(value, Tensor):
            made.append(value := value.clone(memory_format=torch.contiguous_format))
        copies.append(value)
    return copies
