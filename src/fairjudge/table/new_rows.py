"""Rows from outside a run's own table, spelled as that table would have given them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.connectors.datasets.cleaning import dataset_features
from fairjudge.connectors.sources.source import Source
from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.model.file import Reading
from fairjudge.table.column_type import ColumnType
from fairjudge.table.row_texts import EMPTY, Columns
from fairjudge.table.spelling import category_key, code_key, distinct, reworded

# pandas reads each of these as an empty cell, so a file and its frame must be treated alike.
BLANK_WORDS = [
    *("NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
]

Oddities = dict[str, pl.Series]
"""For each way in which values are unlike the run's, the rows that have it."""


@dataclass(frozen=True)
class NewRows:
    """`source` is a built-in data set's name, or a file's. `columns` are those that are needed."""

    source: str
    reading: Reading
    columns: Sequence[str]
    types: Mapping[str, ColumnType] = field(default_factory=dict)

    def with_types_of(self, table: Columns) -> "NewRows":
        """`table` holds the run's own values."""
        types = {}
        for name, cells in table.items():
            counts = cells.filter(~is_blank(cells)).alias("value").value_counts()
            counts = counts.sort("count", "value", descending=[True, False])
            types[name] = ColumnType.learn(dict(counts.rows()), name in (self._comma_columns or ()))
        return replace(self, types=types)

    def read(self, rows: Source) -> Grid:
        return rows.read(*self._hints)

    def blocks(self, rows: Source) -> Iterator[Grid]:
        return rows.blocks(*self._hints)

    @property
    def _hints(self) -> tuple[Sequence[str], Sequence[str] | None, Sequence[str]]:
        """The wanted columns, those with decimal commas, and those of a file without a header."""
        dataset = DATASETS.get(self.source)
        fixed = dataset.columns if dataset and not dataset.has_header else ()
        return [*self.columns, *(dataset.columns if dataset else ())], self._comma_columns, fixed

    @property
    def _comma_columns(self) -> Sequence[str] | None:
        """None if the run's table showed no decimal mark."""
        if self.reading.decimal == "comma":
            return self.reading.comma_columns or self.columns
        return () if self.reading.decimal else None

    def values(self, grid: Grid, others: Sequence[str] = ()) -> tuple[Columns, Oddities]:
        """Null where a cell is empty. Of `others`, those that the rows happen to have."""
        columns, oddities = self._decoded(grid, others), {}
        for name in filter(self.types.__contains__, columns):
            cells = columns[name]
            read = self.types[name].read(distinct(cells.filter(~is_blank(cells))))
            columns[name] = cells.replace({value: one.text for value, one in read.items()})
            for doubt in dict.fromkeys(one.doubt for one in read.values() if one.doubt):
                odd = [value for value, one in read.items() if one.doubt == doubt]
                oddities[f"{name} {doubt}"] = cells.is_in(odd).fill_null(False)
        return columns, oddities

    def _decoded(self, grid: Grid, others: Sequence[str]) -> Columns:
        has_all = all(plain(column) in grid.columns for column in self.columns)
        if self.source in DATASETS and not has_all:
            rows = dataset_features(self.source, grid)
            return {
                name: pl.Series([row[name] for row in rows], dtype=pl.String)
                for name in (*self.columns, *others)
            }
        present = [name for name in others if plain(name) in grid.columns]
        return {name: self._in_words(grid, name) for name in (*self.columns, *present)}

    def _in_words(self, grid: Grid, column: str) -> pl.Series:
        """After the run's `--decode`, and with its spelling of each group."""
        cells = pl.Series(
            grid.columns[grid.find(column, "which the prompt shows")], dtype=pl.String
        )
        if not (words := self.reading.words.get(column)):
            return cells
        by_code = {code_key(code): word for code, word in words.items()}
        return reworded(cells, lambda v: words.get(category_key(v), by_code.get(code_key(v), v)))


def is_blank(cells: pl.Series) -> pl.Series:
    return cells.is_in([EMPTY, *BLANK_WORDS]).fill_null(True)


def filled(columns: Columns) -> Columns:
    return {name: cells.fill_null(EMPTY) for name, cells in columns.items()}
