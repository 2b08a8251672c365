"""Summaries over training seeds that a single lucky run cannot sway."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """With a 95% percentile-bootstrap interval, or None where one seed cannot give one."""

    value: np.ndarray
    low: np.ndarray | None
    high: np.ndarray | None


def interquartile_mean(scores: np.ndarray) -> Estimate:
    """Over the first axis, the seeds. Below four seeds nothing is trimmed, so it is the mean."""

    def statistic(sample: np.ndarray, axis: int) -> np.ndarray:
        return np.asarray(stats.trim_mean(sample, 0.25, axis=axis))

    return _estimate(statistic, np.asarray(scores, dtype=float))


def probability_of_improvement(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The chance that a run of `first` beats a run of `second`, each [seeds]. A tie counts half."""

    def statistic(ours: np.ndarray, theirs: np.ndarray, axis: int) -> np.ndarray:
        return np.asarray((np.sign(ours[..., :, None] - theirs[..., None, :]).mean((-2, -1)) + 1) / 2)

    return _estimate(statistic, np.asarray(first, dtype=float), np.asarray(second, dtype=float))


def _estimate(statistic: Callable[..., np.ndarray], *samples: np.ndarray) -> Estimate:
    value = statistic(*samples, axis=0)
    if min(map(len, samples)) < 2:
        return Estimate(value, None, None)
    found = stats.bootstrap(
        samples, statistic, n_resamples=_RESAMPLES, method="percentile", vectorized=True, rng=np.random.default_rng(0)
    )
    return Estimate(value, *map(np.asarray, found.confidence_interval))
