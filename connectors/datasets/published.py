"""Read chosen columns of a publisher's CSV file as text, leaving all typing to SQL."""

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from fairjudge.connectors.tables.encoding import UTF_8, find_encoding
from fairjudge.connectors.tables.grid import as_cells, plain
from fairjudge.connectors.tables.text import SEPARATORS, find_separator
from fairjudge.errors import InputError

_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Layout:
    """How a publisher's file is written."""

    encoding: str
    separator: str
    names: list[str]
    """The columns in file order, in lower case."""
    skipped: int
    """Lines before the first row of data."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what a damaged file raises into one message."""
    try:
        yield
    except (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile, csv.Error) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0][:200]
        raise InputError(
            f"Cannot read {path}: {reason}. Replace it with a complete copy of the published file."
        ) from error


def find_layout(path: Path, wanted: Sequence[str], fixed: Sequence[str] = ()) -> Layout:
    """Find the header: the early line that names most of `wanted`. `fixed` stands in for none."""
    with reading(path), _open(path) as file:
        head = file.read(_HEAD_BYTES)
    encoding = find_encoding(str(path), head)
    lines = io.TextIOWrapper(io.BytesIO(head), encoding).readlines()[:20]
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty. Replace it with a complete copy of the published file.")
    separator = find_separator(lines, wanted)
    rows = [[plain(cell) for cell in row] for row in csv.reader(lines, delimiter=separator)]
    encoding = "utf8" if encoding == UTF_8 else encoding  # Arrow reads only that name directly.
    sought = {name.lower() for name in wanted}
    header = max(range(len(rows)), key=lambda number: len(sought & set(rows[number])))
    if not fixed or sought <= set(rows[header]):
        return Layout(encoding, separator, rows[header], header + 1)
    for number, cells in enumerate(rows):
        if len(cells) == len(fixed) and sum(map(bool, cells)) > 1:
            return Layout(encoding, separator, list(fixed), number)
    raise InputError(
        f"{path} has no rows of {len(fixed)} fields. Pass the published file with --data."
    )


def read_columns(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), fixed: Sequence[str] = ()
) -> pa.Table:
    """Trimmed text, null where a cell is empty or an optional column is absent."""
    layout = find_layout(path, required, fixed)
    if absent := [name for name in required if name.lower() not in layout.names]:
        raise InputError(
            f"{path} has no column {', '.join(absent)}. Pass the publisher's file with --data."
        )
    names = [name.lower() for name in (*required, *optional)]
    with reading(path), _open(path) as file:
        table = arrow_csv.read_csv(
            file,
            arrow_csv.ReadOptions(
                column_names=layout.names,
                skip_rows=layout.skipped,
                encoding=layout.encoding,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=_on_ragged
            ),
            arrow_csv.ConvertOptions(
                include_columns=names,
                include_missing_columns=True,
                column_types=dict.fromkeys(names, pa.string()),
            ),
        )
    columns = [as_cells(column.combine_chunks()) for column in table.columns]
    is_filled = reduce(pc.or_, (cells.is_valid() for cells in columns))
    return pa.table(columns, names=[*required, *optional]).filter(is_filled)


def _on_ragged(row: Any) -> str:
    return "error" if row.text.strip(SEPARATORS + " \r\x1a") else "skip"


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with ExitStack() as stack:
        if path.suffix == ".gz":
            yield stack.enter_context(gzip.open(path))
        elif path.suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            members = [name for name in archive.namelist() if name.lower().endswith(".csv")]
            if len(members) != 1:
                raise ValueError(f"it holds {len(members)} CSV files, not one")
            yield stack.enter_context(archive.open(members[0]))
        else:
            yield stack.enter_context(path.open("rb"))
