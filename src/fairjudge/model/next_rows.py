"""Which rows to label next."""

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.rows import round_robin

_FEWEST, _MOST = 16, 200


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
