"""Whether a classifier keeps to a limit on its gap, judged on rows that did not choose it."""

from statistics import NormalDist
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.evaluation import COLLAPSED_SHARE
from fairjudge.core.fairness.metrics import GAP_RATES, count_metrics, group_rates, ratio

MET, NOT_MET, TOO_FEW = "met", "not met", "too few rows to tell"


def measure(counts: Ints, gap: str) -> dict[str, Any]:
    """`counts` has shape (groups, labels, predictions). None stands for undefined."""
    rows = int(counts.sum())
    found = count_metrics(counts) if rows else {}
    names = {"accuracy": "accuracy", "balanced_accuracy": "balanced_accuracy", "gap": gap}
    values = {key: float(found.get(name, np.nan)) for key, name in names.items()}
    return {
        "rows": rows,
        **{key: None if np.isnan(value) else value for key, value in values.items()},
        "collapsed": bool(rows and counts.sum(axis=(0, 1)).max() >= COLLAPSED_SHARE * rows),
    }


def confirm(counts: Ints, gap: str, limit: float, confidence: float) -> dict[str, Any]:
    """`measure`, with bounds on the gap, a verdict and the reason for it."""
    found = measure(counts, gap) | {"max_gap": limit, "confidence": confidence}
    low, high = (0.0, 1.0) if found["gap"] is None else gap_bounds(counts, gap, confidence)
    rows, sure = f"{found['rows']:,} validation rows", f"with {confidence:.0%} confidence"
    seen = f"On {rows} the gap is {100 * (found['gap'] or 0):.1f} points (the limit is {100 * limit:g})"
    chance = 1 / counts.shape[-1]
    if found["gap"] is None or found["balanced_accuracy"] is None:
        verdict, reason = TOO_FEW, f"A group or label is missing from the {rows}."
    elif found["collapsed"] or found["balanced_accuracy"] <= chance:
        verdict, reason = NOT_MET, f"On {rows} it does no better than a constant answer."
    elif low > limit:
        verdict = NOT_MET
        reason = f"{seen}, and at least {100 * low:.1f} {sure}."
    elif high > limit:
        verdict = TOO_FEW
        reason = f"{seen}, but it could be up to {100 * high:.1f}."
    elif found["balanced_accuracy"] - _accuracy_reach(counts, confidence) <= chance:
        verdict = TOO_FEW
        reason = f"On {rows} the gap is small, but the answers are not clearly better than chance."
    else:
        verdict = MET
        reason = f"{seen}, and at most {100 * high:.1f} {sure}."
    return {"verdict": verdict, "reason": reason, **found, "low": low, "high": high}


def gap_bounds(counts: Ints, gap: str, confidence: float) -> tuple[float, float]:
    """A lower and an upper bound, each one-sided (Newcombe 1998, method 11).

    The upper one needs no allowance for the number of pairs of groups: it is too low only if the
    bound of the truly widest pair is. The lower one gets Bonferroni's.
    """
    rates = group_rates(counts)
    hits, rows = (np.hstack([rates[name][side] for name in GAP_RATES[gap]]) for side in (0, 1))
    share, others = hits / rows, ~np.eye(len(hits), dtype=bool)

    def widest(level: float, side: int) -> float:
        below, above = _wilson_reach(hits, rows, NormalDist().inv_cdf(level))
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


def _wilson_reach(hits: Ints, rows: Ints, z: float) -> tuple[Floats, Floats]:
    """How far the continuity-corrected Wilson interval reaches below and above the share."""

    def end(count: Floats, side: int) -> Floats:
        root = np.sqrt(count * (rows - count) / rows + z**2 / 4)
        bound: Floats = (count + z**2 / 2 + side * z * root) / (rows + z**2)
        return bound

    lower, upper = end(np.maximum(hits - 0.5, 0), -1), end(np.minimum(hits + 0.5, rows), 1)
    return hits / rows - lower, upper - hits / rows


def _accuracy_reach(counts: Ints, confidence: float) -> float:
    confusion = counts.sum(axis=0)
    rows = confusion.sum(axis=1)
    recall = ratio(confusion.diagonal() + 1, rows + 2)
    error = np.sqrt((recall * (1 - recall) / rows).sum()) / len(rows)
    return float(NormalDist().inv_cdf(confidence) * error)
