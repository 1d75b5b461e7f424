"""A run's metrics. `matrix[i][j]` is task j's score after training on task i."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

LABELS = {
    "retained": "Retained",
    "learned": "Learned",
    "backward_transfer": "Backward transfer",
    "forgetting": "Forgetting",
    "forward_transfer": "Forward transfer",
}


def continual_metrics(matrix: ArrayLike, untrained: ArrayLike) -> dict[str, float]:
    """Over the tasks trained so far. Forgetting is the MIR paper's; the rest are MER's."""
    scores = np.asarray(matrix, float)
    count = len(scores)
    if not count:
        return {}
    scores = scores[:, :count]
    retained, learned = scores[-1].mean(), scores.diagonal().mean()
    drops = [scores[task:, task].max() - scores[-1, task] for task in range(count - 1)]
    head_starts = scores.diagonal(1) - np.asarray(untrained, float)[1:count]
    values = retained, learned, retained - learned, np.mean(drops or 0), head_starts.sum() / count
    return {name: float(value) for name, value in zip(LABELS, values, strict=True)}


@dataclass
class RunningMean:
    total: float = 0.0
    count: int = 0
    recent_total: float = 0.0
    recent_count: int = 0

    def add(self, value: float) -> None:
        self.total, self.recent_total = self.total + value, self.recent_total + value
        self.count, self.recent_count = self.count + 1, self.recent_count + 1

    def recent(self) -> float | None:
        """The mean of what was added since the last call."""
        mean = self.recent_total / self.recent_count if self.recent_count else None
        self.recent_total, self.recent_count = 0.0, 0
        return mean


def alignment_metric(measured: RunningMean | None) -> dict[str, float]:
    return {"alignment": measured.total / measured.count} if measured and measured.count else {}
