"""A user's table with every cell as text, and the limits on its size."""

import difflib
import hashlib
import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.errors import InputError

MAX_BYTES = 500 * 10**6
MAX_CELLS = 30 * 10**6
MAX_COLUMNS = 2_000
MAX_CELL_CHARACTERS = 100_000
MAX_LINE_CHARACTERS = 100 * MAX_CELL_CHARACTERS
_EMPTY = pa.scalar("")


class NoRowsError(InputError):
    """A table is empty, which one part of a folder may be."""


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Keep only the "
            "columns that the model should see."
        )


def check_size(source: str, size: int = 0, cells: int = 0) -> None:
    """`size` is in bytes, with all packing undone."""
    if size > MAX_BYTES or cells > MAX_CELLS:
        limit = f"{MAX_BYTES / 1e6:g} MB" if size > MAX_BYTES else f"{MAX_CELLS:,} cells"
        raise InputError(
            f"{source} holds more than {limit}, which is the limit. Use a sample of its rows, or "
            "fewer columns."
        )


def cell_too_long(place: str) -> InputError:
    return InputError(
        f"{place}: a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters. Shorten "
        "it, or look for a quotation mark that is never closed."
    )


@lru_cache(maxsize=MAX_COLUMNS)
def plain(text: str) -> str:
    """What is left of a name, label or group when letter case and stray spaces are ignored."""
    words = text.replace("\ufeff", "").replace("\u200b", "").split()
    return unicodedata.normalize("NFC", " ".join(words).lower())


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
    separator: str | None = None
    """That of a CSV file."""
    places: dict[str, int] = field(init=False)
    """Where each column is among `cells`, by its plain name."""
    columns: dict[str, pa.Array] = field(init=False)
    """The same cells, by plain name."""

    def __post_init__(self) -> None:
        self.places = {}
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
            if (row := _too_long(cells)) >= 0:
                raise cell_too_long(f"{self.source}, data row {row + 1}, column {key}")
            self.places[key] = place - 1
            self.columns[key] = cells

    def __len__(self) -> int:
        return len(self.cells[0]) if self.cells else 0

    @cached_property
    def encoded(self) -> list[pa.DictionaryArray]:
        """The same cells, as each column's distinct values and codes. Null is such a value too."""
        return [cells.dictionary_encode(null_encoding="encode") for cells in self.cells]

    def digest(self) -> str:
        """Hash the rows in their order."""
        return _digest(self.columns)

    def digest_in_any_order(self) -> str:
        import polars as pl

        rows = pl.DataFrame(pa.table(self.columns))
        ordered = rows.sort([pl.nth(place) for place in range(rows.width)]).to_arrow()
        return _digest(dict(zip(self.columns, ordered.columns, strict=True)))

    def slice(self, start: int, length: int) -> "Grid":
        return replace(self, cells=[cells.slice(start, length) for cells in self.cells])

    def find(self, name: str, flag: str) -> str:
        key = plain(name)
        return (
            key if key in self.columns else find_column(name, list(self.columns), flag, self.source)
        )


def _too_long(cells: pa.Array) -> int:
    """Find the first cell that is over the limit, or give -1. Bytes are quicker to count."""
    if cells.nbytes <= MAX_CELL_CHARACTERS:
        return -1
    if (pc.max(pc.binary_length(cells)).as_py() or 0) <= MAX_CELL_CHARACTERS:
        return -1
    return int(pc.index(pc.greater(pc.utf8_length(cells), MAX_CELL_CHARACTERS), True).as_py())


def _digest(columns: dict[str, pa.Array]) -> str:
    content = hashlib.sha256()
    for name, cells in columns.items():
        content.update(json.dumps([name, cells.to_pylist()]).encode())
    return content.hexdigest()[:32]


def find_column(name: str, columns: Sequence[str], flag: str, source: str) -> str:
    """The entry of `columns` that `name` means."""
    known = {plain(column): column for column in columns}
    if plain(name) in known:
        return known[plain(name)]
    near = difflib.get_close_matches(plain(name), known, n=1)
    listed = ", ".join(columns[:30]) + (", …" if len(columns) > 30 else "")
    hint = f"Did you mean {known[near[0]]}?" if near else f"Its columns are: {listed}."
    raise InputError(f"{source} has no column {name} ({flag}). {hint}")


def as_cells(values: Sequence[str | None] | pa.Array) -> pa.Array:
    """Trim the texts, and make the empty ones null."""
    text = pc.utf8_trim_whitespace(pa.array(values, pa.string()))
    is_empty = pc.equal(text, _EMPTY)
    return pc.if_else(is_empty, None, text) if is_empty.true_count else text
