"""The jury and the candidate pool: Algorithm 2, and lines 2-10 of Algorithm 1."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.streams import Stream


def diverse_select(
    embeddings: Floats,
    count: int,
    rng: np.random.Generator,
    *,
    among: Ints | None = None,
    on_pick: Callable[[int], None] | None = None,
) -> Ints:
    """Pick `count` rows, each the least similar to those picked before it (Eq. 11).

    The first is drawn at random from `among` (default: every row) and ties go to the earliest row.
    Each row's highest cosine similarity so far is kept in place of the paper's n × n matrix.
    """
    pool = np.arange(len(embeddings)) if among is None else among
    if not 0 < count <= len(pool):
        raise ValueError(f"cannot pick {count} of {len(pool)} rows")
    lengths = np.sqrt(np.einsum("ij,ij->i", embeddings, embeddings))
    lengths[lengths == 0] = 1
    highest = np.full(len(embeddings), np.inf, embeddings.dtype)
    highest[pool] = -np.inf
    picked = np.empty(count, np.int64)
    for turn in range(count):
        row = pool[rng.integers(len(pool))] if turn == 0 else np.argmin(highest)
        picked[turn] = row
        np.maximum(highest, embeddings @ (embeddings[row] / lengths[row]) / lengths, out=highest)
        highest[row] = np.inf
        if on_pick:
            on_pick(1)
    return picked


def choose_jurors(
    embeddings: Floats,
    *,
    groups: Ints,
    labels: Ints,
    per_cell: int,
    seed: int,
    seated: Sequence[int] | None = None,
    sampling: str = "diverse",
) -> Ints:
    """Positions of `per_cell` diverse rows from each (group, label) cell, cell by cell (Eq. 13).

    `seated` names the groups that take part; by default all do. The other kinds of `sampling` are
    those of section 5.8. A `random` jury is as large, and ignores the cells but for one row of each.
    """
    jury = []
    for group in seated or np.unique(groups):
        for label in np.unique(labels):
            cell = np.flatnonzero((groups == group) & (labels == label))
            rng = np.random.default_rng([seed, Stream.JURY, group, label])
            if sampling == "diverse":
                jury.append(cell[diverse_select(embeddings[cell], per_cell, rng)])
            else:
                jury.append(
                    rng.choice(cell, 1 if sampling == "random" else per_cell, replace=False)
                )
    rows = np.concatenate(jury)
    if sampling == "random":
        others = np.setdiff1d(np.flatnonzero(np.isin(groups, groups[rows])), rows)
        rest = np.random.default_rng([seed, Stream.JURY]).choice(
            others, len(rows) * (per_cell - 1), False
        )
        return np.concatenate([rows, rest])
    return rows


def choose_candidates(
    embeddings: Floats,
    *,
    jury: Ints,
    count: int,
    seed: int,
    on_pick: Callable[[int], None] | None = None,
) -> Ints:
    """Positions of `count` diverse rows outside the jury, in pruning order (Eq. 14)."""
    others = np.setdiff1d(np.arange(len(embeddings)), jury)
    rng = np.random.default_rng([seed, Stream.CANDIDATES])
    return diverse_select(embeddings, count, rng, among=others, on_pick=on_pick)


def candidate_count(candidates: int | str, available: int) -> int:
    """A count as it is; a share such as "3%" of the `available` rows, rounded up."""
    if isinstance(candidates, int):
        return candidates
    return math.ceil(Fraction(candidates.removesuffix("%")) * available / 100)
