"""Summaries of a score matrix, where `matrix[i][j]` is task j's score after training on task i."""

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
