"""Rows from outside a run's own table, spelled as that table would have given them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.connectors.datasets.cleaning import dataset_features
from fairjudge.connectors.sources.source import Source
from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.table.column import EMPTY, Column, is_blank
from fairjudge.table.personal import masked
from fairjudge.table.row_texts import Columns
from fairjudge.table.spelling import Reading, category_key, code_key, distinct, reworded

Oddities = dict[str, pl.Series]
"""For each way in which values are unlike the run's, the rows that have it."""


@dataclass(frozen=True)
class NewRows:
    """`source` is a built-in data set's name, or a file's. `columns` are those that are needed."""

    source: str
    reading: Reading
    columns: Sequence[str]
    read_as: Mapping[str, Column] = field(default_factory=dict)
    """A column that is not among these stays as it is written."""

    def read(self, rows: Source) -> Grid:
        return rows.read(**self._hints)

    def blocks(self, rows: Source) -> Iterator[Grid]:
        return rows.blocks(**self._hints)

    @property
    def _hints(self) -> dict[str, Any]:
        dataset = DATASETS.get(self.source)
        fixed = dataset.columns if dataset and not dataset.has_header else ()
        commas = self.reading.with_decimal_commas(self.columns) if self.reading.decimal else None
        wanted = [*self.columns, *(dataset.columns if dataset else ())]
        return {"wanted": wanted, "comma_columns": commas, "fixed": fixed}

    def values(self, grid: Grid, others: Sequence[str] = ()) -> tuple[Columns, Oddities]:
        """Return the needed columns, and those of `others` that the rows have. Null where empty."""
        columns = self._decoded(grid, others)
        oddities = {}
        for name in filter(self.read_as.__contains__, columns):
            cells = masked(columns[name]) if self.read_as[name].is_masked else columns[name]
            read = self.read_as[name].read(distinct(cells.filter(~is_blank(cells))))
            columns[name] = cells.replace({value: text for value, (text, _) in read.items()})
            doubts = {value: doubt for value, (_, doubt) in read.items() if doubt}
            for doubt in dict.fromkeys(doubts.values()):
                odd = [value for value in doubts if doubts[value] == doubt]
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
        """Apply the run's `--decode`, and its spelling of each group."""
        cells = pl.Series(
            grid.columns[grid.find(column, "which the classifier reads")], dtype=pl.String
        )
        if not (words := self.reading.words.get(column)):
            return cells
        by_code = {code_key(code): word for code, word in words.items()}
        return reworded(cells, lambda v: words.get(category_key(v), by_code.get(code_key(v), v)))


def filled(columns: Columns) -> Columns:
    return {name: cells.fill_null(EMPTY) for name, cells in columns.items()}
