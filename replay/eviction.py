"""Which row leaves a full memory when a new one is offered."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from everplay.replay.memory import Memory


class Eviction(Protocol):
    def victim(self, memory: "Memory", incoming: int) -> int | None:
        """The slot to overwrite with the row in slot `incoming`, or None to reject that row.

        Called only on a full memory. `memory.offered` does not count the row yet.
        """


class Fifo:
    """The oldest row leaves."""

    def victim(self, memory: "Memory", incoming: int) -> int | None:
        return memory.offered % memory.capacity


class Reservoir:
    """Every row of the stream is equally likely to stay (Riemer et al. 2019, Algorithm 3)."""

    def victim(self, memory: "Memory", incoming: int) -> int | None:
        slot = int(memory.rng.random() * (memory.offered + 1))
        return slot if slot < memory.capacity else None


@dataclass(frozen=True)
class RecentAndReservoir:
    """The newest rows keep `share` of the slots; a row that leaves them is offered to the rest."""

    share: float

    def victim(self, memory: "Memory", incoming: int) -> int | None:
        recent = max(round(self.share * memory.capacity), 1)
        reservoir = memory.capacity - recent
        oldest = reservoir + (memory.offered - memory.capacity) % recent
        slot = int(memory.rng.random() * (memory.offered - recent + 1))
        if slot < reservoir:
            memory.copy_row(oldest, slot)
        return oldest
