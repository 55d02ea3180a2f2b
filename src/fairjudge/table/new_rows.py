"""Rows from outside a run's own table, spelled as that table would have given them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.connectors.sources.source import Source
from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.core.arrays import Bools
from fairjudge.table.coded import Coded
from fairjudge.table.column import BLANK_WORDS, EMPTY, Column, Read
from fairjudge.table.personal import masks_of
from fairjudge.table.row_texts import Columns
from fairjudge.table.spelling import Reading, category_key, code_key

Oddities = dict[str, Bools]
"""For each way in which values are unlike the run's, the rows that have it."""

_BLANKS = {"", EMPTY, *BLANK_WORDS}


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
        columns, oddities = self.coded(grid, others)
        series = {name: cells.to_series().replace("", None) for name, cells in columns.items()}
        return series, oddities

    def coded(self, grid: Grid, others: Sequence[str] = ()) -> tuple[dict[str, Coded], Oddities]:
        """Do the same, with the empty text where a cell is empty."""
        columns = self._decoded(grid, others)
        oddities = {}
        for name in filter(self.read_as.__contains__, columns):
            cells = columns[name]
            changes = _changes(self.read_as[name], cells.values)
            if not changes:
                continue
            read = [changes.get(value, (value, None)) for value in cells.values]
            columns[name] = cells.with_values([text for text, _ in read])
            doubts = [doubt for _, doubt in read]
            for doubt in filter(None, dict.fromkeys(doubts)):
                oddities[f"{name} {doubt}"] = cells.rows_where([own == doubt for own in doubts])
        return columns, oddities

    def _decoded(self, grid: Grid, others: Sequence[str]) -> dict[str, Coded]:
        if self.source in DATASETS and not all(plain(c) in grid.columns for c in self.columns):
            from fairjudge.connectors.datasets.cleaning import dataset_features  # It loads DuckDB.

            rows = dataset_features(self.source, grid)
            return {name: Coded.of(row[name] for row in rows) for name in (*self.columns, *others)}
        present = [name for name in others if plain(name) in grid.columns]
        names = dict.fromkeys([*self.columns, *present])
        return {name: self._in_words(grid, name) for name in names}

    def _in_words(self, grid: Grid, column: str) -> Coded:
        """Apply the run's `--decode`, and its spelling of each group."""
        place = grid.places[grid.find(column, "which the classifier reads")]
        cells = Coded.from_arrow(grid.encoded[place])
        if not (words := self.reading.words.get(column)):
            return cells
        by_code = {code_key(code): word for code, word in words.items()}
        return cells.with_values(
            [v and words.get(category_key(v), by_code.get(code_key(v), v)) for v in cells.values]
        )


def _changes(column: Column, values: list[str]) -> dict[str, Read]:
    """Mask and respell these values. Return those that change, or that raise a doubt."""
    unusual = set(column.unusual(values)) - _BLANKS
    if not unusual:
        return {}
    masks = masks_of(unusual.difference(column.spellings)) if column.is_masked else {}
    read = column.read(list({masks.get(value, value) for value in unusual}))
    changes = {value: read[masks.get(value, value)] for value in unusual}
    return {value: change for value, change in changes.items() if change != (value, None)}


def filled(columns: Columns) -> Columns:
    return {name: cells.fill_null(EMPTY) for name, cells in columns.items()}
