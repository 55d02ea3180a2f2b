"""From new rows to what a saved classifier reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Bools, Ints
from fairjudge.core.prompts import RowFormat
from fairjudge.model.features import Values
from fairjudge.model.file import SavedClassifier
from fairjudge.table.coded import Coded, rows_of
from fairjudge.table.column import BLANK_WORDS, EMPTY, FAULTS, Column
from fairjudge.table.new_rows import NewRows
from fairjudge.table.row_texts import Columns, row_texts

_TOTALS = r"(?i)^((grand|sub)[ -]?)?(totals?|sum|average):?$"


@dataclass(frozen=True)
class Queries:
    coded: dict[str, Coded]
    """The needed columns, with the run's word in each empty cell."""
    row_format: RowFormat
    is_empty: Bools
    """Whether all of a row's needed columns are."""
    oddities: dict[str, Bools]
    """For each way in which values are unlike the run's, the rows that have it."""
    is_unanswerable: Bools
    """Whether a row is empty, cannot be read, or lies far outside all that the run saw."""

    def __len__(self) -> int:
        return len(self.is_empty)

    @cached_property
    def columns(self) -> Columns:
        return {name: cells.to_series() for name, cells in self.coded.items()}

    @cached_property
    def texts(self) -> list[str]:
        return row_texts(self.columns, self.row_format).to_list()

    def values(self, rows: Ints) -> Values:
        return rows_of({name: cells.at(rows) for name, cells in self.coded.items()})


def new_rows_of(saved: SavedClassifier) -> NewRows:
    """Return the reader of the columns that it needs, and of groups, which it only checks."""
    needed = saved.needed_columns
    read_as = {
        name: column for name, column in saved.columns.items() if name in needed or column.groups
    }
    return NewRows(saved.source, saved.reading, needed, read_as)


def queries_for(saved: SavedClassifier, grid: Grid) -> Queries:
    """Spell these rows as the run's were, and note how they are unlike those."""
    values, flags = new_rows_of(saved).coded(grid, list(saved.columns))
    columns = [saved.columns.get(name) or _as_written(name) for name in saved.needed_columns]
    filled = {}
    empty = []
    for column in columns:
        cells = values[column.name]
        words = column.empty_words
        if words.isdisjoint(cells.values):
            empty.append(np.zeros(len(grid), bool))
        else:
            empty.append(cells.rows_where([value in words for value in cells.values]))
            cells = cells.with_values([column.own_blank if v in words else v for v in cells.values])
        filled[column.name] = cells
    all_empty = np.all(empty, axis=0)
    faults = [all_empty, *(rows for text, rows in flags.items() if text.endswith(FAULTS))]
    for column, is_empty in zip(columns, empty, strict=True):
        is_odd = is_empty & ~all_empty
        if not column.blanks and is_odd.any():
            flags[f"{column.name} is empty, which it never was in the run"] = is_odd
            if column.kind in ("number", "date"):
                faults.append(is_odd)
    if flags and (is_totals := _says_total(grid, np.any(list(flags.values()), axis=0))).any():
        flags["the row holds totals"] = is_totals
        faults.append(is_totals)
    return Queries(filled, saved.row_format, all_empty, flags, np.any(faults, axis=0))


def _says_total(grid: Grid, is_odd: Bools) -> Bools:
    """Mark the odd rows with such a cell. That alone proves nothing, as a loss can be total too."""
    rows = np.flatnonzero(is_odd)
    cells = pl.Series(pa.chunked_array([column.take(rows) for column in grid.cells]))
    marks = cells.str.contains(_TOTALS).fill_null(False).to_numpy()
    says_total = np.zeros(len(grid), bool)
    says_total[rows] = marks.reshape(len(grid.cells), len(rows)).any(axis=0)
    return says_total


def _as_written(name: str) -> Column:
    return Column(name=name, kind="text", blanks=[EMPTY, *BLANK_WORDS])
