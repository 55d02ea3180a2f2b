"""A table of text, and finding one among the rows of a sheet that people have typed around."""

import difflib
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.errors import InputError

MAX_BYTES = 10**9
MAX_COLUMNS = 2_000
MAX_CELL_CHARACTERS = 100_000
HEADER_WITHIN = 50
"""Rows that are searched for the header."""

_CHUNK_ROWS = 20_000

Line = tuple[int, list[str]]
"""A row's number in its file, and its cells."""


def plain(text: str) -> str:
    """What is left of a name, label or group when letter case and stray spaces are ignored."""
    return " ".join(text.replace("\ufeff", "").replace("\u200b", "").split()).lower()


@dataclass
class Grid:
    """A user's table, with every cell as text."""

    source: str
    """What to call it in a message."""
    names: list[str]
    """As written."""
    cells: list[pa.Array]
    """For each column, trimmed text; null where empty."""
    decimal: str | None = None
    """The decimal mark, if the numbers showed it."""
    notices: list[str] = field(default_factory=list)
    """What the user should know of how the file was read."""
    comma_columns: list[str] = field(default_factory=list)
    """The plain names of those whose decimal commas became points."""
    columns: dict[str, pa.Array] = field(init=False)
    """The same cells, by plain name."""

    def __post_init__(self) -> None:
        self.columns = {}
        check_width(self.source, len(self.names))
        for place, (name, cells) in enumerate(zip(self.names, self.cells, strict=True), 1):
            key = plain(name)
            if not key and cells.null_count == len(cells):
                continue
            key = key or f"column {place}"
            if key in self.columns and not self.columns[key].equals(cells):
                raise InputError(
                    f"{self.source} has two different columns named {name.strip()}. Rename one."
                )
            lengths = pc.utf8_length(cells)
            if (longest := pc.max(lengths).as_py() or 0) > MAX_CELL_CHARACTERS:
                row = pc.index(lengths, longest).as_py() + 1
                raise cell_too_long(f"{self.source}, data row {row}, column {key}")
            self.columns[key] = cells

    def __len__(self) -> int:
        return len(self.cells[0]) if self.cells else 0

    def digest(self) -> str:
        content = hashlib.sha256()
        for name, cells in self.columns.items():
            content.update(json.dumps([name, cells.to_pylist()]).encode())
        return content.hexdigest()[:32]

    def find(self, name: str, flag: str) -> str:
        return find_column(name, list(self.columns), flag, self.source)


def find_column(name: str, columns: Sequence[str], flag: str, source: str) -> str:
    """The entry of `columns` that `name` means."""
    known = {plain(column): column for column in columns}
    if plain(name) in known:
        return known[plain(name)]
    near = difflib.get_close_matches(plain(name), known, n=1)
    listed = ", ".join(columns[:30]) + (", …" if len(columns) > 30 else "")
    hint = f"Did you mean {known[near[0]]}?" if near else f"Its columns are: {listed}."
    raise InputError(f"{source} has no column {name} ({flag}). {hint}")


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Keep only the "
            "columns that the model should see."
        )


def check_size(source: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} holds more than {MAX_BYTES / 1e9:g} GB, which is the limit. Use a sample of "
            "its rows, or fewer columns."
        )


def cell_too_long(place: str) -> InputError:
    return InputError(
        f"{place}: a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters. Shorten "
        "it, or look for a quotation mark that is never closed."
    )


def as_cells(values: Sequence[str | None] | pa.Array) -> pa.Array:
    """Trimmed text, null where empty."""
    text = pc.utf8_trim_whitespace(pa.array(values, pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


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


def from_lines(
    source: str, lines: Iterable[Line], wanted: Sequence[str], *, padded: bool, fixed: Sequence[str]
) -> Grid:
    """Skip titles, blank rows, repeated headers and closing notes.

    With `padded`, rows may leave out their empty last cells. `fixed` names the columns of a file
    that has no header.
    """
    filled = (line for line in lines if any(cell.strip() for cell in line[1]))
    head = list(islice(filled, HEADER_WITHIN))
    if not head:
        raise InputError(f"{source} is empty. Give a table with a header and rows.")
    place, named = header_rank([cells for _, cells in head], wanted)
    names = head[place][1]
    if fixed and not named and len(names) in (len(fixed), len(fixed) - 1):
        names, place = list(fixed[: len(names)]), place - 1
    check_width(source, len(names))
    header = [plain(name) for name in names]
    width = len(names)
    needed = max(index for index, name in enumerate(header, 1) if name)

    chunks: list[list[pa.Array]] = []
    rows: list[list[str]] = []
    notes: list[Line] = []
    for number, cells in chain(head[place + 1 :], filled):
        if plain(cells[0]) == header[0] and [*map(plain, cells[:needed])] == header[:needed]:
            notes.clear()  # They were the title of another page.
            continue
        if needed > 2 and not any(cell.strip() for cell in cells[1:]):
            notes.append((number, cells))
            continue
        for line in (*notes, (number, cells)):
            rows.append(_fitted(source, line, width, 0 if padded else needed))
        notes.clear()
        if len(rows) >= _CHUNK_ROWS:
            chunks.append([as_cells(column) for column in zip(*rows, strict=True)])
            rows = []
    if rows:
        chunks.append([as_cells(column) for column in zip(*rows, strict=True)])
    if not chunks:
        raise InputError(f"{source} has a header but no rows. Give a table with rows.")
    return Grid(source, names, [pa.concat_arrays(parts) for parts in zip(*chunks, strict=True)])


def _fitted(source: str, line: Line, width: int, fewest: int) -> list[str]:
    number, cells = line
    if len(cells) == width:
        return cells
    if len(cells) < fewest or any(cell.strip() for cell in cells[width:]):
        raise InputError(
            f"{source}, line {number}: this row has {len(cells)} cells, but the header has {width}. "
            "Complete or remove the row, and put quotation marks around cells that hold the separator."
        )
    return (cells + [""] * width)[:width]
