"""The order in which a run meets a benchmark's examples, and those on which it is scored."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from everplay.supervised.benchmark import Benchmark
from everplay.supervised.data import Dataset
from everplay.supervised.tasks import make_tasks

_SCORED_AT_ONCE = 2000


class Stream:
    """It holds row numbers only, and shows each image when asked. Task t ends at `ends[t]`."""

    def __init__(
        self,
        benchmark: Benchmark,
        data: Dataset,
        seed: int,
        examples_per_task: int | None = None,
        validation: bool = False,
        scored_per_task: int | None = None,
    ) -> None:
        self.data, self.batch_size = data, benchmark.batch_size
        shared, held_out, subsets = np.random.default_rng(benchmark.task_seed).spawn(3)
        self._rng = np.random.default_rng([seed, *b"stream"])
        self.tasks = make_tasks(benchmark, data, shared)
        self._scored_from = data[:2] if validation else data[2:4]
        self._scored, trained = [], []
        split = held_out.permutation(len(data.train_y))  # one for all tasks, so that none leaks
        labels, classes = data.train_y[split], None
        for task in self.tasks:
            if classes is None or not np.array_equal(task.classes, classes):
                classes, is_own = task.classes, np.zeros(len(data.classes), bool)
                is_own[classes] = True
                own = split[is_own[labels]], np.flatnonzero(is_own[data.test_y])
            pool, scored = own
            if validation or benchmark.always_hold_out:
                kept, pool = np.split(pool, [max(round(benchmark.validation_share * len(pool)), 1)])
                scored = kept if validation else scored
            if len(pool) < (examples_per_task or 1):
                raise ValueError(
                    f"Task {task.name} has {len(pool):,} examples to train on, which is fewer "
                    f"than examples_per_task={examples_per_task or 1}."
                )
            trained.append(self._rng.choice(pool, examples_per_task or len(pool), replace=False))
            self._scored.append(subsets.permutation(scored)[:scored_per_task])
        sizes = [len(rows) for rows in trained]
        self.ends: list[int] = np.cumsum(sizes).tolist()
        self._rows, self._origins = np.concatenate(trained), np.arange(len(sizes)).repeat(sizes)

    def mix(self, epochs: int) -> None:
        """Shuffle all tasks together. Each stretch between `ends` then holds some of every one."""
        order = np.concatenate([self._rng.permutation(len(self._rows)) for _ in range(epochs)])
        self._rows, self._origins = self._rows[order], self._origins[order]
        self.ends = [epochs * end for end in self.ends]

    def heads(self) -> np.ndarray:
        labels = np.arange(len(self.data.classes))
        return np.stack([np.isin(labels, task.classes) for task in self.tasks])

    def task_at(self, position: int) -> int:
        return min(bisect_right(self.ends, position), len(self.tasks) - 1)

    def batch_at(self, position: int) -> slice:
        """No batch crosses the end of a task."""
        return slice(position, min(position + self.batch_size, self.ends[self.task_at(position)]))

    def examples(self, positions: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their inputs, labels and tasks."""
        rows, origins = self._rows[positions], self._origins[positions]
        x = self.data.train_x.take(rows, axis=0)
        if len(met := set(origins.tolist())) == 1:
            x = self.tasks[met.pop()].show(x)
        for task in met:
            x[origins == task] = self.tasks[task].show(x[origins == task])
        return x, self.data.train_y[rows], origins

    def scored(self, task: int, most: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The task's test or validation examples, or a fixed subset of them, a few at a time."""
        (x, y), chosen = self._scored_from, np.sort(self._scored[task][:most])
        for start in range(0, len(chosen), _SCORED_AT_ONCE):
            rows = chosen[start : start + _SCORED_AT_ONCE]
            yield self.tasks[task].show(x.take(rows, axis=0)), y[rows]
