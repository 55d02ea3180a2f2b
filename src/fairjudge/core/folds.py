"""Draws that depend on a row's content, so that they hold while a table gains rows and labels."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.rows import rank_within_cell

FOLDS = 5


def lots_of(contents: Sequence[str], salt: str) -> Ints:
    """A random number for each row. Rows that are alike are numbered, so that theirs differ."""
    seen: Counter[str] = Counter()
    lots = []
    for content in contents:
        seen[content] += 1
        drawn = hashlib.blake2b(f"{salt} {seen[content]} {content}".encode(), digest_size=7)
        lots.append(int.from_bytes(drawn.digest()))
    return np.array(lots, np.int64)


def folds_of(labels: Ints, order: Ints, cases: Sequence[Hashable] | None = None) -> Ints:
    """Each label's rows, taken in `order`, are dealt to the folds in turn.

    Rows with equal `cases` share a fold, so that none is judged by a copy of itself.
    """
    first = order
    if cases is not None:
        first_of: dict[Hashable, int] = {}
        first = np.array([first_of.setdefault(cases[row], row) for row in order.tolist()], np.int64)
    leaders = order[first == order]
    folds = np.zeros(len(labels), np.int64)
    folds[leaders] = rank_within_cell(labels[leaders]) % FOLDS
    folds[order] = folds[first]
    return folds
