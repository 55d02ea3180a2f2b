"""The rows on which a limit is confirmed, and the room that a threshold must leave for that.

How many rows there will be is fixed before any of them is scored.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.bounds import gap_error
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.rows import PERSON, Rows, in_proportion
from fairjudge.core.threshold import Curve, Goal, positive_threshold
from fairjudge.model.problem import Method, Setup

# A diverse jury and pool take the unusual rows. Past this share, the rest are no fair sample.
_MOST_TAKEN = 0.05


@dataclass(frozen=True)
class RowCounts:
    """Rows that had no part in choosing, by where they come from. The test rows come on top."""

    validation: int
    """Under cross-validation, the labelled rows, each of which is held out in its turn."""
    train: int
    unlabelled: int

    @property
    def total(self) -> int:
        return self.validation + self.train + self.unlabelled


def available_rows(setup: Setup, method: Method | None = None) -> RowCounts:
    """Without a method, for one that keeps to the search rows."""
    if setup.is_cross_validated:
        return RowCounts(int((~setup.is_picked).sum()), 0, len(setup.unlabelled or ()))
    spare = len(setup.train) - len(setup.search_rows)
    # A person's other rows are likely to be among the search rows.
    if PERSON in setup.train.marks or (method and not _spares_training_rows(setup, method)):
        spare = 0
    is_used = setup.settings.tune or (method and method.uses_validation_rows)
    return RowCounts(0 if is_used else len(setup.validation), spare, len(setup.unlabelled or ()))


def _spares_training_rows(setup: Setup, method: Method) -> bool:
    if method.learns_from_all_rows or setup.settings.tune:
        return False
    work = method.plan(setup)
    return work.jurors + work.candidates <= _MOST_TAKEN * len(setup.train)


def rows_to_confirm(
    setup: Setup, limits: Limits, method: Method | None = None, most: int | None = None
) -> RowCounts:
    """All validation rows, and of each other kind as many as those leave to be found.

    No more than `most` are rows without a label.
    """
    have = available_rows(setup, method)
    lacking = max(limits.rows_needed(setup.cell_shares) - have.validation, 0)
    if not setup.has_labels_to_judge:  # They are all that shows how it answers.
        lacking = have.unlabelled
    # A file of rows without a label is given for this purpose, so all of its rows are used.
    unlabelled = have.unlabelled if setup.settings.unlabelled else min(have.unlabelled, lacking)
    return RowCounts(have.validation, min(have.train, lacking), min(unlabelled, most or unlabelled))


def expected_cells(setup: Setup, counts: RowCounts, test_rows: int = 0) -> Floats:
    """(groups, labels): how the people of those rows should fall into the cells."""
    labelled = counts.validation + counts.train + test_rows
    cells = setup.cell_shares * labelled / rows_of_a_person(setup.train)
    if setup.unlabelled:
        groups = np.bincount(setup.unlabelled.groups[: counts.unlabelled], minlength=len(cells))
        people = groups / rows_of_a_person(setup.unlabelled)
        cells += np.outer(people, setup.cell_shares.sum(axis=0))
    return cells


def rows_of_a_person(rows: Rows) -> float:
    return len(rows) / len(np.unique(rows.marks[PERSON])) if PERSON in rows.marks else 1


def unseen_training_rows(setup: Setup, count: int, taken: Ints) -> Ints:
    """Up to `count` that are neither search rows nor `taken` by the method."""
    unseen = np.setdiff1d(np.arange(len(setup.train)), np.union1d(setup.search_rows, taken))
    return in_proportion(unseen, setup.train.cells, count, np.random.default_rng(0))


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
