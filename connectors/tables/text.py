"""CSV, TSV and JSON Lines."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.tables.grid import (
    MAX_LINE_CHARACTERS,
    cell_too_long,
    check_size,
    check_width,
    plain,
)
from fairjudge.connectors.tables.layout import HEADER_WITHIN, Line, Stretch, header_rank
from fairjudge.errors import InputError

SEPARATORS = ",;\t|"
_STRETCH_CHARACTERS = 2**20
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
# Line ends, the brackets and commas of an array, comments, and Markdown's fences.
_BETWEEN_OBJECTS = re.compile(r"(?:[\s\ufeff\x1a,\[\]]|(?:```|//|#)[^\r\n]*+)*+")


def read_delimited(
    source: str, file: IO[str], wanted: Sequence[str]
) -> tuple[str, Iterator[Line | Stretch]]:
    """Return the separator of a file, and the cells of each of its lines."""
    head = list(islice(_checked_lines(source, [file], 1), 4 * HEADER_WITHIN))
    if any(line.lower().startswith("@relation ") for line in head):
        raise InputError(f"{source} is in Weka's ARFF format. Save it as CSV.")
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):
        separator = declared[1]
        head[0] = "\n"
    else:
        separator = max(SEPARATORS, key=lambda mark: _fit(head, mark, wanted))
    return separator, _stretches(source, "".join(head), file, separator)


def _stretches(source: str, head: str, file: IO[str], separator: str) -> Iterator[Line | Stretch]:
    """Yield many lines at a time while each is a row of its own, and from then on single rows."""
    text = head
    start = 1
    while text and _has_one_row_a_line(text, separator):
        yield Stretch(text, separator, _rows(source, text, [], start, separator))
        start += text.count("\n")
        text = file.read(_STRETCH_CHARACTERS) + file.readline(MAX_LINE_CHARACTERS)
    yield from _rows(source, text, [file], start, separator)


def _has_one_row_a_line(text: str, separator: str) -> bool:
    """Whether every parser reads these lines alike: no odd character, and only simple quoting."""
    if separator not in SEPARATORS or len(text) >= MAX_LINE_CHARACTERS:
        return False
    if any(mark in text for mark in "\0\x1a\ufeff"):
        return False
    if "\r" in text and text.count("\r") != text.count("\r\n"):
        return False
    cell = rf'("([^"\n]|"")*"| *([^" \r\n{separator}][^\r\n{separator}]*)?)'
    lines = rf"^({cell}([{separator}]|\r?\n))*{cell}$"
    return '"' not in text or bool(pc.match_substring_regex(pa.scalar(text), lines).as_py())


def _checked_lines(source: str, files: Iterable[IO[str]], start: int) -> Iterator[str]:
    lines = (iter(partial(file.readline, MAX_LINE_CHARACTERS), "") for file in files)
    for number, line in enumerate(chain.from_iterable(lines), start):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"{source}, line {number}: it has {MAX_LINE_CHARACTERS:,} characters or more, which "
                "is the limit. Give a table with one row on each line."
            )
        if "\0" in line:
            raise InputError(
                f"{source}, line {number}: it holds a NUL character, which no text has. Remove it, "
                "or save or copy the file again."
            )
        yield line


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


def _rows(
    source: str, text: str, rest: list[IO[str]], first: int, separator: str
) -> Iterator[Line]:
    """Parse `text`, which begins at line `first`, and then the `rest` of the file."""
    lines = _checked_lines(source, [io.StringIO(text, newline=""), *rest], first)
    written: list[str] = []
    ended = False

    def watched() -> Iterator[str]:
        nonlocal ended
        for line in lines:
            if line != "\x1a":
                written.append(line)
                yield line
        ended = True

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True)
    mark = re.escape(separator)
    cell = rf' *+(?:"(?:[^"]++|"")*+"[^\S{mark}]*+|(?!")[^{mark}]*+)'
    well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*+")
    start = first
    try:
        for cells in reader:
            # Only an open quotation makes the reader run out of lines before it gives a row.
            if ended or (len(written) > 1 and _each_is_a_row(written, separator, len(cells))):
                raise _bad_quotation(source, start, "is never closed")
            is_title = len(cells) == len(written) == 1 and start == 1
            if '"' in written[0] and not is_title and not well_quoted.fullmatch("".join(written)):
                raise _bad_quotation(source, start, "opens a cell, but none ends it")
            yield start, cells
            start = first + reader.line_num
            written.clear()
    except csv.Error as error:
        raise cell_too_long(f"{source}, line {start}") from error


def _each_is_a_row(lines: list[str], separator: str, width: int) -> bool:
    """Whether a cell of several lines has swallowed rows. In prose, a space follows a comma."""
    between_cells = re.compile(rf"{re.escape(separator)}(?! )")
    counts = {len(between_cells.findall(line)) for line in lines if line.strip()}
    return counts == {width - 1} and width > 1 and width + len(lines) > 4


def _bad_quotation(source: str, line: int, fault: str) -> InputError:
    return InputError(
        f"{source}, line {line}: a quotation mark {fault}. Put the whole cell in quotation marks "
        'and double those inside it ("", not \\"), or save the table as xlsx or Parquet.'
    )


def is_json(file: IO[str]) -> bool:
    start = file.read(4096)
    file.seek(0)
    return bool(re.match(_BETWEEN_OBJECTS.pattern + r'\{\s*"', start))


def read_json(source: str, text: str) -> pa.Table:
    """Read JSON Lines, or an array of objects. Numbers keep their spelling: 1.50 stays 1.50."""
    columns: dict[str, list[str | None]] = {}
    names: dict[str, str] = {}
    count = 0
    for number, record in _json_objects(source, text):
        check_size(source, cells=count * len(columns))
        for name, value in record.items():
            key = plain(name)
            if key not in columns:
                columns[key] = []
                names[key] = name
                check_width(source, len(columns))
            if len(columns[key]) > count:
                raise InputError(f"{source}, line {number}: two keys are named {key}. Rename one.")
            columns[key] += [None] * (count - len(columns[key])) + [_json_text(value)]
        count += 1
    padded = (values + [None] * (count - len(values)) for values in columns.values())
    return pa.table([pa.array(values, pa.string()) for values in padded], list(names.values()))


def _json_objects(source: str, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object with the number of the line on which it starts."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    number = 1
    start = end = 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        number += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{source}, line {number}: this is not a JSON object. JSON Lines has one whole "
                "object on each line."
            )
        has_escapes = "\\ud" in text[start:end].lower()
        if has_escapes and _HALF_A_CHARACTER.search(json.dumps(record, ensure_ascii=False)):
            raise InputError(
                f"{source}, line {number}: a text holds half of a character (a lone surrogate), as "
                "when an emoji is cut in two. Remove it."
            )
        yield number, record


def _json_text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
