"""Bootstrap intervals on the metrics of one classifier."""

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import Ranking, gap_rates

RESAMPLES = 1000


def bootstrap(
    groups: Ints, labels: Ints, predictions: Ints, shape: tuple[int, int], ranking: Ranking
) -> tuple[Ints, Floats]:
    """Resample rows within each group. The seed is fixed, so classifiers share their resamples."""
    rng = np.random.default_rng(0)
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    size, first = sizes.repeat(sizes), (sizes.cumsum() - sizes).repeat(sizes)
    full_shape = (*shape, shape[1])
    cells = np.ravel_multi_index((groups, labels, predictions), full_shape)
    counts, areas = np.empty((RESAMPLES, *full_shape), np.int64), np.empty(RESAMPLES)
    for draw in range(RESAMPLES):
        rows = order[first + (rng.random(len(order)) * size).astype(np.int64)]
        counts[draw] = np.bincount(cells[rows], minlength=counts[draw].size).reshape(full_shape)
        areas[draw] = ranking.auc(np.bincount(rows, minlength=len(order)))
    return counts, areas


def resample_counts(counts: Ints) -> Ints:
    """The same for counts alone, in a time that does not grow with the rows."""
    rng = np.random.default_rng(0)
    draws = [rng.multinomial(one.sum(), one.ravel() / one.sum(), RESAMPLES) for one in counts]
    return np.stack(draws, axis=1).reshape(RESAMPLES, *counts.shape)


def percentiles(draws: Floats) -> list[float] | None:
    """The middle 95% of the defined draws."""
    defined = draws[~np.isnan(draws)]
    return np.quantile(defined, [0.025, 0.975]).tolist() if len(defined) else None


def gap_interval(value: float, counts: Ints, resampled: Ints, gap: str) -> list[float] | None:
    """The gap ± the largest resampling error of any signed difference between two groups.

    Percentiles of the gap itself could never include zero, since a gap is an absolute value.
    """
    errors = np.ptp(gap_rates(resampled, gap) - gap_rates(counts, gap), axis=-2).max(axis=-1)
    if np.isnan(value):
        return None
    reach = float(np.nanquantile(errors, 0.95))
    return [max(value - reach, 0.0), min(value + reach, 1.0)]
