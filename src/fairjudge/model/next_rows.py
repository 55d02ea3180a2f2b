"""Which rows to label next."""

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.rows import Rows, round_robin
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.problem import Method, Problem, Selection

_FEWEST, _MOST = 16, 200


def wanted_rows(method: Method, problem: Problem, selection: Selection) -> list[tuple[int, bool]]:
    """The id of each, and whether it was picked.

    They are among the spare rows that the fit has read, so that those which confirm a limit stay a
    random sample.
    """
    if not problem.spare:
        return []
    budget = budget_of(problem)
    count = max(budget.spare, budget.spare_in_folds) if selection.asks_model else budget.spare_rows
    rows = problem.spare.at(np.arange(min(len(problem.spare), count or 100)))
    # A user may add the labelled rows to the table, and leave the unlabelled ones there too.
    known = set(_contents(problem.train))
    is_new = np.array([content not in known for content in _contents(rows)])
    is_usable = (rows.row_ids >= 0) & (is_new if is_new.mean() > 0.5 else True)
    rows = rows.at(np.flatnonzero(is_usable))
    if not len(rows):
        return []
    scores = np.log(method.answers(problem, selection, rows)[1] + 1e-300) + selection.offsets
    chosen, is_picked = rows_to_label(scores, rows.groups, len(problem.train))
    return list(zip(rows.row_ids[chosen].tolist(), is_picked.tolist(), strict=True))


def _contents(rows: Rows) -> list[tuple[int, str]]:
    return list(zip(rows.groups.tolist(), rows.texts, strict=True))


def rows_to_label(scores: Floats, groups: Ints, labelled: int) -> tuple[Ints, Bools]:
    """As many as have a label already, within bounds, and whether each was picked.

    `scores` (rows, labels) are a classifier's, with its offsets, for rows in random order. Every
    other row is picked: those nearest the threshold, from each group in turn, so that a rare group
    gets as many as a common one. The rest are random, because only such rows can settle a verdict.
    """
    count = min(max(labelled, _FEWEST), _MOST, len(scores))
    second, best = np.sort(scores, axis=1)[:, -2:].T
    nearest = count // 2 + np.argsort((best - second)[count // 2 :], kind="stable")
    is_picked = np.arange(count) % 2 == 0
    rows = np.zeros(count, np.int64)
    rows[is_picked] = round_robin(nearest, groups)[: is_picked.sum()]
    rows[~is_picked] = np.arange(count // 2)
    return rows, is_picked
