"""From new rows to what a saved classifier reads."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Bools, Ints
from fairjudge.model.features import Values
from fairjudge.model.file import SavedClassifier
from fairjudge.table.column import BLANK_WORDS, EMPTY, FAULTS, Column
from fairjudge.table.new_rows import NewRows
from fairjudge.table.row_texts import Columns, row_texts

_TOTALS = r"(?i)^((grand|sub)[ -]?)?(totals?|sum|average):?$"


@dataclass(frozen=True)
class Queries:
    texts: list[str]
    columns: Columns
    is_empty: Bools
    """Whether all of a row's needed columns are."""
    oddities: dict[str, Bools]
    """For each way in which values are unlike the run's, the rows that have it."""
    is_unanswerable: Bools
    """Whether a row is empty, cannot be read, or lies far outside all that the run saw."""

    def values(self, rows: Ints) -> Values:
        cells = [column.gather(rows).to_list() for column in self.columns.values()]
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*cells, strict=True)]


def new_rows_of(saved: SavedClassifier) -> NewRows:
    """Return the reader of the columns that it needs, and of groups, which it only checks."""
    needed = saved.needed_columns
    read_as = {
        name: column for name, column in saved.columns.items() if name in needed or column.groups
    }
    return NewRows(saved.source, saved.reading, needed, read_as)


def queries_for(saved: SavedClassifier, grid: Grid) -> Queries:
    """Spell these rows as the run's were, and note how they are unlike those."""
    values, oddities = new_rows_of(saved).values(grid, list(saved.columns))
    columns = [saved.columns.get(name) or _as_written(name) for name in saved.needed_columns]
    filled = {column.name: column.with_own_blanks(values[column.name]) for column in columns}
    empty = [column.is_empty(values[column.name]).to_numpy() for column in columns]
    all_empty = np.all(empty, axis=0)
    flags = {text: rows.to_numpy() for text, rows in oddities.items()}
    faults = [all_empty, *(rows for text, rows in flags.items() if text.endswith(FAULTS))]
    for column, is_empty in zip(columns, empty, strict=True):
        is_odd = is_empty & ~all_empty
        if not column.blanks and is_odd.any():
            flags[f"{column.name} is empty, which it never was in the run"] = is_odd
            if column.kind in ("number", "date"):
                faults.append(is_odd)
    if flags and (is_totals := _says_total(grid) & np.any(list(flags.values()), axis=0)).any():
        flags["the row holds totals"] = is_totals
        faults.append(is_totals)
    texts = row_texts(filled, saved.row_format).to_list()
    return Queries(texts, filled, all_empty, flags, np.any(faults, axis=0))


def _says_total(grid: Grid) -> Bools:
    """Mark the rows with such a cell. That alone proves nothing, as a loss can be total too."""
    columns = (pl.Series(cells, dtype=pl.String) for cells in grid.cells)
    marks = [cells.str.contains(_TOTALS).fill_null(False) for cells in columns]
    return np.asarray(np.any(marks, axis=0))


def _as_written(name: str) -> Column:
    return Column(name=name, kind="text", blanks=[EMPTY, *BLANK_WORDS])
