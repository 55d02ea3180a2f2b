"""Decimal commas, which are the one way in which a value is rewritten on reading."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError

# 1,5 and 1.234,5 and 1 234,5, perhaps with an exponent or a unit sign; also 12 and 1.234.
_COMMA_STYLE = (
    r"^[€$£]? ?[+-]?(\d+|[1-9]\d{0,2}([. \x{a0}\x{202f}]\d{3})+)"
    r"(,\d+)?([eE][+-]?\d+)?[ \x{a0}]?[%€$£]?$"
)
_COULD_BE_THOUSANDS = r"^\D*[1-9]\d{0,2},\d{3}\D*$"
_NUMBER = re.compile(r"\d[\d.,\s]*\d")


def with_decimal_points(grid: Grid, separator: str, decimal: str, usual: str | None) -> Grid:
    """Rewrite columns whose numbers all have decimal commas.

    `decimal` is auto, comma or point. `usual` decides where the file itself does not.
    """
    if decimal == "point":
        grid.decimal = decimal
        return grid
    eligible, proven, doubtful = [], False, None
    for place, cells in enumerate(grid.cells):
        # Words such as "NA" among the numbers do not count against a column.
        numbers = cells.filter(pc.match_substring_regex(cells, r"\d"))
        if not len(numbers) or not pc.all(pc.match_substring_regex(numbers, _COMMA_STYLE)).as_py():
            continue
        eligible.append(place)
        commas = numbers.filter(pc.match_substring(numbers, ","))
        if len(commas) and pc.all(pc.match_substring_regex(commas, _COULD_BE_THOUSANDS)).as_py():
            doubtful = doubtful or (grid.names[place], commas[0].as_py())
        elif len(commas):
            proven = True

    pointed = any(_has_decimal_points(cells) for cells in grid.cells)
    if decimal == "auto" and not proven:
        if pointed or usual != "comma":
            if doubtful and separator != "," and not (pointed or usual):
                raise _ambiguous(grid, *doubtful)
            grid.decimal = "point" if pointed or doubtful else None
            return grid
    elif decimal == "auto" and pointed:
        # The file mixes both marks, so only columns that prove their own are rewritten.
        eligible = [place for place in eligible if _proves_comma(grid.cells[place])]
    columns = [_repointed(c) if place in eligible else c for place, c in enumerate(grid.cells)]
    return Grid(grid.source, grid.names, columns, "comma")


def _ambiguous(grid: Grid, name: str, value: str) -> InputError:
    return InputError(
        f"{grid.source}: {value} in column {name.strip()} could have a decimal comma or a thousands "
        "separator. Say which with --decimal comma or --decimal point."
    )


def _proves_comma(cells: pa.Array) -> bool:
    commas = cells.filter(pc.match_substring(cells, ","))
    return pc.all(pc.match_substring_regex(commas, _COULD_BE_THOUSANDS)).as_py() is False


def _has_decimal_points(cells: pa.Array) -> bool:
    numeric = pc.all(pc.match_substring_regex(cells, r"^([+-]?[\d,]+(\.\d+)?|\D*)$")).as_py()
    telling = pc.any(pc.match_substring_regex(cells, r"\.(\d{1,2}|\d{4,})$|^[+-]?0\.\d")).as_py()
    return bool(numeric and telling)


def _repointed(cells: pa.Array) -> pa.Array:
    def convert(number: re.Match[str]) -> str:
        return re.sub(r"[.\s]", "", number[0]).replace(",", ".")

    coded = cells.dictionary_encode()
    values = [_NUMBER.sub(convert, value) for value in coded.dictionary.to_pylist()]
    return pa.array(values, pa.string()).take(coded.indices)
