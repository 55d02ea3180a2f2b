"""Confidence bounds on a share, a gap and a balanced accuracy, from counts."""

from statistics import NormalDist
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import GAP_RATES, group_rates, ratio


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


def room_to_confirm(counts: Floats, gap: str, confidence: float) -> float:
    """For `Goal.room`: the reach of the bound on these (groups, labels) counts, and an error more."""
    rates = group_rates(counts[..., None] * np.eye(counts.shape[1]))
    rows = np.sort(np.hstack([rates[name][1] for name in GAP_RATES[gap]]), axis=0)[:2]
    error = np.sqrt((1 / np.maximum(rows, 1)).sum(axis=0)).max()
    return float((NormalDist().inv_cdf(confidence) + 1) * error)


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
