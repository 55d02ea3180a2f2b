"""How large a table may be. Each limit is checked before the memory is spent."""

from fairjudge.errors import InputError

MAX_BYTES = 500 * 10**6
MAX_CELLS = 30 * 10**6
MAX_COLUMNS = 2_000
MAX_CELL_CHARACTERS = 100_000
MAX_LINE_CHARACTERS = 100 * MAX_CELL_CHARACTERS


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
