"""A split's rows, and ways of drawing from their (group, label) cells."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.prompts import Example


@dataclass(frozen=True)
class Rows:
    """In order of row id. Everything else refers to a row by its position here."""

    row_ids: Ints
    texts: list[str]
    labels: Ints
    groups: Ints
    group_names: list[str]
    """Of all splits, sorted. `groups` indexes them."""
    features: Callable[[], Sequence[Mapping[str, str]]]
    """Each row's values by column. A call, because few methods need them."""

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def cells(self) -> Ints:
        cells: Ints = self.labels * len(self.group_names) + self.groups
        return cells

    def positions(self, row_ids: Any) -> Ints:
        return np.searchsorted(self.row_ids, np.asarray(row_ids, np.int64))

    def at(self, rows: Ints) -> "Rows":
        """The rows at these positions, which must be sorted."""
        return Rows(
            self.row_ids[rows],
            self.texts_at(rows),
            self.labels[rows],
            self.groups[rows],
            self.group_names,
            lambda: [self.features()[row] for row in rows],
        )

    def examples(self, rows: Iterable[Any]) -> list[Example]:
        return [Example(self.texts[row], int(self.labels[row])) for row in rows]

    def texts_at(self, rows: Iterable[Any]) -> list[str]:
        return [self.texts[row] for row in rows]


def rank_within_cell(cells: Ints) -> Ints:
    """How many earlier entries have each entry's cell."""
    order = np.argsort(cells, kind="stable")
    found = np.empty(len(cells), np.int64)
    found[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return found


def round_robin(ranked: Ints, cells: Ints) -> Ints:
    """The best of `ranked` from every cell, then the second best from every cell, and so on.

    So any first few are as balanced as they can be. `cells` is indexed by the entries of `ranked`.
    """
    return ranked[np.argsort(rank_within_cell(cells[ranked]), kind="stable")]


def in_proportion(among: Ints, cells: Ints, count: int | None, rng: np.random.Generator) -> Ints:
    """A sorted random sample that has the cells' own mix, but a row of each cell however small."""
    drawn = rng.permutation(among)
    spots = rank_within_cell(cells[drawn]) / np.bincount(cells[drawn])[cells[drawn]]
    return np.sort(drawn[np.argsort(spots, kind="stable")[:count]])
