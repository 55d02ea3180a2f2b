"""A split's rows, and ways of drawing from their (group, label) cells."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.prompts import Example, RowFormat

PERSON = "person"
"""The mark with a number for whom a row is about. Rows lack it if that is not known."""
PLACE = "place"
"""The mark with a row's position in its whole table."""

_FEWEST_SEARCH_ROWS = 200
_MOST_SEARCH_ROWS = 10_000


@dataclass(frozen=True)
class Rows:
    """Labelled rows come in order of row id. All other code refers to a row by its position here."""

    row_ids: Ints
    texts: list[str]
    labels: Ints
    groups: Ints
    group_names: list[str]
    """Of all splits, sorted. `groups` indexes them."""
    features: Callable[[], Sequence[Mapping[str, str]]]
    """Each row's values by column. A call, because few methods need them."""
    marks: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What else is known of each row, such as `PERSON`, or its fold."""

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def cells(self) -> Ints:
        return cells_of(self.groups, self.labels, len(self.group_names))

    def positions(self, row_ids: Any) -> Ints:
        return np.searchsorted(self.row_ids, np.asarray(row_ids, np.int64))

    def at(self, rows: Ints) -> "Rows":
        """The rows at these positions. `positions` works on the result only if they are sorted."""
        return Rows(
            self.row_ids[rows],
            self.texts_at(rows),
            self.labels[rows],
            self.groups[rows],
            self.group_names,
            cache(lambda: [self.features()[row] for row in rows]),
            {name: values[rows] for name, values in self.marks.items()},
        )

    def written_as(self, row_format: RowFormat) -> Self:
        return replace(self, texts=[row_format.text(values) for values in self.features()])

    def examples(self, rows: Iterable[Any]) -> list[Example]:
        return [Example(self.texts[row], int(self.labels[row])) for row in rows]

    def texts_at(self, rows: Iterable[Any]) -> list[str]:
        return [self.texts[row] for row in rows]


def cells_of(groups: Ints, labels: Ints, group_count: int) -> Ints:
    cells: Ints = labels.astype(np.int64) * group_count + groups
    return cells


def rank_within_cell(cells: Ints) -> Ints:
    """How many earlier entries have each entry's cell."""
    order = np.argsort(cells, kind="stable")
    ranks = np.empty(len(cells), np.int64)
    ranks[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return ranks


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


def search_rows(cells: Ints) -> Ints:
    """The training rows that may choose columns, offsets and judge-plus's prompt.

    The others are kept back to confirm a limit. No seed moves a row from one part to the other.
    """
    count = min(max(len(cells) // 2, _FEWEST_SEARCH_ROWS), _MOST_SEARCH_ROWS)
    return in_proportion(np.arange(len(cells)), cells, count, np.random.default_rng(0))
