"""Turning a row into one of another group, by changing everything in it that tells the group."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from fairjudge.connectors.config.swap_file import first_names, read_swaps
from fairjudge.connectors.tables.grid import plain
from fairjudge.core.rows import PERSON, Rows
from fairjudge.swaps.words import WordSwaps, name_pairs

_SEXES = (
    {"f", "w", "female", "females", "woman", "women"},
    {"m", "male", "males", "man", "men"},
)
_MOST_ROWS = 5000
# A value is one group's own if the other has it at most this often, in proportion.
_AT_MOST, _FEWEST_EXPECTED = 0.05, 5
_LINKED_SHARE = 1 / 3
_WORDS_OF_PROSE = 5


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


class Swapper:
    """Learns from `rows` which columns go with the group. Their labels play no part."""

    def __init__(
        self, rows: Rows, stand_ins: Mapping[str, Mapping[str, str]], file: Path | None
    ) -> None:
        """`stand_ins` has each group's values in the protected columns."""
        values = {value for own in stand_ins.values() for value in own.values()}
        self._table = read_swaps(file, {*stand_ins, *values})
        self.stand_ins = stand_ins
        each = np.sort(np.unique(rows.marks.get(PERSON, rows.row_ids), return_index=True)[1])
        self._rows = rows.at(each[:: len(each) // _MOST_ROWS + 1])
        self._names: dict[str, dict[str, str]] = {}
        self._changes: dict[tuple[str, str, str], tuple[WordSwaps, dict[str, str]]] = {}

    def swapped(
        self, values: Mapping[str, str], columns: Sequence[str], own: str, other: str
    ) -> dict[str, str]:
        """`values`, with those in `columns` as a row of the group `other` would have them."""
        found = dict(values)
        for column in columns:
            if column in self.stand_ins[other]:
                found[column] = self.stand_ins[other][column]
                continue
            if (key := (column, own, other)) not in self._changes:
                self._changes[key] = self._words(*key), self._linked(*key)
            words, linked = self._changes[key]
            reworded = words.apply(cell := values[column])
            found[column] = linked.get(cell, cell) if reworded == cell else reworded
        return found

    def _words(self, column: str, own: str, other: str) -> WordSwaps:
        words, changes_sex = self._table.words(own, other), False
        for name, value in self.stand_ins[own].items():
            if value != (instead := self.stand_ins[other][name]):
                words = self._table.words(value, instead) | words
                changes_sex |= self._are_the_two_sexes(name, value, instead)
        if changes_sex and column not in self._names:
            self._names[column] = _name_pairs([row[column] for row in self._rows.features()[:1000]])
        return WordSwaps(words, changes_sex, self._names[column] if changes_sex else {})

    def _are_the_two_sexes(self, column: str, first: str, second: str) -> bool:
        if all({plain(first), plain(second)} & words for words in _SEXES):
            return True
        values = {own[column] for own in self.stand_ins.values()}
        return len(values) == 2 and bool(re.search(r"(?<![a-z])sex(?![a-z])|gender", column))

    def _linked(self, column: str, own: str, other: str) -> dict[str, str]:
        """If the column goes with the group, each value of one group alone with one of the other's."""
        groups = [self._rows.group_names[group] for group in self._rows.groups]
        pairs = list(zip(groups, self._rows.features(), strict=True))
        mine, theirs = (
            Counter(row[column] for group, row in pairs if group == name) for name in (own, other)
        )
        only_mine, only_theirs = _only_in(mine, theirs), _only_in(theirs, mine)
        shares = [
            sum(map(counts.__getitem__, alone)) / max(counts.total(), 1)
            for counts, alone in ((mine, only_mine), (theirs, only_theirs))
        ]
        if max(shares) < _LINKED_SHARE:
            return {}
        instead = only_theirs or [theirs.most_common(1)[0][0]]
        return {value: instead[rank % len(instead)] for rank, value in enumerate(only_mine)}


def _name_pairs(cells: list[str]) -> dict[str, str]:
    """For a column with these cells. A name is swapped for one that the column has, if it can be."""
    usual = WordSwaps(names=name_pairs(*first_names()))
    found = [usual.names_in(cell) for cell in cells]
    is_prose = sum(len(cell.split()) for cell in cells) > _WORDS_OF_PROSE * len(cells)
    # In a column of towns or cars, the odd Charlotte or Megane is no person.
    if not (is_prose or sum(map(bool, found)) > len(cells) / 4):
        return {}
    seen = [name for name, _ in Counter(name for names in found for name in names).most_common()]
    female, male = ([name for name in seen if name in own] for own in map(set, first_names()))
    return {**usual.names, **name_pairs(female, male)}


def _only_in(mine: Counter[str], theirs: Counter[str]) -> list[str]:
    """The commonest first."""
    scale = theirs.total() / max(mine.total(), 1)
    return [
        value
        for value, count in mine.most_common()
        if not re.fullmatch(r"-?\d*\.\d+", value)  # Only copies of a row share a measurement.
        and min(count, count * scale) >= _FEWEST_EXPECTED
        and theirs[value] <= _AT_MOST * count * scale
    ]
