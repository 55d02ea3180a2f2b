"""Finding the table among the lines of a file or sheet that people have typed around."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from fairjudge.connectors.tables.grid import MAX_CELL_CHARACTERS, NoRowsError, check_width, plain
from fairjudge.errors import InputError

HEADER_WITHIN = 50
"""Rows that are searched for the header."""

_CHUNK_ROWS = 4_000
_CHUNK_CHARACTERS = 2**24
_LIKE_A_NOTE = re.compile(r"(total|source|note|exported|generated|printed)s?\b|[^:]+: ", re.I)

Line = tuple[int, list[str]]
"""A row's number in its file, and its cells."""


class Stretch(NamedTuple):
    """Many lines of a CSV file. Unless one of them is odd, they need not be read one by one."""

    text: str
    separator: str
    lines: Iterator[Line]

    def table(self, width: int) -> pa.Table:
        """Parse them all at once. It raises ArrowInvalid if a row has another width."""
        names = [str(place) for place in range(width)]
        content = self.text.encode()
        return arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content)),
            arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string")),
        )


def header_rank(rows: Sequence[list[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """The place of the header among `rows`, and how many of `wanted` it names.

    It is the first row that names most of them. If none names any, it is the first that is about as
    full as the fullest, which passes over titles.
    """
    sought = {plain(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    named = [len(sought & {plain(cell) for cell in row}) for row in rows]
    full = [count > max(filled) / 2 for count in filled]
    place = max(range(len(rows)), key=lambda index: (full[index], named[index]))
    return place, named[place]


def batches_from_lines(
    source: str,
    lines: Iterable[Line | Stretch],
    wanted: Sequence[str],
    notices: list[str],
    *,
    padded: bool,
    fixed: Sequence[str] = (),
) -> Iterator[pa.Table]:
    """Yield the rows without titles, blank rows, repeated headers and closing notes.

    What is skipped on a guess is added to `notices`. With `padded`, rows may leave out their empty
    last cells. `fixed` names the columns of a file that has no header.
    """
    names, rest = _header(source, iter(lines), wanted, fixed)
    body = _Body(source, names, padded)
    for kind, rows in groupby(body.rows(rest, notices), type):
        if kind is pa.Table:
            yield from rows
        else:
            yield from in_batches(names, rows)
    if not body.count:
        raise NoRowsError(f"{source} has a header but no rows. Give a table with rows.")


def in_batches(names: list[str], rows: Iterator[list[str]]) -> Iterator[pa.Table]:
    """Gather rows of text into tables, of fewer rows if these are long."""
    while True:
        batch = []
        characters = 0
        for cells in islice(rows, _CHUNK_ROWS):
            batch.append(cells)
            characters += len("".join(cells))
            if characters > _CHUNK_CHARACTERS:
                break
        if not batch:
            return
        columns = [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
        yield pa.table(columns, names=names)


def _header(
    source: str, lines: Iterator[Line | Stretch], wanted: Sequence[str], fixed: Sequence[str]
) -> tuple[list[str], Iterable[Line | Stretch]]:
    """The columns' names, and the lines that follow them."""
    head: list[Line] = []
    filled: list[int] = []
    while len(filled) < HEADER_WITHIN and (line := next(lines, None)):
        if isinstance(line, Stretch):
            lines = chain(line.lines, lines)
            continue
        if "".join(line[1]).strip():
            filled.append(len(head))
        if filled:
            head.append(line)
    if not head:
        raise NoRowsError(f"{source} is empty. Give a table with a header and rows.")
    rank, named = header_rank([head[place][1] for place in filled], wanted)
    place = filled[rank]
    number, names = head[place]
    check_width(source, len(names))
    if fixed and not named and len(names) in (len(fixed), len(fixed) - 1):
        return list(fixed[: len(names)]), chain(head[place:], lines)
    # A column's name does not come back as one of its values.
    below = [cells for _, cells in head[place + 1 :] if cells != names]
    recurs = any(a == b != "" for cells in below for a, b in zip(names, cells, strict=False))
    if wanted and not named and recurs:
        raise InputError(
            f"{source} seems to have no header: line {number} reads like a row, and no line names "
            f"{wanted[0]}. Add a first line with the columns' names."
        )
    return names, chain(head[place + 1 :], lines)


class _Body:
    """The lines under a header."""

    def __init__(self, source: str, names: list[str], padded: bool) -> None:
        self._source = source
        self._padded = padded
        self._names = names
        self._width = len(names)
        header = [plain(name) for name in names]
        self._needed = max(index for index, name in enumerate(header, 1) if name)
        self._header = header[: self._needed]
        self._last_row: list[str] = [""]
        self.count = 0

    def rows(
        self, lines: Iterable[Line | Stretch], notices: list[str]
    ) -> Iterator[list[str] | pa.Table]:
        """A line that may be a note is held back. It is a row after all if a row follows it."""
        held: list[Line] = []
        after_blank = False
        empty = 0
        skipped = 0
        for line in self._in_bulk(lines):
            if isinstance(line, pa.Table):
                self.count += len(line)
                yield line
                continue
            cells = line[1]
            if not "".join(cells).strip() and not (self._width == 1 and cells):
                after_blank = True
                empty += bool(cells) or self._width == 1
            elif self._repeats_header(cells):
                held = []  # They were the title of another page.
                empty = 0
            elif self._may_be_note(cells, after_blank or bool(held)):
                held.append(line)
            else:
                for row in (*held, line):
                    self.count += 1
                    yield self._fitted(row)
                skipped += empty
                held = []
                after_blank = False
                empty = 0
                self._last_row = cells
        if skipped:
            notices.append(f"Empty rows are not counted as rows: {skipped:,} were skipped.")
        if held and not _LIKE_A_NOTE.match(held[0][1][0].strip()):
            notices.append(
                f"From line {held[0][0]} on, the file was taken for closing notes, not rows."
            )

    def _in_bulk(self, lines: Iterable[Line | Stretch]) -> Iterator[Line | pa.Table]:
        """Give a stretch of ordinary rows as a table, and any other line by line.

        The table's first and last row stay lines, because they settle what the lines around them are.
        """
        for line in lines:
            if not isinstance(line, Stretch):
                yield line
            elif (table := self._ordinary_rows(line)) is None:
                yield from line.lines
            else:
                yield 0, [cells[0].as_py() for cells in table.columns]
                yield table[1:-1].rename_columns(self._names)
                yield 0, [cells[-1].as_py() for cells in table.columns]

    def _ordinary_rows(self, stretch: Stretch) -> pa.Table | None:
        """Give None if any row might be blank, a note, a repeated header or faulty."""
        try:
            table = stretch.table(self._width)
        except pa.ArrowInvalid:
            return None
        alone = table
        for name in table.column_names[1:]:
            if len(alone):
                alone = alone.filter(pc.equal(pc.utf8_trim_whitespace(alone[name]), ""))
        last_name = self._header[-1]
        last = table[self._needed - 1].unique()
        has_word = pc.match_substring(last, last_name.split()[0], ignore_case=True)
        like_name = last.filter(pc.or_(has_word, pc.invert(pc.string_is_ascii(last))))
        is_header = last_name in map(plain, like_name.to_pylist())
        longest = max(pc.max(pc.binary_length(cells)).as_py() for cells in table.columns)
        is_odd = len(alone) or is_header or longest > MAX_CELL_CHARACTERS
        return None if is_odd or len(table) < 3 else table

    def _repeats_header(self, cells: list[str]) -> bool:
        first = self._header[0]
        # The cheap test comes first, because every row is tested.
        if self._needed < 2 or (cells[0].isascii() and first[:1] not in cells[0].lower()):
            return False
        return plain(cells[0]) == first and [*map(plain, cells[: self._needed])] == self._header

    def _may_be_note(self, cells: list[str], set_apart: bool) -> bool:
        """A row of which only the first cell is filled is a row, unless more speaks against it."""
        is_short = len(cells) < self._needed and not self._padded
        is_alone = self._needed > 2 and not "".join(cells[1:]).strip()
        if not (is_short or is_alone):
            return False
        if set_apart or (is_short and is_alone):
            return True
        above = self._last_row[0].strip()
        return bool(_LIKE_A_NOTE.match(cells[0].strip())) and not _LIKE_A_NOTE.match(above)

    def _fitted(self, line: Line) -> list[str]:
        number, cells = line
        if len(cells) == self._width:
            return cells
        is_short = len(cells) < self._needed and not self._padded
        if is_short or "".join(cells[self._width :]).strip():
            fix = "Complete or remove the row, and quote any cell that holds the separator."
            if self.count == 1 and len(cells) == self._width + 1:
                fix += " If R wrote row names first, save it again with row.names = FALSE."
            raise InputError(
                f"{self._source}, line {number}: this row has {len(cells)} cells, but the header "
                f"has {self._width}. {fix}"
            )
        return (cells + [""] * self._width)[: self._width]
