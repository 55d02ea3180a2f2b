"""Turning a row into one of another group, by changing everything in it that tells the group."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from fairjudge.connectors.config.swap_file import first_names, read_swaps
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import PERSON, Rows
from fairjudge.swaps.identities import IdentitySwaps
from fairjudge.swaps.words import WordSwaps, name_pairs
from fairjudge.table.column import Column, learn_from_rows
from fairjudge.table.counterparts import counterparts, has_first_names
from fairjudge.table.sensitive import is_sex

_MOST_ROWS = 5000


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


def names_of_groups(stand_ins: Mapping[str, Mapping[str, str]]) -> set[str]:
    """Give all the names by which a `--swap` file may call a group."""
    return {*stand_ins, *(value for cells in stand_ins.values() for value in cells.values())}


def first_of_each_person(rows: Rows, places: Ints) -> Ints:
    people = rows.marks.get(PERSON, np.arange(len(rows)))[places]
    return places[np.sort(np.unique(people, return_index=True)[1])]


class Swapper:
    """Learns from `rows` which columns go with the group. Their labels play no part."""

    def __init__(
        self, rows: Rows, stand_ins: Mapping[str, Mapping[str, str]], file: Path | None
    ) -> None:
        """`stand_ins` has each group's values in the protected columns."""
        self._table = read_swaps(file, names_of_groups(stand_ins))
        self.stand_ins = stand_ins
        places = first_of_each_person(rows, np.arange(len(rows)))
        self._rows = rows.at(places[:: len(places) // _MOST_ROWS + 1])
        self._columns: dict[str, Column] = {}
        self._names: dict[str, dict[str, str]] = {}
        self._identities: dict[str, IdentitySwaps] = {}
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
            if column not in self._columns:
                self._columns |= learn_from_rows(self._rows.features(), [column])
            if key not in self._changes:
                self._changes[key] = self._words(*key), self._linked(*key)
            words, linked = self._changes[key]
            cell = values[column]
            reworded = words.apply(cell)
            if reworded == cell and self._columns[column].kind == "text":
                reworded = self._identity_swaps(column).apply(cell, own, other)
            twin[column] = linked.get(cell, cell) if reworded == cell else reworded
        return twin

    def _identity_swaps(self, column: str) -> IdentitySwaps:
        if column not in self._identities:
            texts = [row[column] for row in self._rows.features()]
            groups = [self._rows.group_names[code] for code in self._rows.groups]
            protected = " ".join(self.stand_ins[min(self.stand_ins)])
            self._identities[column] = IdentitySwaps(texts, groups, protected)
        return self._identities[column]

    def _words(self, column: str, own: str, other: str) -> WordSwaps:
        words = self._table.words(own, other)
        for name, value in self.stand_ins[own].items():
            instead = self.stand_ins[other][name]
            if value != instead:
                words = self._table.words(value, instead) | words
        if not self._are_the_two_sexes(own, other):
            return WordSwaps(words)
        if column not in self._names:
            cells = [row[column] for row in self._rows.features()[:1000]]
            has_names = has_first_names(self._columns[column], cells)
            self._names[column] = _name_pairs(cells) if has_names else {}
        return WordSwaps(words, True, self._names[column])

    def _are_the_two_sexes(self, own: str, other: str) -> bool:
        for name, value in self.stand_ins[own].items():
            pair = {value, self.stand_ins[other][name]}
            values = {cells[name] for cells in self.stand_ins.values()}
            # Among more than two values, the column's name does not say which two are meant.
            if len(pair) == 2 and is_sex(name if len(values) == 2 else "", pair):
                return True
        return False

    def _linked(self, column: str, own: str, other: str) -> dict[str, str]:
        """Pair each value that states one group with its commonest counterpart in the other."""
        cells = []
        groups = []
        for code, row in zip(self._rows.groups, self._rows.features(), strict=True):
            if self._rows.group_names[code] in (own, other):
                cells.append(row[column])
                groups.append(self._rows.group_names[code])
        theirs = Counter(cell for cell, group in zip(cells, groups, strict=True) if group == other)
        of_sex = self._are_the_two_sexes(own, other)
        linked: dict[str, str] = {}
        for values in counterparts(cells, groups, self._columns[column], of_sex=of_sex):
            linked |= dict.fromkeys(values, max(values, key=theirs.__getitem__))
        return linked


def _name_pairs(cells: list[str]) -> dict[str, str]:
    """For a column with these cells. A name is swapped for one that the column has, if it can be."""
    built_in = WordSwaps(names=name_pairs(*first_names()))
    counts = Counter(name for cell in cells for name in built_in.names_in(cell))
    seen = [name for name, _ in counts.most_common()]
    female, male = (
        [name for name in seen if name in of_a_sex] for of_a_sex in map(set, first_names())
    )
    return {**built_in.names, **name_pairs(female, male)}
