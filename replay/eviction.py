"""Which row leaves a full memory when a new one is offered."""

import heapq
from dataclasses import dataclass
from typing import Protocol

import numpy as np

lazy from everplay.replay.memory import Memory


class Eviction(Protocol):
    def victim(self, memory: Memory, incoming: int) -> int | None:
        """The slot to overwrite with the row in slot `incoming`, or None to reject that row.

        Called only on a full memory. `memory.offered` does not count the row yet.
        """


class Fifo:
    """The oldest row leaves."""

    def victim(self, memory: Memory, incoming: int) -> int | None:
        return memory.offered % memory.capacity


class Reservoir:
    """Every row of the stream is equally likely to stay (Riemer et al. 2019, Algorithm 3)."""

    def victim(self, memory: Memory, incoming: int) -> int | None:
        slot = int(memory.rng.random() * (memory.offered + 1))
        return slot if slot < memory.capacity else None


@dataclass(frozen=True)
class RecentAndReservoir:
    """The newest rows keep `share` of the slots; a row that leaves them is offered to the rest."""

    share: float

    def victim(self, memory: Memory, incoming: int) -> int | None:
        recent = max(round(self.share * memory.capacity), 1)
        reservoir = memory.capacity - recent
        oldest = reservoir + (memory.offered - memory.capacity) % recent
        slot = int(memory.rng.random() * (memory.offered - recent + 1))
        if slot < reservoir:
            memory.copy_row(oldest, slot)
        return oldest


@dataclass(frozen=True)
class ClassBalanced:
    """The commonest value of the column `by` gives way; each keeps a uniform sample of its rows.

    Every row draws a lot, and of its class the one with the lowest leaves first.
    """

    by: str = "label"

    def victim(self, memory: Memory, incoming: int) -> int | None:
        if memory.index is None:
            memory.index = self._heaps(memory)
        heaps, label = memory.index, memory.columns[self.by][incoming].item()
        own, lot = heaps.setdefault(label, []), 1 - memory.rng.random()
        memory.columns["lot"][incoming] = lot
        if len(own) + 1 < max(map(len, heaps.values())):
            giving = heaps[max(heaps, key=lambda other: (len(heaps[other]), other))]
        elif own and own[0][0] < lot:
            giving = own
        else:
            return None
        slot: int = heapq.heappop(giving)[1]
        heapq.heappush(own, (lot, slot))
        return slot

    def _heaps(self, memory: Memory) -> dict[int, list[tuple[float, int]]]:
        memory.add_columns_for({"lot": np.empty(0)})
        lots, heaps = memory.columns["lot"][: memory.size], dict[int, list[tuple[float, int]]]()
        lots[lots == 0] = 1 - memory.rng.random(np.count_nonzero(lots == 0))
        for slot in lots.argsort().tolist():
            heaps.setdefault(memory.columns[self.by][slot].item(), []).append((lots[slot], slot))
        return heaps
