"""xlsx workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from typing import IO, Any

import pyarrow as pa

from fairjudge.connectors.tables.blocks import within_limits
from fairjudge.connectors.tables.grid import check_size
from fairjudge.connectors.tables.layout import HEADER_WITHIN, Line, batches_from_lines, header_rank
from fairjudge.connectors.tables.typed import choose_table, value_text
from fairjudge.errors import InputError

# openpyxl's streaming reader tells neither of these, and its other reader holds the whole sheet.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def workbook_batches(
    source: str, content: IO[bytes], sheet: str | None, wanted: Sequence[str], notices: list[str]
) -> list[pa.Table]:
    """Read the named sheet, or else the one that has the `wanted` columns."""
    with zipfile.ZipFile(content) as archive, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        check_size(source, sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{source} is a zip archive, not an xlsx workbook. Unpack it first.")
        if b"purl.oclc.org/ooxml" in archive.read("xl/workbook.xml"):
            raise InputError(
                f"{source} is a Strict Open XML workbook. Save it as a plain Excel workbook or CSV."
            )
        try:
            page = _page(source, content, sheet, wanted)
            markup = archive.read(page._worksheet_path)
            lines = _with_values(source, _sheet_lines(page), markup)
            lines = _unmerged(lines, markup, _header_line(page, wanted))
            batches = batches_from_lines(source, lines, wanted, notices, padded=True)
            return list(within_limits(source, batches))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"{source} is not a valid workbook ({error}). Open it in a spreadsheet program and "
                "save it again, or export it as CSV."
            ) from error


def _page(source: str, content: IO[bytes], sheet: str | None, wanted: Sequence[str]) -> Any:
    import openpyxl

    book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    sheets = {page.title: page for page in book.worksheets}
    if sheet is None:
        # Cover pages and notes are passed over: only sheets that name the columns compete.
        ranks = {title: _sheet_rank(page, wanted) for title, page in sheets.items()}
        sheets = {t: page for t, page in sheets.items() if ranks[t] == max(ranks.values())}
    return sheets[choose_table(source, list(sheets), sheet, "sheet")]


def _first_lines(page: Any) -> list[Line]:
    return [line for line in islice(_sheet_lines(page), HEADER_WITHIN) if any(line[1])]


def _sheet_rank(page: Any, wanted: Sequence[str]) -> tuple[int, bool]:
    rows = [cells for _, cells in _first_lines(page)]
    named = header_rank(rows, wanted)[1] if rows else -1
    return named, len(rows) > 1 and page.sheet_state == "visible"


def _header_line(page: Any, wanted: Sequence[str]) -> int:
    lines = _first_lines(page)
    return lines[header_rank([cells for _, cells in lines], wanted)[0]][0] if lines else 0


def _sheet_lines(page: Any) -> Iterator[Line]:
    page.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
    for number, row in enumerate(page.iter_rows(), 1):
        cells = [_cell_text(cell.value, cell.number_format or "") for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield number, cells


def _with_values(source: str, lines: Iterator[Line], markup: bytes) -> Iterator[Line]:
    """Refuse a row whose formula was never computed. A total under the table does no harm."""
    lacking = {int(row): column for column, row in _FORMULA_WITHOUT_VALUE.findall(markup)}
    for number, cells in lines:
        if number in lacking and sum(map(bool, cells)) > 1:
            raise InputError(
                f"{source}, cell {lacking[number].decode()}{number}: this formula was saved without "
                "its value. Open the workbook in a spreadsheet program, and save it again."
            )
        yield number, cells


def _unmerged(lines: Iterator[Line], markup: bytes, header: int) -> Iterator[Line]:
    """Give a merged range's value to all its cells, unless a line holds nothing else."""
    from openpyxl.worksheet.cell_range import CellRange

    starting: dict[int, list[CellRange]] = {}
    for name in _MERGED.findall(markup):
        merged = CellRange(name.decode())
        starting.setdefault(merged.min_row, []).append(merged)
    active: list[tuple[CellRange, str]] = []
    for number, cells in lines:
        active = [(merged, value) for merged, value in active if merged.max_row >= number]
        for merged in starting.get(number, []):
            if number > header and merged.min_col <= len(cells):
                active.append((merged, cells[merged.min_col - 1]))
        for merged, value in active:
            first = merged.min_col - 1
            end = merged.max_col
            if any(cells[:first]) or any(cells[end:]):
                cells += [""] * (end - len(cells))
                cells[first:end] = [value] * (end - first)
        yield number, cells


def _cell_text(value: Any, number_format: str) -> str:
    """A number keeps the zeros and the percent sign that its format adds, but is never rounded."""
    if value is None:
        return ""
    if isinstance(value, bool | date) or not isinstance(value, int | float):
        return value_text(value)
    shape = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", number_format)
    digits, decimals, percent = shape.groups("") if shape else ("", "", "")
    # Excel itself keeps 15 significant digits.
    number = float(f"{value * (100 if percent else 1):.15g}")
    if shape and round(number, len(decimals)) == number:
        width = len(digits) + len(decimals) + bool(decimals)
        return f"{number:0{width}.{len(decimals)}f}{percent}"
    return str(value) if isinstance(value, int) and not percent else f"{number:.15g}{percent}"
