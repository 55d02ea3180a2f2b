"""Sources whose cells have types (data frames, Parquet and DuckDB), and the text of each type."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairjudge.connectors.tables.blocks import within_limits
from fairjudge.connectors.tables.grid import (
    MAX_CELL_CHARACTERS,
    Grid,
    as_cells,
    check_size,
    check_width,
    plain,
)
from fairjudge.errors import InputError

_BATCH_ROWS = 1024
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def read_frame(frame: Any) -> Grid:
    """Read a pandas or Polars frame, a row as a dictionary, a list of those, or an Arrow table."""
    source = "The data frame"
    if records := _records(frame):
        source = "The input"
        table = _from_records(records)
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        table = _from_pandas(frame)
    else:
        try:
            table = pa.table(frame)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A {type(frame).__name__} is not a table. Give a path, or a pandas or Polars "
                "DataFrame."
            ) from error
    check_width(source, table.num_columns)
    return grid_of(source, list(within_limits(source, [table])))


def _records(rows: Any) -> list[Mapping[Any, Any]]:
    """Return no records for any other shape, such as a dictionary of whole columns."""
    if hasattr(rows, "iloc") and not hasattr(rows, "columns"):  # One row of a pandas frame.
        rows = rows.to_dict()
    if isinstance(rows, Mapping):
        is_column = (isinstance(value, list) or np.ndim(value) > 0 for value in rows.values())
        return [] if rows and all(is_column) else [rows]
    is_list = isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows)
    return list(rows) if is_list else []


def _from_records(records: list[Mapping[Any, Any]]) -> pa.Table:
    names = list(dict.fromkeys(name for row in records for name in row))
    columns = []
    for name in names:
        cells = [row.get(name) for row in records]
        # MLflow's server wraps single values in arrays.
        columns.append(_from_cells([c.tolist() if isinstance(c, np.ndarray) else c for c in cells]))
    return pa.table(columns, names=list(map(str, names)))


def _from_pandas(frame: Any) -> pa.Table:
    """An index that has a name is a column too."""
    taken = {plain(str(name)) for name in frame.columns}
    levels = [n for n in frame.index.names if n is not None and plain(str(n)) not in taken]
    columns = [frame.index.get_level_values(name).to_series() for name in levels]
    columns += [column for _, column in frame.items()]
    names = [str(name) for name in (*levels, *frame.columns)]
    return pa.table([_from_series(column) for column in columns], names=names)


def _from_series(column: Any) -> pa.Array:
    kind = getattr(column.dtype, "categories", column).dtype
    return _spelled(column) if str(kind).startswith(("period", "interval")) else _from_cells(column)


def _from_cells(cells: Any) -> pa.Array:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Values of several types.
        return _spelled(cells)


def _spelled(cells: Any) -> pa.Array:
    texts = [None if pd.isna(value) is True else value_text(value) for value in cells]
    return pa.array(texts, pa.string())


def parquet_batches(source: str, content: IO[bytes]) -> Iterator[pa.Table]:
    file = pq.ParquetFile(content)
    schema = file.schema_arrow
    check_width(source, len(schema))
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    if re.search(rb'"(period|interval)\[', (schema.metadata or {}).get(b"pandas", b"")):
        check_size(source, cells=file.metadata.num_rows * len(schema))
        yield _from_pandas(pd.read_parquet(content))  # Nothing else can print these.
    else:
        yield from map(pa.table, file.iter_batches(_BATCH_ROWS, columns=names))


def is_duckdb(start: bytes) -> bool:
    """Tell whether a file that begins with these bytes is a DuckDB database."""
    return start[8:12] == b"DUCK"


def duckdb_batches(
    source: str, path: Path, table: str | None, query: str | None = None
) -> Iterator[pa.Table]:
    import duckdb

    from fairjudge.connectors.store.sql import connect

    try:
        with connect(path, read_only=True) as connection:
            rows = connection.sql(query or _whole_table(connection, source, table))
            check_width(source, len(rows.columns))
            # DuckDB makes thousands of rows at once, so a few go ahead to show any huge cells.
            grid_of(source, [pa.table(rows.limit(8).to_arrow_reader().read_all())])
            yield from map(pa.table, rows.to_arrow_reader(_BATCH_ROWS))
    except (duckdb.Error, OSError) as error:  # Arrow passes DuckDB's errors on as OSError.
        if "Out of Memory" in str(error):
            raise InputError(
                f"{source} gives more than fits in memory. The limit for a cell is "
                f"{MAX_CELL_CHARACTERS:,} characters. Select shorter cells, or fewer rows."
            ) from error
        raise InputError(
            f"Cannot read {source}: {str(error).splitlines()[0]} If another program has it open for "
            "writing, close it there."
        ) from error


def _whole_table(connection: Any, source: str, wanted: str | None) -> str:
    listed = "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
    tables = {
        name if schema == "main" else f"{schema}.{name}": (schema, name)
        for schema, name in connection.execute(listed).fetchall()
    }
    chosen = tables[choose_table(source, list(tables), wanted, "table")]
    return "SELECT * FROM " + ".".join('"' + part.replace('"', '""') + '"' for part in chosen)


def choose_table(source: str, names: list[str], wanted: str | None, kind: str) -> str:
    matches = [name for name in names if wanted is None or plain(name) == plain(wanted)]
    if len(matches) != 1:
        fault = f"no {kind} {wanted}" if wanted else f"{len(names)} {kind}s that could be meant"
        raise InputError(f"{source} has {fault}. Name one with --table: {', '.join(names)}.")
    return matches[0]


def grid_of(source: str, batches: Sequence[pa.Table]) -> Grid:
    """Join batches that have the same columns, and spell each value as text."""
    names = batches[0].column_names
    cells = [_joined([batch[place] for batch in batches]) for place in range(len(names))]
    return Grid(source, names, cells)


def _joined(parts: list[pa.ChunkedArray]) -> pa.Array:
    """Parts may differ in type, as when one file has nothing but nulls in a column."""
    if len(parts) == 1:
        return column_text(parts[0])
    kinds = {part.type for part in parts if part.null_count < len(part)}
    if len(kinds) != 1:
        return pa.concat_arrays([column_text(part) for part in parts])
    [kind] = kinds
    chunks = [
        chunk if chunk.type == kind else pa.nulls(len(chunk), kind)
        for part in parts
        for chunk in part.chunks
    ]
    return column_text(pa.chunked_array(chunks))


def column_text(chunks: pa.ChunkedArray) -> pa.Array:
    """Spell a column's values. Floats lose their `.0` only if all of them are whole."""
    if pa.types.is_dictionary(chunks.type):
        chunks = pa.chunked_array([pa.array(chunks.to_pylist())])
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if pa.types.is_integer(column.type):
        return column.cast(pa.string())
    if column.type in _TEXT_TYPES:
        return as_cells(column)
    if pa.types.is_floating(column.type):
        # Through text, so that a 32-bit 0.1 does not become 0.10000000149.
        coded = column.cast(pa.string()).dictionary_encode()
        numbers = list(map(float, coded.dictionary.to_pylist()))
        # pandas holds whole numbers as floats once one is missing.
        whole = all(math.isnan(n) or (n.is_integer() and abs(n) < 2**53) for n in numbers)
        texts = [None if math.isnan(n) else str(int(n) if whole else n) for n in numbers]
        return pa.array(texts, pa.string()).take(coded.indices)
    return as_cells([None if value is None else value_text(value) for value in column.to_pylist()])


def value_text(value: Any) -> str:
    """Spell one value as a file would hold it. A list or a dictionary becomes JSON."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        return value.date().isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
