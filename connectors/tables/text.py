"""CSV, TSV and JSON Lines, in any common encoding, gzipped or not."""

import codecs
import csv
import gzip
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fairjudge.connectors.tables.grid import (
    HEADER_WITHIN,
    Grid,
    Line,
    as_cells,
    cell_too_long,
    check_size,
    check_width,
    from_lines,
    header_rank,
    plain,
)
from fairjudge.errors import InputError

_SEPARATORS = ",;\t|"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path.read_bytes()
    with gzip.open(path) as packed:
        # Measured first, so that a small archive of a huge file is refused without filling memory.
        size = 0
        while block := packed.read(2**24):
            size += len(block)
            check_size(str(path), size)
        packed.rewind()
        return packed.read()


def _lines(source: str, content: bytes) -> io.TextIOWrapper:
    head = content[:4096]
    encodings = [name for mark, name in _MARKS.items() if content.startswith(mark)][:1]
    if not encodings and head.count(0) > len(head) / 4:
        encodings = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            if "\0" not in content.decode(encoding):
                return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
        except UnicodeDecodeError:
            continue
    raise InputError(
        f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8, as xlsx "
        "or as Parquet."
    )


def read_delimited(
    source: str, content: bytes, wanted: Sequence[str], fixed: Sequence[str]
) -> tuple[Grid, str]:
    """Also returns the separator."""
    lines = _lines(source, content)
    head = list(islice(lines, 4 * HEADER_WITHIN))
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):
        separator, head[0] = declared[1], "\n"
    else:
        separator = max(_SEPARATORS, key=lambda mark: _fit(head, mark, wanted))
    rows = _rows(source, chain(head, lines), separator)
    return from_lines(source, rows, wanted, padded=False, fixed=fixed), separator


def _fit(head: list[str], separator: str, wanted: Sequence[str]) -> tuple[int, float, int]:
    """A separator is right if it reveals the wanted names, else if it gives rows of one width."""
    try:
        rows = [row for row in csv.reader(head, delimiter=separator) if row]
    except csv.Error:
        rows = [line.split(separator) for line in head]
    if not rows:
        return 0, 0, 0
    place, named = header_rank(rows[:HEADER_WITHIN], wanted)
    width = len(rows[place])
    alike = Counter(map(len, rows))[width] / len(rows)
    return named, alike if width > 1 else 0, width


def _rows(source: str, lines: Iterator[str], separator: str) -> Iterator[Line]:
    ended = False

    def watched() -> Iterator[str]:
        nonlocal ended
        yield from (line for line in lines if line != "\x1a")
        ended = True

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            # Only an open quotation makes the reader run out of lines before it gives a row.
            if ended:
                raise InputError(
                    f"{source}, line {start}: a quotation mark is never closed. Close it, or "
                    "double it if it is part of the text."
                )
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise cell_too_long(f"{source}, line {start}") from error


def read_json_lines(source: str, content: bytes) -> Grid:
    """Numbers keep their spelling: 1.50 stays 1.50."""
    columns: dict[str, list[str | None]] = {}
    names: dict[str, str] = {}
    count = 0
    for number, line in enumerate(_lines(source, content), 1):
        if not line.strip("\ufeff \t\r\n\x1a"):
            continue
        try:
            record = json.loads(line.lstrip("\ufeff"), parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{source}, line {number}: this is not a JSON object. JSON Lines has one whole "
                "object on each line."
            )
        for name, value in record.items():
            key = plain(name)
            if key not in columns:
                columns[key], names[key] = [], name
                check_width(source, len(columns))
            if len(columns[key]) > count:
                raise InputError(f"{source}, line {number}: two keys are named {key}. Rename one.")
            columns[key] += [None] * (count - len(columns[key])) + [_json_text(value)]
        count += 1
    if not columns:
        raise InputError(f"{source} is empty. Give a table with rows.")
    cells = [as_cells(values + [None] * (count - len(values))) for values in columns.values()]
    return Grid(source, list(names.values()), cells)


def _json_text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
