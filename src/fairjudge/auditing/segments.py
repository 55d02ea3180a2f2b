"""The periods or segments of an audit's `--by`."""

import re
from dataclasses import dataclass

import polars as pl

from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError
from fairjudge.table.dates import Written, days_of, readings_of
from fairjudge.table.grouping import place_of
from fairjudge.table.periods import moments_of, numbered, without_times
from fairjudge.table.spelling import commonest_spellings, distinct, in_words

MISSING = "missing"
_MOST_SEGMENTS = 100


@dataclass(frozen=True)
class Segments:
    cells: pl.Series
    order: list[str]
    """That of time or of their numbers, and else the file's. `MISSING` comes last."""
    newest: str | None
    """None unless they are periods."""


def segments_of(grid: Grid, column: str, cells: pl.Series) -> Segments:
    """Times that are too many to show become days, and days that are too many become months."""
    if cells.n_unique() > _MOST_SEGMENTS:
        cells = without_times(cells)
    if cells.n_unique() < 100 * _MOST_SEGMENTS:
        cells = in_words(cells, commonest_spellings(cells))
        cells = _as_months_if_many(grid, column, cells)
    names = distinct(cells)
    if len(names) > _MOST_SEGMENTS:
        raise InputError(
            f"--by {column} gives {len(names):,} segments, and the limit is {_MOST_SEGMENTS}. Give a "
            "column of coarser values, such as months, or of dates like 2024-01-31."
        )
    moments = moments_of(column, names)
    if keys := moments or (not any(map(Written.of, names)) and numbered(names)):
        names.sort(key=keys.__getitem__)
    newest = names[-1] if moments and len(names) > 1 else None
    order = list(dict.fromkeys([*names, *[MISSING] * cells.has_nulls()]))
    return Segments(cells.fill_null(MISSING), order, newest)


def _as_months_if_many(grid: Grid, column: str, cells: pl.Series) -> pl.Series:
    """Refuses a date that does not exist."""
    values = distinct(cells)
    written = {value: parts.day for value in values if (parts := Written.of(value))}
    if sum(bool(readings_of(day)) for day in written.values()) <= len(values) / 2:
        return cells
    days, are_many = days_of(written.values()), len(values) > _MOST_SEGMENTS
    for value in values:
        day = written.get(value, "")
        is_no_date = bool(re.search(r"\d", value)) and not readings_of(day)
        if is_no_date or (are_many and not days.get(day)):
            fault = "could have its day or its month first" if readings_of(day) else "is no date"
            raise InputError(
                f"{place_of(grid, column, cells, value)}, which {fault}. Write it as in 2024-01-31, "
                "or add it to --missing."
            )
    if not are_many:
        return cells
    return cells.replace({value: f"{days[day]:%Y-%m}" for value, day in written.items()})
