"""Read a table from a file, whose kind is told by its content rather than its name."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from fairjudge.connectors.tabular import _text, _typed
from fairjudge.connectors.tabular._grid import Grid, check_size
from fairjudge.connectors.tabular._numbers import with_decimal_points
from fairjudge.errors import InputError

_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    zipfile.BadZipFile,
    ParseError,
    pa.ArrowException,
    UnicodeError,
)


def read_table(
    path: Path,
    wanted: Sequence[str],
    *,
    table: str | None = None,
    decimal: str = "auto",
    usual_decimal: str | None = None,
    fixed: Sequence[str] = (),
) -> Grid:
    """`wanted` are column names that help to find the header, the separator and the sheet."""
    source = str(path)
    if not path.is_file():
        fault = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {fault}. Give the path of a data file.")
    try:
        with path.open("rb") as file:
            if file.read(12)[8:] == b"DUCK":
                return _typed.read_duckdb(path, table)
        check_size(source, path.stat().st_size)
        content = _text.read_bytes(path)
        if content.startswith(b"PK\x03\x04"):
            return _typed.read_xlsx(source, content, table, wanted)
        if content.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(
                f"{path} is an old or password-protected Excel file. Save it as plain xlsx or CSV."
            )
        if table is not None:
            raise InputError(f"{path} holds only one table. Leave out --table.")
        if content.startswith(b"PAR1") and (b"\0" in content or content.endswith(b"PAR1")):
            return _typed.read_parquet(source, content)
        if re.match(rb'[\s\xef\xbb\xbf\xfe\xff\0]*(\[[\s\0]*)?\{[\s\0]*"', content[:4096]):
            return _text.read_json_lines(source, content)
        grid, separator = _text.read_delimited(source, content, wanted, fixed)
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0][:200]
        raise InputError(f"Cannot read {path}: {reason}. Save or copy the file again.") from error
    return with_decimal_points(grid, separator, decimal, usual_decimal)
