"""Turning a row into one of another group, by changing everything in it that tells the group."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from fairjudge.connectors.config.swap_file import first_names, read_swaps
from fairjudge.connectors.tables.grid import plain
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import PERSON, Rows
from fairjudge.swaps.words import WordSwaps, name_pairs
from fairjudge.table.column import learn_columns

_SEXES = (
    {"f", "w", "female", "females", "woman", "women"},
    {"m", "male", "males", "man", "men"},
)
_MOST_ROWS = 5000
# A value is one group's own if the other has it at most this often, in proportion.
_AT_MOST = 0.05
_FEWEST_EXPECTED = 5
_LINKED_SHARE = 1 / 3


def stand_ins_of(
    groups: pl.Series, protected: Mapping[str, pl.Series]
) -> dict[str, dict[str, str]]:
    """Give each group's commonest values in the protected columns."""
    values = {str(place): column for place, column in enumerate(protected.values())}
    commonest = (
        pl.DataFrame({"group": groups, **values})
        .group_by("group", *values)
        .len()
        .sort("group", -pl.col("len").cast(pl.Int64), *values)
        .unique("group", keep="first", maintain_order=True)
        .drop("len")
    )
    return {group: dict(zip(protected, cells, strict=True)) for group, *cells in commonest.rows()}


def first_of_each_person(rows: Rows, places: Ints) -> Ints:
    people = rows.marks.get(PERSON, np.arange(len(rows)))[places]
    return places[np.sort(np.unique(people, return_index=True)[1])]


class Swapper:
    """Learns from `rows` which columns go with the group. Their labels play no part."""

    def __init__(
        self, rows: Rows, stand_ins: Mapping[str, Mapping[str, str]], file: Path | None
    ) -> None:
        """`stand_ins` has each group's values in the protected columns."""
        values = {value for cells in stand_ins.values() for value in cells.values()}
        self._table = read_swaps(file, {*stand_ins, *values})
        self.stand_ins = stand_ins
        places = first_of_each_person(rows, np.arange(len(rows)))
        self._rows = rows.at(places[:: len(places) // _MOST_ROWS + 1])
        self._names: dict[str, dict[str, str]] = {}
        self._changes: dict[tuple[str, str, str], tuple[WordSwaps, dict[str, str]]] = {}

    def swapped(
        self, values: Mapping[str, str], columns: Sequence[str], own: str, other: str
    ) -> dict[str, str]:
        """Change the `values` in `columns` to what a row of the group `other` would have."""
        twin = dict(values)
        for column in columns:
            if column in self.stand_ins[other]:
                twin[column] = self.stand_ins[other][column]
                continue
            key = (column, own, other)
            if key not in self._changes:
                self._changes[key] = self._words(*key), self._linked(*key)
            words, linked = self._changes[key]
            cell = values[column]
            reworded = words.apply(cell)
            twin[column] = linked.get(cell, cell) if reworded == cell else reworded
        return twin

    def _words(self, column: str, own: str, other: str) -> WordSwaps:
        words = self._table.words(own, other)
        changes_sex = False
        for name, value in self.stand_ins[own].items():
            instead = self.stand_ins[other][name]
            if value != instead:
                words = self._table.words(value, instead) | words
                changes_sex |= self._are_the_two_sexes(name, value, instead)
        if changes_sex and column not in self._names:
            self._names[column] = _name_pairs([row[column] for row in self._rows.features()[:1000]])
        return WordSwaps(words, changes_sex, self._names[column] if changes_sex else {})

    def _are_the_two_sexes(self, column: str, first: str, second: str) -> bool:
        if all({plain(first), plain(second)} & words for words in _SEXES):
            return True
        values = {cells[column] for cells in self.stand_ins.values()}
        return len(values) == 2 and bool(re.search(r"(?<![a-z])sex(?![a-z])|gender", column))

    def _linked(self, column: str, own: str, other: str) -> dict[str, str]:
        """If the column goes with the group, pair each value of one group with one of the other."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for group, row in zip(self._rows.groups, self._rows.features(), strict=True):
            counts[self._rows.group_names[group]][row[column]] += 1
        only_mine, my_share = _only_in(counts[own], counts[other])
        only_theirs, their_share = _only_in(counts[other], counts[own])
        if max(my_share, their_share) < _LINKED_SHARE:
            return {}
        instead = only_theirs or [counts[other].most_common(1)[0][0]]
        return {value: instead[rank % len(instead)] for rank, value in enumerate(only_mine)}


def _name_pairs(cells: list[str]) -> dict[str, str]:
    """For a column with these cells. A name is swapped for one that the column has, if it can be."""
    built_in = WordSwaps(names=name_pairs(*first_names()))
    names_by_cell = [built_in.names_in(cell) for cell in cells]
    is_prose = learn_columns({"text": pl.Series(cells, dtype=pl.String)})["text"].is_prose
    # In a column of towns or cars, the odd Charlotte or Megane is no person.
    if not (is_prose or sum(map(bool, names_by_cell)) > len(cells) / 4):
        return {}
    seen = [
        name for name, _ in Counter(name for names in names_by_cell for name in names).most_common()
    ]
    female, male = (
        [name for name in seen if name in of_a_sex] for of_a_sex in map(set, first_names())
    )
    return {**built_in.names, **name_pairs(female, male)}


def _only_in(mine: Counter[str], theirs: Counter[str]) -> tuple[list[str], float]:
    """List the values that only `mine` has, the commonest first, and give their share of it."""
    scale = theirs.total() / max(mine.total(), 1)
    values = [
        value
        for value, count in mine.most_common()
        if not re.fullmatch(r"-?\d*\.\d+", value)  # Only copies of a row share a measurement.
        and min(count, count * scale) >= _FEWEST_EXPECTED
        and theirs[value] <= _AT_MOST * count * scale
    ]
    return values, sum(mine[value] for value in values) / max(mine.total(), 1)
