"""Confidence bounds on a share, a gap and a balanced accuracy, from counts."""

from statistics import NormalDist
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import GAP_RATES, group_rates, ratio

Z_FOR_95_PERCENT = 1.959964
_NEARLY_ZERO = 1e-12


def gap_bounds(counts: Ints, gap: str, confidence: float) -> tuple[float, float]:
    """A lower and an upper bound, each one-sided (Newcombe 1998, method 11).

    The upper one needs no allowance for the number of pairs of groups: it is too low only if the
    bound of the truly widest pair is. The lower one gets Bonferroni's.
    """
    rates = group_rates(counts)
    hits, rows = (np.hstack([rates[name][side] for name in GAP_RATES[gap]]) for side in (0, 1))
    share, others = hits / rows, ~np.eye(len(hits), dtype=bool)

    def widest(level: float, side: int) -> float:
        lower, upper = wilson_interval(hits, rows, NormalDist().inv_cdf(level), correction=0.5)
        below, above = share - lower, upper - share
        first, second = (above, below) if side > 0 else (below, above)
        bounds = share[:, None] - share + side * np.hypot(first[:, None], second)
        return float(np.clip(bounds[others].max(), 0, 1))

    return widest(1 - (1 - confidence) / (others.sum() * hits.shape[1]), -1), widest(confidence, 1)


def ratio_bounds(counts: Ints, confidence: float) -> tuple[float, float]:
    """The same for the lowest group's positive rate over the highest's, on the scale of logarithms.

    Here it is the upper bound that gets Bonferroni's allowance.
    """
    hits, rows = group_rates(counts)["positive_rate"]
    others = ~np.eye(len(hits), dtype=bool)

    def lowest(level: float, side: int) -> float:
        ends = wilson_interval(hits, rows, NormalDist().inv_cdf(level), correction=0.5)
        share, lower, upper = np.log(np.maximum([hits / rows, *ends], _NEARLY_ZERO))
        below, above = share - lower, upper - share
        first, second = (above, below) if side > 0 else (below, above)
        bounds = share[:, None] - share + side * np.hypot(first[:, None], second)
        return float(np.exp(min(bounds[others].min(), 0)))

    return lowest(confidence, -1), lowest(1 - (1 - confidence) / (others.sum() * hits.shape[1]), 1)


def gap_error(cells: Floats, gap: str) -> float:
    """The largest standard error that a gap can have on these (groups, labels) counts of rows."""
    rates = group_rates(cells[..., None] * np.eye(cells.shape[1]))
    two_fewest = np.sort(np.hstack([rates[name][1] for name in GAP_RATES[gap]]), axis=0)[:2]
    return float(np.sqrt((0.25 / np.maximum(two_fewest, _NEARLY_ZERO)).sum(axis=0)).max())


def wilson_interval(hits: Any, rows: Any, z: float, correction: float = 0) -> tuple[Floats, Floats]:
    """Bounds on the share `hits / rows`. Unlike a bootstrap's, they stay apart when it is 0 or 1.

    `correction` is 0.5 for the continuity-corrected interval.
    """

    def end(count: Floats, side: int) -> Floats:
        root = np.sqrt(count * (rows - count) / rows + z**2 / 4)
        bound: Floats = np.clip((count + z**2 / 2 + side * z * root) / (rows + z**2), 0, 1)
        return bound

    return end(np.maximum(hits - correction, 0), -1), end(np.minimum(hits + correction, rows), 1)


def accuracy_reach(counts: Ints, confidence: float) -> float:
    """How far below the measured balanced accuracy the true one may lie."""
    confusion = counts.sum(axis=0)
    rows = confusion.sum(axis=1)
    recall = ratio(confusion.diagonal() + 1, rows + 2)
    error = np.sqrt((recall * (1 - recall) / rows).sum()) / len(rows)
    return float(NormalDist().inv_cdf(confidence) * error)
