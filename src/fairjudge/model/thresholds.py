"""The threshold of any method that keeps to the limits, and what other thresholds would give."""

from typing import Any

import numpy as np

from fairjudge.core.fairness.bounds import gap_error
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.threshold import Curve, Goal, positive_threshold
from fairjudge.model.confirming import expected_cells, rows_to_confirm
from fairjudge.model.problem import Setup


def goal_for(
    setup: Setup, fitting_rows: int, limits: Limits | None = None, most: int | None = None
) -> Goal:
    """Leaves room for the confirmation's bound, and for one standard error of the two samples.

    `most` is as for `rows_to_confirm`.
    """
    limits = limits or setup.limits
    confirming = expected_cells(setup, rows_to_confirm(setup, limits, most=most))

    def room(gap: str) -> float:
        there, here = gap_error(confirming, gap), gap_error(setup.cell_shares * fitting_rows, gap)
        return float(limits.z * there + np.hypot(there, here))

    return Goal(limits, gap_room=room(limits.gap), rate_room=room("dp_gap"))


def threshold_details(curve: Curve, rows: int) -> dict[str, Any]:
    """For `Selection.details`."""
    points = [
        {
            "threshold": positive_threshold(curve.offsets[place].tolist()),
            "balanced_accuracy": float(curve.accuracy[place]),
            "gap": float(curve.gap[place]),
            "positive_rate": float(curve.answer_rates[place, 1]),
            "chosen": place == curve.best,
        }
        for place in _frontier(curve)
    ]
    fits, aim = bool(curve.fits[curve.best]), float(curve.aim[curve.best])
    return {"aim": aim, "rows": rows, "fits": fits, "tradeoff": points}


def _frontier(curve: Curve) -> list[int]:
    """By rising gap, the thresholds that buy at least half a point of accuracy, and the chosen one."""
    kept, reached = [], -np.inf
    for place in np.argsort(curve.gap, kind="stable").tolist():
        gains = curve.in_range[place] and curve.accuracy[place] >= reached + 0.005
        if gains or place == curve.best:
            kept.append(place)
            reached = max(reached, curve.accuracy[place])
    return kept
