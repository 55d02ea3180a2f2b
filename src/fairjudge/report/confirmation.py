"""Whether a classifier keeps to a limit on its gap, judged on rows that did not choose it."""

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.fairness.bounds import accuracy_reach, gap_bounds
from fairjudge.core.fairness.metrics import count_metrics
from fairjudge.report.documents import Confirmation, Figures
from fairjudge.report.evaluation import COLLAPSED_SHARE

MET, NOT_MET, TOO_FEW = "met", "not met", "too few rows to tell"


def measure(counts: Ints, gap: str) -> Figures:
    """`counts` has shape (groups, labels, predictions)."""
    rows = int(counts.sum())
    found = count_metrics(counts) if rows else {}

    def defined(metric: str) -> float | None:
        value = float(found.get(metric, np.nan))
        return None if np.isnan(value) else value

    return {
        "rows": rows,
        "accuracy": defined("accuracy"),
        "balanced_accuracy": defined("balanced_accuracy"),
        "gap": defined(gap),
        "collapsed": bool(rows and counts.sum(axis=(0, 1)).max() >= COLLAPSED_SHARE * rows),
    }


def confirm(counts: Ints, gap: str, limit: float, confidence: float) -> Confirmation:
    """`measure`, with bounds on the gap, a verdict and the reason for it."""
    found = measure(counts, gap)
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
    elif found["balanced_accuracy"] - accuracy_reach(counts, confidence) <= chance:
        verdict = TOO_FEW
        reason = f"On {rows} the gap is small, but the answers are not clearly better than chance."
    else:
        verdict = MET
        reason = f"{seen}, and at most {100 * high:.1f} {sure}."
    return {
        "verdict": verdict,
        "reason": reason,
        **found,
        "max_gap": limit,
        "confidence": confidence,
        "low": low,
        "high": high,
    }
