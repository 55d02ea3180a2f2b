"""Reading a table from its files, whose kind is told by their content rather than their name.

Every kind of file gives batches of rows. These are joined into one `Grid`, or into a `Grid` for
each block if the table may be larger than memory.
"""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from fairjudge.addresses import short_name
from fairjudge.connectors.tables import text, typed
from fairjudge.connectors.tables.blocks import in_blocks, within_limits
from fairjudge.connectors.tables.encoding import UTF_8, find_encoding
from fairjudge.connectors.tables.grid import Grid, NoRowsError, check_size
from fairjudge.connectors.tables.layout import batches_from_lines
from fairjudge.connectors.tables.numbers import with_decimal_points
from fairjudge.connectors.tables.parts import in_order_of, with_partitions
from fairjudge.connectors.tables.workbook import workbook_batches
from fairjudge.errors import InputError

_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, ParseError, pa.ArrowException)


@dataclass(frozen=True)
class Format:
    """What is known of a table before it is read."""

    wanted: Sequence[str] = ()
    """Column names that help to find the header, the separator and the sheet."""
    table: str | None = None
    """The name of a sheet or of a DuckDB table."""
    encoding: str | None = None
    decimal: str = "auto"
    comma_columns: Collection[str] | None = None
    """For new rows of an earlier table, the columns that had decimal commas there."""
    fixed: Sequence[str] = ()
    """The columns of a file that has no header."""


def read_table(path: Path, wanted: Sequence[str], **options: Any) -> Grid:
    """Read one whole file. The `options` are the other fields of `Format`."""
    return TableReader(str(path), {path.name: path}, Format(wanted, **options)).whole()


class TableReader:
    """Reads `files`, which are named by their path within the `source`, as one table."""

    def __init__(self, source: str, files: Mapping[str, Path], form: Format) -> None:
        self._source = source
        self._files = files
        self._form = form
        self._header: list[str] = []
        self._first_file = ""
        self._notices: list[str] = []
        self._separator: str | None = None

    def whole(self) -> Grid:
        """Read all rows, which must keep within the limits."""
        batches = chain.from_iterable(self._parts(is_limited=True))
        return self._grid(list(within_limits(self._source, batches)), self._form.comma_columns)

    def blocks(self) -> Iterator[Grid]:
        """Read any number of rows, a block at a time. Only the last block has all the notices."""
        comma_columns = self._form.comma_columns
        for batches in self._parts(is_limited=False):
            self._separator = None  # No block spans two files, so each file has its own.
            for block in in_blocks(batches):
                grid = self._grid(block, comma_columns)
                if grid.comma_columns:  # What one block shows also holds for the next.
                    comma_columns = {*(comma_columns or ()), *grid.comma_columns}
                yield grid

    def _grid(self, batches: list[pa.Table], comma_columns: Collection[str] | None) -> Grid:
        grid = typed.grid_of(self._source, batches)
        grid.notices = list(dict.fromkeys(self._notices))
        grid.separator = self._separator
        return with_decimal_points(grid, self._form.decimal, comma_columns)

    def _parts(self, is_limited: bool) -> Iterator[Iterator[pa.Table]]:
        for name in self._files:
            yield self._batches(name, is_limited)
        if not self._header:
            raise NoRowsError(f"{self._source} has no rows. Give a table with rows.")

    def _batches(self, name: str, is_limited: bool) -> Iterator[pa.Table]:
        """Yield one file's rows under the first file's header. One of several may be empty."""
        has_parts = len(self._files) > 1
        title = f"{self._source}/{name}" if has_parts else self._source
        try:
            for batch in self._file_batches(title, self._files[name], is_limited):
                batch = with_partitions(batch, name)
                if not self._header:
                    self._header = batch.column_names
                    self._first_file = name
                yield in_order_of(self._header, batch, title, self._first_file)
        except NoRowsError:
            if not has_parts:
                raise

    def _file_batches(self, title: str, file: Path, is_limited: bool) -> Iterator[pa.Table]:
        form = self._form
        with _opened(title, file, form.encoding) as content:
            start = content.read(2**16)
            content.seek(0)
            if typed.is_duckdb(start):
                yield from typed.duckdb_batches(title, file, form.table)
            elif start.startswith(b"PK\x03\x04"):
                yield from workbook_batches(title, content, form.table, form.wanted, self._notices)
            elif start.startswith(b"\xd0\xcf\x11\xe0"):
                raise InputError(
                    f"{title} is an old or password-protected Excel file. Save it as plain xlsx or "
                    "CSV."
                )
            elif form.table is not None:
                raise InputError(f"{title} holds only one table. Leave out --table.")
            elif start.startswith(b"PAR1") and b"\0" in start:
                yield from typed.parquet_batches(title, content)
            else:
                yield from self._text_batches(title, content, is_limited)

    def _text_batches(self, title: str, content: IO[bytes], is_limited: bool) -> Iterator[pa.Table]:
        form = self._form
        if is_limited:
            _measure(title, content)
        codec = form.encoding or find_encoding(title, _telling_sample(content))
        if not form.encoding and codec != UTF_8:
            self._notices.append(
                f"{short_name(title)} is not in UTF-8, and was read as {codec.replace('_', '-')}. "
                "If its letters look wrong, name its encoding with --encoding."
            )
        content.seek(0)
        with io.TextIOWrapper(content, codec, newline="") as file:
            if text.is_json(file):
                _measure(title, content)
                yield text.read_json(title, file.read())
                return
            separator, lines = text.read_delimited(title, file, form.wanted)
            self._separator = self._separator or separator
            yield from batches_from_lines(
                title, lines, form.wanted, self._notices, padded=False, fixed=form.fixed
            )


@contextmanager
def _opened(source: str, file: Path, encoding: str | None) -> Iterator[IO[bytes]]:
    """Open a file, gzipped or not, and turn whatever its damage raises into one message."""
    if not file.is_file():
        fault = "is a folder" if file.is_dir() else "does not exist"
        raise InputError(f"{source} {fault}. Give the path of a data file.")
    try:
        with file.open("rb") as content:
            is_packed = content.peek(2).startswith(b"\x1f\x8b")
            yield cast(IO[bytes], gzip.GzipFile(fileobj=content)) if is_packed else content
    except UnicodeError as error:
        raise InputError(
            f"{source} is not text in {encoding or 'one encoding'}. Check --encoding."
        ) from error
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0][:200]
        raise InputError(f"Cannot read {source}: {reason}. Save or copy the file again.") from error


def _measure(source: str, content: IO[bytes]) -> None:
    """Refuse text beyond the limits by its bytes, which is far quicker than parsing it."""
    size = 0
    cells = 0
    while block := content.read(2**24):
        size += len(block)
        cells += max(block.count(mark.encode()) for mark in text.SEPARATORS) + block.count(b"\n")
        check_size(source, size, cells)
    content.seek(0)


def _telling_sample(content: IO[bytes]) -> bytes:
    """Find the first lines that are not plain ASCII, which reads alike in every encoding."""
    while sample := content.read(2**20):
        if not sample.isascii() or b"\0" in sample:
            # In UTF-16 the byte of a line's end may lie in the middle of a character.
            return sample if b"\n\0" in sample else sample + content.readline(2**20)
        if not re.search(rb"[\r\n]", sample):  # One line of this length may never end.
            break
    return b""
