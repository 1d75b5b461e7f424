"""Which slots hold other tasks than the present one, without a scan for each batch."""

from bisect import bisect_left

import numpy as np

from everplay.replay import Memory, Slots

_MOST_GONE = 500  # beyond this, a fresh scan costs less than skipping them


class PastSlots:
    """In rising order. Like the array that it stands for, it has a length and can be indexed."""

    def __init__(self, memory: Memory, task: int) -> None:
        self.task = task
        self._slots = np.flatnonzero(memory.columns["task"][: memory.size] != task)
        self._gone: list[int] = []  # places in `_slots`, sorted

    def __len__(self) -> int:
        return len(self._slots) - len(self._gone)

    def __getitem__(self, ranks: Slots) -> Slots:
        kept_before = np.array(self._gone, np.int64) - np.arange(len(self._gone))
        places: Slots = ranks + kept_before.searchsorted(ranks, "right")
        return self._slots[places]

    def discard(self, slot: int) -> bool:
        """Whether it is still worth keeping."""
        place = int(self._slots.searchsorted(slot))
        if place < len(self._slots) and self._slots[place] == slot:
            at = bisect_left(self._gone, place)
            if self._gone[at : at + 1] != [place]:
                self._gone.insert(at, place)
        return len(self._gone) < _MOST_GONE


class TaskMemory(Memory):
    """Keeps its `PastSlots` up to date while rows of one task arrive."""

    _past: PastSlots | None = None

    def past_slots(self, task: int) -> PastSlots:
        if self._past is None or self._past.task != task:
            self._past = PastSlots(self, task)
        return self._past

    def copy_row(self, source: int, destination: int) -> None:
        super().copy_row(source, destination)
        if (past := self._past) is not None and not (
            self.columns["task"][source] == past.task and past.discard(destination)
        ):
            self._past = None

    def clear(self) -> None:
        super().clear()
        self._past = None
