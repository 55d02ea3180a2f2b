"""The rows on which a limit is confirmed. How many is fixed before any of them is scored."""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.rows import PERSON, Rows, in_proportion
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
    unlabelled = have.unlabelled if setup.has_unlabelled_file else min(have.unlabelled, lacking)
    return RowCounts(have.validation, min(have.train, lacking), min(unlabelled, most or unlabelled))


def expected_cells(setup: Setup, counts: RowCounts, test_rows: int = 0) -> Floats:
    """(groups, labels): how the people of those rows should fall into the cells."""
    labelled = counts.validation + counts.train + test_rows
    cells = setup.cell_shares * labelled / _rows_of_a_person(setup.train, setup.copies)
    if setup.unlabelled:
        groups = np.bincount(setup.unlabelled.groups[: counts.unlabelled], minlength=len(cells))
        people = groups / _rows_of_a_person(setup.unlabelled, setup.unlabelled_copies)
        cells += np.outer(people, setup.cell_shares.sum(axis=0))
    return cells


def _rows_of_a_person(rows: Rows, copies: float) -> float:
    return len(rows) / len(np.unique(rows.marks[PERSON])) if PERSON in rows.marks else copies


def unseen_training_rows(setup: Setup, count: int, taken: Ints) -> Ints:
    """Up to `count` that are neither search rows nor `taken` by the method."""
    unseen = np.setdiff1d(np.arange(len(setup.train)), np.union1d(setup.search_rows, taken))
    return in_proportion(unseen, setup.train.cells, count, np.random.default_rng(0))
