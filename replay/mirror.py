"""A memory's images and observations on a GPU, where each row is sent once and replayed often."""

from collections.abc import Iterable

import numpy as np
import torch

from everplay.replay.batch import Rows
from everplay.replay.draws import Slots
from everplay.replay.memory import Memory
from everplay.replay.upload import upload

_BYTES_AT_ONCE = 2**26


class Mirror:
    """The memory itself stays whole on the host, for evictions, checkpoints and users' rules."""

    def __init__(self, memory: Memory, names: Iterable[str], device: torch.device) -> None:
        self._memory, self._device = memory, device
        self._copy([name for name in names if memory.columns[name].ndim > 1])

    def rows(self, slots: Slots, names: Iterable[str]) -> Rows:
        """As the memory's, with tensors for the columns that have more than one value a row."""
        memory = self._memory
        if any(len(copy) != len(memory.columns[name]) for name, copy in self._copies.items()):
            self._copy(list(self._copies))
        if memory.written:
            self._send(np.fromiter(memory.written, np.int64))
            memory.written.clear()
        places = upload(slots.copy(), self._device)  # torch refuses a reversed view
        return {
            name: self._copies[name].index_select(0, places)
            if name in self._copies
            else memory.columns[name].take(slots, 0)
            for name in names
        }

    def _copy(self, names: list[str]) -> None:
        memory = self._memory
        columns = {name: torch.from_numpy(memory.columns[name]) for name in names}
        self._copies: dict[str, torch.Tensor] = {}
        try:
            for name, column in columns.items():
                self._copies[name] = torch.empty_like(column, device=self._device)
        except torch.OutOfMemoryError:
            needed = sum(column.nbytes for column in columns.values())
            raise ValueError(
                f"A memory of {memory.capacity:,} slots needs {needed / 1e9:,.1f} GB, which "
                f"{self._device} does not have free. Use fewer slots."
            ) from None
        memory.written = {*range(memory.size), *memory.incoming().tolist()}

    def _send(self, slots: Slots) -> None:
        for name, copy in self._copies.items():
            column = self._memory.columns[name]
            count = max(_BYTES_AT_ONCE // column[0].nbytes, 1)
            for start in range(0, len(slots), count):
                some = slots[start : start + count]
                copy.index_copy_(0, upload(some, self._device), upload(column[some], self._device))
