"""Estimates over seeds, with percentile-bootstrap 95% intervals. Their draws are seeded."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

_RESAMPLES = 10_000
_BAND_RESAMPLES = 1_000
_LEVELS = (0.025, 0.975)


class Estimate(NamedTuple):
    """One seed gives no interval, and leaves `low` and `high` None."""

    value: float
    low: float | None = None
    high: float | None = None


def mean(values: np.ndarray) -> Estimate:
    return _estimate(values.mean(), _resampled(values).mean(axis=1), len(values))


def interquartile_mean(values: np.ndarray) -> Estimate:
    """The mean after a quarter of the values, rounded down, is dropped from each end."""
    middle = slice(len(values) // 4, len(values) - len(values) // 4)
    resampled = np.sort(_resampled(values), axis=1)[:, middle].mean(axis=1)
    return _estimate(np.sort(values)[middle].mean(), resampled, len(values))


def difference(values: np.ndarray, baseline: np.ndarray, paired: bool) -> Estimate:
    """Of the means. Unless they are `paired`, the two sets of seeds are resampled independently."""
    if paired:
        return mean(values - baseline)
    resampled = _resampled(values).mean(axis=1) - _resampled(baseline, stream=1).mean(axis=1)
    return _estimate(values.mean() - baseline.mean(), resampled, min(len(values), len(baseline)))


def band(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean over the first axis, and the two ends of its interval, at every point."""
    count = len(curves)
    weights = np.random.default_rng(0).multinomial(count, [1 / count] * count, _BAND_RESAMPLES)
    resampled = np.tensordot(curves, weights / count, axes=(0, 1))
    low, high = np.quantile(resampled, _LEVELS, axis=-1)
    return curves.mean(axis=0), low, high


@lru_cache(16)
def _picks(count: int, stream: int) -> np.ndarray:
    return np.random.default_rng(stream).integers(count, size=(_RESAMPLES, count))


def _resampled(values: np.ndarray, stream: int = 0) -> np.ndarray:
    return values.take(_picks(len(values), stream))


def _estimate(value: float, resampled: np.ndarray, count: int) -> Estimate:
    if count < 2:
        return Estimate(float(value))
    return Estimate(float(value), *np.quantile(resampled, _LEVELS).tolist())
