"""Putting a column's values in the order of time."""

import re
from calendar import month_abbr, month_name
from collections.abc import Mapping, Sequence
from datetime import date

import polars as pl

from fairjudge.table.formats import Written, days_of, readings_of
from fairjudge.table.row_texts import Columns
from fairjudge.table.sensitive import looks_like_age, looks_sensitive
from fairjudge.table.spelling import distinct

_OF_TIME = re.compile(
    r"(?<![a-z])(date|day|week|month|quarter|year|period|time)(?![a-z])|^w\d|-w\d"
)
_PART_OF_YEAR = re.compile(r"(?:fy ?)?(\d{4})?[ /-]?[qh]([1-4])[ /'-]*(?:fy ?)?(\d{4}|\d\d)?")
_MONTHS = {
    name.lower(): number
    for names in (month_name, month_abbr)
    for number, name in enumerate(names)
    if name
}
_NEWEST_SHARE = 0.2
_MOST_PERIODS = 100_000

Moment = tuple[float, ...]


def without_times(cells: pl.Series) -> pl.Series:
    return cells.str.replace(r"[T ]\d\d?:\d\d.*$", "")


def moments_of(column: str, values: Sequence[str]) -> dict[str, Moment] | None:
    """For each value, what sorts in the order of time. None unless all are times."""
    written = {value: parts for value in values if (parts := Written.of(value))}
    days = days_of({parts.day for parts in written.values()})
    if len(written) == len(values) and all(map(readings_of, days)):
        return _of_dates(written, days)
    lowered = {value: value.lower() for value in values}
    if all(text in _MONTHS for text in lowered.values()):
        return {value: (_MONTHS[text],) for value, text in lowered.items()}
    quarters = {value: _PART_OF_YEAR.fullmatch(text) for value, text in lowered.items()}
    if all(quarters.values()):
        return {v: (int(p[1] or p[3] or 0), int(p[2])) for v, p in quarters.items() if p}
    is_of_time = _OF_TIME.search(column) or all(map(_OF_TIME.search, lowered.values()))
    return numbered(values) if is_of_time else None


def _of_dates(
    written: dict[str, Written], sure: Mapping[str, date | None]
) -> dict[str, Moment] | None:
    """Where day and month could be either way round, both ways must give one order."""
    orders = []
    for way in (0, -1):
        moments: dict[str, Moment] = {}
        for value, parts in written.items():
            readings = list(readings_of(parts.day).values())
            day = next((one for one in readings if one == sure.get(parts.day)), readings[way])
            moments[value] = (day.year, day.month, day.day, *parts.clock)
        orders.append(sorted(moments, key=moments.__getitem__))
    return moments if orders[0] == orders[1] else None


def numbered(values: Sequence[str]) -> dict[str, Moment] | None:
    """Week 2 comes before week 10, and a year counts first. None if they differ in their words."""
    if len({re.sub(r"\d+", "", value) for value in values}) > 1:
        return None
    numbers = {value: re.findall(r"\d+", value) for value in values}
    return {
        value: tuple(map(float, sorted(own, key=lambda number: len(number) != 4)))
        for value, own in numbers.items()
    }


def newest_rows(columns: Columns) -> tuple[str, pl.Series] | None:
    """What to call the latest fifth of the rows, and which they are, by the first column of times."""
    for name, cells in columns.items():
        if looks_like_age(name) or looks_sensitive(name):  # A date of birth.
            continue
        days = without_times(cells).set(cells.str.contains(r"^\W*(?i:na|n/a|null|nan)?$"), None)
        if not moments_of(name, distinct(days.head(100))) or days.n_unique() > _MOST_PERIODS:
            continue
        if len(moments := moments_of(name, distinct(days)) or {}) > 1:
            order = sorted(moments, key=moments.__getitem__)
            places = days.cast(pl.Enum(order)).to_physical()
            first = max(int(places.quantile(1 - _NEWEST_SHARE, "higher") or 0), 1)
            return f"{name} from {order[first]} on", (places >= first).fill_null(False)
    return None
