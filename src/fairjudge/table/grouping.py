"""A user's columns with their codes in words, and the groups that the protected ones make."""

import json
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError
from fairjudge.settings.data import TableSettings
from fairjudge.table.row_texts import Columns
from fairjudge.table.spelling import (
    category_key,
    commonest_spellings,
    distinct,
    in_words,
    reworded,
)

MAX_GROUPS = 100
_UNKNOWN = re.compile(
    r"[-?.]+|unk|n a|missing|blank|no (answer|response|data)|(unknown|refused?|declined?)( .*)?"
    r"|(.* )?(not|n['’]t) ((wish |want )?to )?(say|answer|disclose|state|specify|(self.)?identify).*"
    r"|((information )?not |un)(known|stated|specified|disclosed|reported|recorded|provided|given"
    r"|available|answered|identified|declared|collected)( .*)?"
)
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


@dataclass(frozen=True)
class Spelled:
    """A user's columns, decoded and with one spelling for each group."""

    columns: Columns
    protected: list[str]
    groups: pl.Series
    words: dict[str, dict[str, str]]
    warnings: list[str]

    def positive(self, column: str, settings: TableSettings) -> str | None:
        """`--positive`, after any `--decode` of this column."""
        given = settings.positive
        return given and self.words.get(column, {}).get(category_key(given), given)


def spell_table(grid: Grid, settings: TableSettings, answers: str) -> Spelled:
    """Decode a table and find its groups. `answers` is the column of the labels or predictions."""
    protected = list(dict.fromkeys(grid.find(name, "--group") for name in settings.group))
    split = settings.split_column and grid.find(settings.split_column, "--split-column")
    if answers in protected or split in (answers, *protected):
        raise InputError("--label, --group and --split-column must name different columns.")
    bins = {grid.find(name, "--bins"): edges for name, edges in settings.bins.items()}
    if stray := bins.keys() - set(protected):
        raise InputError(
            f"--bins names {min(stray)}, which is not a --group column. Add it as one."
        )
    columns = {name: pl.Series(cells) for name, cells in grid.columns.items()}
    _clear_lone_cells(columns, [answers, split or answers, *bins])
    _refuse_second_header(grid, {name: columns[name] for name in (answers, *protected) if name})
    words, warnings = _decode(grid, columns, settings.decode)
    for column in protected:
        if column not in bins:
            spelling = commonest_spellings(present(columns[column], settings))
            columns[column] = in_words(columns[column], spelling)
            words[column] = spelling | {
                code: spelling.get(category_key(text), text)
                for code, text in words.get(column, {}).items()
            }
    groups = groups_of(grid, {column: columns[column] for column in protected}, settings)
    return Spelled(columns, protected, groups, words, warnings)


def _clear_lone_cells(columns: Columns, among: Sequence[str]) -> None:
    """A remark in the first column of an otherwise empty row must not become a label or a split."""
    first, *others = columns
    if first in among and len(others) > 1:
        is_alone = np.logical_and.reduce([columns[name].is_null().to_numpy() for name in others])
        columns[first] = columns[first].set(pl.Series(is_alone), None)


def _refuse_second_header(grid: Grid, columns: Columns) -> None:
    """Survey tools put the questions under the names. No other row has such a label and group."""
    if len(grid) < 20 or any(cells.n_unique() > MAX_GROUPS for cells in columns.values()):
        return
    if all(cells[0] and (cells == cells[0]).sum() == 1 for cells in columns.values()):
        values = " and ".join(f'{name} is "{cells[0]}"' for name, cells in columns.items())
        raise InputError(
            f"{grid.source}, data row 1, looks like a second header: {values}, as in no other row. "
            "Remove it, or move it down if it is a real row."
        )


def groups_of(grid: Grid, protected: Columns, settings: TableSettings) -> pl.Series:
    """Name each row's group from its protected columns. It is null if one of them is missing."""
    groups = joined_names(list(category_columns(grid, protected, settings).values()))
    if (count := len(distinct(groups))) > MAX_GROUPS:
        raise InputError(
            f"--group {', '.join(protected)} gives {count:,} groups, and the limit is {MAX_GROUPS}. "
            f"For a number, give ranges, as in --bins {next(iter(protected))}=30,50."
        )
    return groups


def category_columns(grid: Grid, protected: Columns, settings: TableSettings) -> Columns:
    """For each protected column, give each row's value or range, or null where it is unknown."""
    bins = {grid.find(name, "--bins"): edges for name, edges in settings.bins.items()}
    parts = []
    for column, cells in protected.items():
        values = present(cells, settings)
        if settings.missing:
            values = reworded(values, lambda value: None if _is_unknown(value) else value)
        parts.append(_binned(grid, column, values, bins[column]) if column in bins else values)
    return {f"category_{place}": cells for place, cells in enumerate(parts)}


def _is_unknown(value: str) -> bool:
    """Whether it says, as "Prefer not to say" does, only that the group is not known."""
    return bool(_UNKNOWN.fullmatch(re.sub(r"[\s_()/]+", " ", category_key(value)).strip()))


def present(cells: pl.Series, settings: TableSettings) -> pl.Series:
    """Return the cells with a null in place of each marker of `--missing`."""
    markers = set(map(category_key, settings.missing))
    suspects = cells
    if not re.search(r"\d", "".join(markers)):  # This spares a look at each of a million ids.
        suspects = cells.filter(~cells.str.contains(r"\d"))
    marked = [value for value in distinct(suspects) if category_key(value) in markers]
    return cells.clone().set(cells.is_in(marked).fill_null(False), None) if marked else cells


def _decode(
    grid: Grid, columns: Columns, codes_by_name: Mapping[str, Mapping[str, str]]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Apply `--decode` to `columns`. Returns each column's words, and warnings of unknown codes."""
    words = {}
    warnings = []
    for name, codes in codes_by_name.items():
        column = grid.find(name, "--decode")
        words[column] = {category_key(code): text for code, text in codes.items()}
        known = {*words[column], *map(category_key, codes.values())}
        if unknown := sorted(set(map(category_key, distinct(columns[column]))) - known):
            warnings.append(
                f"--decode has no words for {listed(unknown)} in {column}; they are kept."
            )
        columns[column] = in_words(columns[column], words[column])
    return words, warnings


def listed(values: Sequence[str]) -> str:
    return ", ".join(values[:12]) + (", …" if len(values) > 12 else "")


def _binned(grid: Grid, column: str, values: pl.Series, edges: Sequence[float]) -> pl.Series:
    names = [f"under {edges[0]:g}", *(f"{a:g} to under {b:g}" for a, b in pairwise(edges))]
    names.append(f"{edges[-1]:g} or over")

    def range_of(value: str) -> str:
        if not re.fullmatch(_NUMBER, value):
            raise InputError(
                f"{place_of(grid, column, values, value)}, but --bins needs a number. Correct it, or "
                "add it to --missing."
            )
        return names[bisect_right(edges, float(value))]

    return reworded(values, range_of)


def place_of(grid: Grid, column: str, values: pl.Series, value: str) -> str:
    return f'{grid.source}, data row {(values == value).arg_true()[0] + 1}: {column} is "{value}"'


def joined_names(parts: list[pl.Series]) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    quoted = [pl.lit(reworded(part, _quoted_if_ambiguous)) for part in parts]
    return pl.select(pl.concat_str(quoted, separator=" & ")).to_series()


def _quoted_if_ambiguous(value: str) -> str:
    """Quote a value, so that different combinations never get the same name."""
    return json.dumps(value, ensure_ascii=False) if "&" in value or '"' in value else value
