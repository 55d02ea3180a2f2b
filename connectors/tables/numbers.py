"""Decimal commas, which are the one way in which a value is rewritten on reading.

Only a column's own values decide what number each stands for. Other columns can make us ask.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.errors import InputError

# 1,5 and ,5 and 1.234,5 and 1 234,5, perhaps with an exponent or a unit sign; also 12 and 1.234.
_COMMA_STYLE = (
    r"^[€$£]? ?[+-]?((\d+|[1-9]\d{0,2}([. \x{a0}\x{202f}]\d{3})+)(,\d+)?|,\d+)"
    r"([eE][+-]?\d+)?[ \x{a0}]?[%€$£]?$"
)
_COULD_BE_THOUSANDS = r"^[^\d,]*[1-9]\d{0,2},\d{3}\D*$"
_EITHER_MARK = r"^[^\d,]*[1-9]\d{0,2}[,.]\d{3}\D*$"
_ODD_SHARE = 0.03
_MARKED = r",|\d[. \x{a0}\x{202f}]\d"
_NUMBER = re.compile(r"[\d,][\d.,\s]*\d")


def with_decimal_points(grid: Grid, decimal: str, known: Collection[str] | None) -> Grid:
    """Rewrite the columns that have decimal commas. `decimal` is auto, comma or point.

    For new rows of an earlier table, `known` names the columns that had them there.
    """
    if not (separator := grid.separator):
        return grid
    distinct = [cells.dictionary.drop_null() for cells in grid.encoded]
    marked = {
        place: numbers
        for place, values in enumerate(distinct)
        if decimal != "point" and len(numbers := _marked_numbers(values))
    }
    if decimal == "comma":
        return _rewritten(grid, list(marked))
    sure: list[int] = []
    grouped: list[int] = []
    doubtful: list[int] = []
    for place, numbers in marked.items():
        commas = numbers.filter(pc.match_substring(numbers, ","))
        could_be_thousands = pc.all(pc.match_substring_regex(commas, _COULD_BE_THOUSANDS)).as_py()
        had_commas = plain(grid.names[place]) in (known or ())
        if len(commas) and not (had_commas or could_be_thousands):
            _refuse_odd_cell(grid.source, grid.names[place], grid.cells[place])
        if len(commas) and (had_commas or not could_be_thousands):
            sure.append(place)
        elif not len(commas) and _has_only_thousands_marks(numbers):
            (sure if had_commas else grouped).append(place)
        elif not had_commas:
            doubtful.append(place)
        elif separator != ",":
            raise _ambiguous(grid.source, grid.names[place], numbers[0].as_py())
    # An earlier table settles the doubt, unless this file has commas in columns where it had none.
    if known is not None and all(plain(grid.names[place]) in known for place in sure):
        doubtful = []
    has_points = any(map(_has_decimal_points, distinct))
    for place in doubtful:
        value = marked[place][0].as_py()
        if not has_points and (sure or ("," in value and separator != ",")):
            raise _ambiguous(grid.source, grid.names[place], value)
    if sure:
        return _rewritten(grid, sorted(sure if has_points or known else sure + grouped))
    has_thousands = any("," in numbers[0].as_py() for numbers in marked.values())
    grid.decimal = "point" if decimal == "point" or has_points or has_thousands else None
    return grid


def _marked_numbers(values: pa.Array) -> pa.Array:
    """The values that reading with decimal commas would change. Empty, if any number forbids it."""
    # Words such as "NA" among the numbers do not count against a column.
    numbers = values.filter(pc.match_substring_regex(values, r"\d"))
    if not pc.all(pc.match_substring_regex(numbers, _COMMA_STYLE)).as_py():
        return numbers[:0]
    commas = numbers.filter(pc.match_substring(numbers, ","))
    return commas if len(commas) else numbers.filter(pc.match_substring_regex(numbers, _MARKED))


def _refuse_odd_cell(source: str, name: str, cells: pa.Array) -> None:
    """One mistyped 52,00 must not turn a column of 45,250 or 45.250 into other numbers."""
    either = pc.match_substring_regex(cells, _EITHER_MARK)
    telling = cells.filter(pc.and_not(pc.match_substring(cells, ","), either))
    others = pc.sum(either, min_count=0).as_py()
    if others > 1 and len(telling) <= max(1, _ODD_SHARE * others):
        raise InputError(
            f"{source}: {telling[0]} in column {name.strip()} has a decimal comma, but in others, "
            f"such as {cells.filter(either)[0]}, the mark could part thousands. Correct that cell, or "
            "give --decimal comma or --decimal point."
        )


def _has_only_thousands_marks(numbers: pa.Array) -> bool:
    """As in 86 000 and 1.250.000, which are the same numbers with and without their marks."""
    most_points = pc.max(pc.count_substring(numbers, ".")).as_py()
    return bool(most_points != 1)


def _ambiguous(source: str, name: str, value: str) -> InputError:
    mark = "comma" if "," in value else "point"
    return InputError(
        f"{source}: {value} in column {name.strip()} could have a decimal {mark} or a thousands "
        "separator. Give --decimal comma, or --decimal point to keep every value as written."
    )


def _has_decimal_points(cells: pa.Array) -> bool:
    numeric = pc.all(pc.match_substring_regex(cells, r"^([+-]?[\d,]+(\.\d+)?|\D*)$")).as_py()
    telling = pc.any(pc.match_substring_regex(cells, r"\.(\d{1,2}|\d{4,})$|^[+-]?0\.\d")).as_py()
    return bool(numeric and telling)


def _rewritten(grid: Grid, places: list[int]) -> Grid:
    cells = [_repointed(c) if place in places else c for place, c in enumerate(grid.cells)]
    names = [plain(grid.names[place]) for place in places]
    return replace(grid, cells=cells, decimal="comma", comma_columns=names)


def _repointed(cells: pa.Array) -> pa.Array:
    def convert(number: re.Match[str]) -> str:
        pointed = re.sub(r"[.\s]", "", number[0]).replace(",", ".")
        return f"0{pointed}" if pointed.startswith(".") else pointed

    coded = cells.dictionary_encode()
    values = [_NUMBER.sub(convert, value) for value in coded.dictionary.to_pylist()]
    return pa.array(values, pa.string()).take(coded.indices)
