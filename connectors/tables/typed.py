"""Sources whose cells have types: Parquet, DuckDB, data frames and xlsx."""

import io
import json
import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairjudge.connectors.store.sql import connect
from fairjudge.connectors.tables.grid import (
    HEADER_WITHIN,
    Grid,
    Line,
    as_cells,
    check_size,
    check_width,
    from_lines,
    header_rank,
    plain,
)
from fairjudge.errors import InputError


def read_frame(frame: Any) -> Grid:
    """A pandas or Polars frame, or anything else that Arrow can take as a table."""
    source = "The data frame"
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        columns = [_from_pandas(frame.iloc[:, place]) for place in range(frame.shape[1])]
        return from_arrow(source, pa.table(columns, names=[str(name) for name in frame.columns]))
    try:
        return from_arrow(source, pa.table(frame))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A {type(frame).__name__} is not a table. Give a path, or a pandas or Polars DataFrame."
        ) from error


def _from_pandas(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Values of several types.
        pairs = zip(column, column.isna(), strict=True)
        return pa.array(
            [None if missing else _text(value) for value, missing in pairs], pa.string()
        )


def read_parquet(source: str, content: bytes) -> Grid:
    with pq.ParquetFile(pa.BufferReader(content)) as file:
        check_width(source, len(file.schema_arrow))
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        return _from_batches(source, file.iter_batches(1024, columns=names))


def read_duckdb(path: Path, table: str | None) -> Grid:
    try:
        with connect(path, read_only=True) as connection:
            listed = "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
            tables = {
                name if schema == "main" else f"{schema}.{name}": (schema, name)
                for schema, name in connection.execute(listed).fetchall()
            }
            chosen = tables[_choose(str(path), list(tables), table, "table")]
            quoted = ".".join('"' + part.replace('"', '""') + '"' for part in chosen)
            rows = connection.sql(f"SELECT * FROM {quoted}")
            return _from_batches(str(path), rows.to_arrow_reader(1024))
    except duckdb.Error as error:
        raise InputError(
            f"Cannot read {path}: {str(error).splitlines()[0]} If another program has it open for "
            "writing, close it there."
        ) from error


def _choose(source: str, names: list[str], wanted: str | None, kind: str) -> str:
    matches = [name for name in names if wanted is None or plain(name) == plain(wanted)]
    if len(matches) != 1:
        fault = f"no {kind} {wanted}" if wanted else f"{len(names)} {kind}s that could be meant"
        raise InputError(f"{source} has {fault}. Name one with --table: {', '.join(names)}.")
    return matches[0]


def _from_batches(source: str, batches: Iterator[pa.RecordBatch]) -> Grid:
    kept, size = [], 0
    for batch in batches:
        kept.append(batch)
        size += batch.nbytes
        check_size(source, size)
    if not kept:
        raise InputError(f"{source} has no rows. Give a table with rows.")
    return from_arrow(source, pa.Table.from_batches(kept))


def from_arrow(source: str, table: pa.Table) -> Grid:
    check_width(source, table.num_columns)
    check_size(source, table.nbytes)
    return Grid(source, table.column_names, [_column_text(column) for column in table.columns])


def _column_text(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = pa.chunked_array([pa.array(column.to_pylist())])
    if column.type in (pa.string(), pa.large_string(), pa.string_view()) or pa.types.is_integer(
        column.type
    ):
        return as_cells(column.cast(pa.string()).combine_chunks())
    if pa.types.is_floating(column.type):
        # Through text, so that a 32-bit 0.1 does not become 0.10000000149.
        numbers = pc.cast(column.cast(pa.string()), pa.float64()).to_pylist()
        # pandas holds whole numbers as floats once one is missing.
        whole = all(
            n is None or math.isnan(n) or (n.is_integer() and abs(n) < 1e16) for n in numbers
        )
        return as_cells(
            [None if n is None or math.isnan(n) else str(int(n) if whole else n) for n in numbers]
        )
    return as_cells([None if value is None else _text(value) for value in column.to_pylist()])


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        return value.date().isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def read_xlsx(source: str, content: bytes, sheet: str | None, wanted: Sequence[str]) -> Grid:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(source, sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{source} is a zip archive, not an xlsx workbook. Unpack it first.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        if sheet is None:
            # Cover pages and notes are passed over: only sheets that name the columns compete.
            ranks = {title: _sheet_rank(page, wanted) for title, page in sheets.items()}
            sheets = {t: page for t, page in sheets.items() if ranks[t] == max(ranks.values())}
        page = sheets[_choose(source, list(sheets), sheet, "sheet")]
        return from_lines(source, _sheet_lines(page), wanted, padded=True, fixed=())


def _sheet_rank(page: Any, wanted: Sequence[str]) -> tuple[int, bool]:
    rows = [cells for _, cells in islice(_sheet_lines(page), HEADER_WITHIN) if any(cells)]
    named = header_rank(rows, wanted)[1] if rows else -1
    return named, len(rows) > 1 and page.sheet_state == "visible"


def _sheet_lines(page: Any) -> Iterator[Line]:
    page.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
    for number, row in enumerate(page.iter_rows(), 1):
        cells = [_cell_text(cell.value, cell.number_format or "") for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield number, cells


def _cell_text(value: Any, number_format: str) -> str:
    """A number keeps the zeros and the percent sign that its format adds, but is never rounded."""
    if value is None:
        return ""
    if isinstance(value, bool | date) or not isinstance(value, int | float):
        return _text(value)
    shape = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", number_format)
    digits, decimals, percent = shape.groups("") if shape else ("", "", "")
    # Excel itself keeps 15 significant digits.
    number = float(f"{value * (100 if percent else 1):.15g}")
    if shape and round(number, len(decimals)) == number:
        width = len(digits) + len(decimals) + bool(decimals)
        return f"{number:0{width}.{len(decimals)}f}{percent}"
    return str(value) if isinstance(value, int) and not percent else f"{number:.15g}{percent}"
