"""Gradient alignment (Riemer et al. 2019): whether learning the new helps or hurts the old."""

from everplay.replay.batch import Batch
from everplay.replay.engines import Engine

PAST_ROWS = 5  # that each measurement draws


def gradient_alignment(engine: Engine, new: Batch, past: Batch) -> float:
    """The mean dot product of a new row's gradient with a past row's. It changes no training."""
    with engine.undisturbed():
        return float((engine.gradient(new) * engine.gradient(past)).sum())
