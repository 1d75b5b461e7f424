"""A fixed number of rows in named, preallocated columns."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import psutil
from numpy.typing import DTypeLike

from everplay.replay.batch import Rows
from everplay.replay.draws import Slots
from everplay.replay.eviction import Eviction

_SPARE_SLOTS = 64


class Column(NamedTuple):
    """The type and shape of one value in each row. Rows that omit it get `default`."""

    dtype: DTypeLike | None
    shape: tuple[int, ...] = ()
    default: float = 0


class Memory:
    """Stored rows fill slots 0 to `len(memory) - 1`.

    Incoming rows are first *staged* in slots past `capacity`, so that an update addresses new and
    stored rows alike and trains on a row even if the memory then rejects it. `commit` offers them.
    """

    written: set[int] | None = None  # slots that a mirror has yet to copy, if there is one
    index: Any = None  # what the eviction derives from the rows; it is not saved with them

    def __init__(
        self,
        capacity: int,
        columns: Mapping[str, Column],
        eviction: Eviction,
        rng: np.random.Generator,
    ) -> None:
        if capacity < 1:
            raise ValueError(f"A memory needs at least 1 slot, not {capacity}.")
        self.capacity, self.eviction, self.rng = capacity, eviction, rng
        self.size = self.offered = self.staged = 0
        self.columns: dict[str, np.ndarray] = {}
        self._defaults: dict[str, float] = {}
        self._slots = capacity + _SPARE_SLOTS
        self._staging = np.arange(capacity, self._slots)
        self.add_columns(columns)

    def __len__(self) -> int:
        return self.size

    def add_columns(self, columns: Mapping[str, Column]) -> None:
        """Add those of `columns` that the memory lacks."""
        new = {name: column for name, column in columns.items() if name not in self.columns}
        row_bytes = sum(np.dtype(c.dtype).itemsize * math.prod(c.shape) for c in new.values())
        needed, installed = self._slots * row_bytes, psutil.virtual_memory().total
        if needed > installed:
            raise ValueError(
                f"A memory of {self.capacity:,} slots needs {needed / 1e9:,.1f} GB, but this "
                f"machine has {installed / 1e9:,.1f} GB. Use fewer slots."
            )
        for name, column in new.items():
            self.columns[name] = np.zeros((self._slots, *column.shape), column.dtype)
            self._defaults[name] = column.default
            if column.default:
                self.columns[name].fill(column.default)

    def add_columns_for(self, rows: Rows) -> None:
        """Add a column of the right type and shape for each of `rows` that has none."""
        if not rows.keys() <= self.columns.keys():
            self.add_columns({name: Column(v.dtype, v.shape[1:]) for name, v in rows.items()})

    def rows(self, slots: Slots, names: Iterable[str] | None = None) -> Rows:
        """Copies of the rows in `slots`, stored or staged: all columns, or those in `names`."""
        rows, columns = {}, self.columns
        for name in names or columns:
            rows[name] = columns[name].take(slots, 0)
        return rows

    def stage(self, rows: Rows) -> None:
        """Stage a batch: each value has one entry per row."""
        counts = {name: len(values) for name, values in rows.items()}
        if len(set(counts.values())) != 1 or not rows.keys() <= self.columns.keys():
            raise ValueError(
                f"Expected equally long columns out of {list(self.columns)}, but got {counts}."
            )
        count = max(counts.values())
        start = self.capacity + self.staged
        self._make_room(start + count)
        for name, column in self.columns.items():
            column[start : start + count] = rows.get(name, self._defaults[name])
        self.staged += count
        self.mark_written(range(start, start + count))

    def stage_row(self, row: Mapping[str, Any]) -> None:
        """Stage one row, given without a batch axis."""
        slot = self.capacity + self.staged
        if slot == self._slots:
            self._make_room(slot + 1)
        for name, column in self.columns.items():
            column[slot] = row[name] if name in row else self._defaults[name]
        self.staged += 1
        if self.written is not None:
            self.written.add(slot)

    def incoming(self) -> Slots:
        """The slots of the staged rows, oldest first."""
        return self._staging[: self.staged]

    def commit(self) -> None:
        """Offer the staged rows, one by one."""
        for incoming in range(self.capacity, self.capacity + self.staged):
            if self.size < self.capacity:
                slot: int | None = self.size
                self.size += 1
            else:
                slot = self.eviction.victim(self, incoming)
                if slot is not None and not 0 <= slot < self.capacity:
                    raise ValueError(f"An eviction must give a stored slot or None, not {slot}.")
            self.offered += 1
            if slot is not None:
                self.copy_row(incoming, slot)
        self.staged = 0

    def copy_row(self, source: int, destination: int) -> None:
        for column in self.columns.values():
            column[destination] = column[source]
        if self.written is not None:
            self.written.add(destination)

    def mark_written(self, slots: Iterable[int]) -> None:
        """Call after writing to a column that an objective reads."""
        if self.written is not None:
            self.written.update(slots)

    def add(self, rows: Rows) -> None:
        """Offer a batch without training on it."""
        self.stage(rows)
        self.commit()

    def clear(self) -> None:
        self.size = self.offered = self.staged = 0
        self.index = None

    def state_dict(self) -> dict[str, Any]:
        """The arrays are views of the memory, not copies."""
        staged = slice(self.capacity, self.capacity + self.staged)
        return {
            "stored": {name: column[: self.size] for name, column in self.columns.items()},
            "staged": {name: column[staged] for name, column in self.columns.items()},
            "defaults": dict(self._defaults),
            "offered": self.offered,
            "rng": self.rng.bit_generator.state,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Columns that a method has added come back too."""
        self.clear()
        for name, default in state.get("defaults", {}).items():
            stored = state["stored"][name]
            self.add_columns({name: Column(stored.dtype, stored.shape[1:], default)})
        for name, stored in state["stored"].items():
            self.size = len(stored)
            self.columns[name][: self.size] = stored
        self.mark_written(range(self.size))
        if state["staged"]:
            self.stage(state["staged"])
        self.offered = state["offered"]
        self.rng.bit_generator.state = state["rng"]

    def _make_room(self, slots: int) -> None:
        if slots <= self._slots:
            return
        self._slots = slots + (slots - self.capacity)  # doubling keeps staging O(1) on average
        self._staging = np.arange(self.capacity, self._slots)
        staged = slice(self.capacity, self.capacity + self.staged)
        for name, old in self.columns.items():
            new = self.columns[name] = np.zeros((self._slots, *old.shape[1:]), old.dtype)
            new[: self.size], new[staged] = old[: self.size], old[staged]
