"""Read the Census Bureau's files as text, and name the damage in any publisher's file."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv

from fairjudge.connectors.tables.grid import as_cells
from fairjudge.errors import InputError

CENSUS_INCOMES = ("PINCP", "PINCP_GT_50000")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what a damaged file raises into one message."""
    try:
        yield
    except (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0][:200]
        raise InputError(
            f"Cannot read {path}: {reason}. Replace it with a complete copy of the published file."
        ) from error


def census_header(path: Path) -> list[str]:
    with reading(path), _unpacked(path) as file:
        line = file.read(2**16).decode("utf-8-sig", "replace").partition("\n")[0]
    return [name.strip('" \r').upper() for name in line.split(",")]


def read_census(path: Path, required: Sequence[str], optional: Sequence[str]) -> pa.Table:
    """Read a Census person file, which is too large for the reader of users' tables."""
    header = census_header(path)
    absent = [name for name in required if name not in header]
    if absent or set(header).isdisjoint(CENSUS_INCOMES):
        raise InputError(
            f"{path} has no column {', '.join(absent) or 'PINCP'}. Pass the 2018 1-Year PUMS person "
            "files or the prepared table with --data. Files from 2019 on have other codes."
        )
    names = [*required, *optional]
    with reading(path), _unpacked(path) as file:
        table = arrow_csv.read_csv(
            file,
            arrow_csv.ReadOptions(column_names=header, skip_rows=1, use_threads=False),
            convert_options=arrow_csv.ConvertOptions(
                include_columns=names,
                include_missing_columns=True,
                column_types=dict.fromkeys(names, pa.string()),
            ),
        )
    return pa.table([as_cells(column.combine_chunks()) for column in table.columns], names=names)


def _unpacked(path: Path) -> Any:
    """Open a plain or gzipped file, or the one CSV file in a zip archive."""
    if path.suffix != ".zip":
        return pa.input_stream(path)
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.lower().endswith(".csv")]
        if len(members) != 1:
            raise ValueError(f"it holds {len(members)} CSV files, not one")
        return archive.open(members[0])
