"""Tables as CSV, safe to open in a spreadsheet."""

import csv
import io
import re
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.tables.grid import Grid, plain

NOTE_COLUMN = "answer_note"
_ROWS_AT_A_TIME = 8192
"""Few enough that their memory is used again, which is quicker than getting more."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_predictions(
    file: IO[str], grid: Grid, predictions: pa.Table, *, with_header: bool = True
) -> None:
    """Write the predictions, then the columns that were read, and last the notes."""
    taken = set(map(plain, predictions.column_names))
    names = [
        f"{name.strip()}_input" if plain(name) in taken else name.strip() for name in grid.names
    ]
    first = predictions.drop_columns(NOTE_COLUMN)
    notes = predictions[NOTE_COLUMN]
    if with_header:
        csv.writer(file).writerow(map(_inert, [*first.column_names, *names, NOTE_COLUMN]))
    columns = [
        *(_inert_column(cells, cells) for cells in first.columns),
        *map(_inert_column, grid.cells, (cells.dictionary for cells in grid.encoded)),
        _inert_column(notes, notes),
    ]
    table = pa.table({str(place): cells for place, cells in enumerate(columns)})
    for rows in table.to_batches(_ROWS_AT_A_TIME):
        file.write(pl.DataFrame(rows).write_csv(include_header=False, line_terminator="\r\n"))


def write_rows(file: IO[str], grid: Grid, rows: list[int]) -> None:
    """Write those rows of a user's table, under its own names."""
    columns = [cells.take(rows).to_pylist() for cells in grid.cells]
    writer = csv.writer(file)
    writer.writerow(_inert(name.strip()) for name in grid.names)
    writer.writerows(map(_inert, row) for row in zip(*columns, strict=True))


def write_table(path: Path, table: pa.Table) -> None:
    """Write CSV that begins with the mark by which a spreadsheet knows UTF-8."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(table.column_names)
        for row in table.to_pylist():
            cells = (int(c) if isinstance(c, float) and c.is_integer() else c for c in row.values())
            writer.writerow(map(_inert, cells))


def records_as_csv(records: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in records for name in row)))
    writer.writeheader()
    writer.writerows({name: _inert(cell) for name, cell in row.items()} for row in records)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text such as =1+1. An apostrophe before it keeps it text."""
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula and not _NUMBER.fullmatch(cell) else cell


def _inert_column(cells: pa.Array, values: pa.Array) -> pa.Array:
    """Do the same for a whole column, in which only these `values` occur."""
    if cells.type != pa.string():
        return cells
    starts = pc.utf8_slice_codeunits(values, 0, 1)
    suspects = values.filter(pc.is_in(starts, pa.array(_FORMULA_STARTS))).unique().to_pylist()
    formulas = [value for value in suspects if _inert(value) != value]
    if not formulas:
        return cells
    with_apostrophe = pc.binary_join_element_wise("'", cells, "")
    return pc.if_else(pc.is_in(cells, pa.array(formulas)), with_apostrophe, cells)
