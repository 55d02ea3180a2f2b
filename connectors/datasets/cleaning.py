"""From raw files to the rows of a run, with the SQL in `sql/`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from fairjudge.connectors.datasets.built_in import BUNDLED, DATASETS, read_published
from fairjudge.connectors.store.sql import Connection, connect, statement
from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError


def clean_dataset(connection: Connection, name: str, files: Sequence[Path]) -> None:
    """Make `cleaned` and `screened` from a built-in data set's files."""
    dataset = DATASETS[name]
    parts = []
    for index, file in enumerate(files):
        part = read_published(name, file)
        part = part.append_column("part", pa.array(np.full(len(part), index)))
        parts.append(part.append_column("line", pa.array(np.arange(1, len(part) + 1))))
    with _refusing_bad_values():
        _clean(connection, name, pa.concat_tables(parts), [*map(str, files)])
        connection.execute(statement("screen"), {"ignore_case": False})
    if dataset.sample_size:
        connection.execute(statement("downsample"), {"size": dataset.sample_size})


def clean_table(connection: Connection, cleaned: pa.Table) -> None:
    """Make `cleaned` and `screened` from a user's table."""
    connection.register("cleaned", cleaned)
    connection.execute(statement("screen"), {"ignore_case": True})


def dataset_features(name: str, grid: Grid) -> list[dict[str, str]]:
    """The prompt's fields for rows in a built-in data set's raw format. No row is dropped."""
    dataset = DATASETS[name]
    unused = (dataset.label_column, "fnlwgt", *dataset.optional_columns)
    raw = {
        column: grid.columns[grid.find(column, f"one of the raw columns of {name}")]
        for column in dataset.columns
        if column not in unused
    }
    raw |= {column: pa.nulls(len(grid), pa.string()) for column in unused}
    raw |= {"part": np.zeros(len(grid), int), "line": np.arange(1, len(grid) + 1)}
    with connect() as connection, _refusing_bad_values():
        _clean(connection, name, pa.table(raw), [grid.source])
        rows = connection.execute("SELECT features FROM cleaned ORDER BY row_id").fetchall()
    return [{field: value or "missing" for field, value in row.items()} for (row,) in rows]


def _clean(connection: Connection, name: str, raw: pa.Table, files: list[str]) -> None:
    connection.register("parts", raw.append_column("row_id", pa.array(np.arange(len(raw)))))
    connection.register("files", pa.table({"part": range(len(files)), "file": files}))
    connection.register("codes", arrow_csv.read_csv(BUNDLED / "acs_codes_2018.csv"))
    for step in ("raw", "macros", f"clean_{name}"):
        connection.execute(statement(step))


@contextmanager
def _refusing_bad_values() -> Iterator[None]:
    try:
        yield
    except duckdb.InvalidInputException as error:
        reason = str(error).removeprefix("Invalid Input Error: ")
        raise InputError(f"{reason}. Correct it, or use the file as published.") from error


def split_rows(
    connection: Connection,
    *,
    test_share: float,
    validation_share: float = 0.1,
    caps: Mapping[str, int | None],
    stable: bool = False,
    kept: Mapping[int, str] = {},
) -> tuple[pa.Table, list[dict[str, Any]]]:
    """Split the rows of `screened`. Return those kept, and a count of the others by reason."""
    shares = {"test": test_share, "validation": validation_share}
    connection.execute(statement("split_stable" if stable else "split"), shares)
    if kept:
        connection.register("kept", pa.table({"row_id": list(kept), "split": list(kept.values())}))
        connection.execute(statement("keep_splits"))
    for split, size in caps.items():
        if size is not None:
            reason = f"beyond --max-{split}-rows"
            connection.execute(statement("cap"), {"split": split, "size": size, "reason": reason})
    rows = connection.sql(statement("rows")).to_arrow_table()
    return rows, connection.sql(statement("dropped")).to_arrow_table().to_pylist()
