"""Putting a column's values in the order of time."""

import re
from calendar import month_abbr, month_name

import numpy as np
import polars as pl

from fairjudge.table.kinds import Profile
from fairjudge.table.parsers import DateParser
from fairjudge.table.row_texts import Columns
from fairjudge.table.sensitive import looks_like_age, looks_sensitive, name_in_words
from fairjudge.table.spelling import distinct

_PERIOD = "date|day|week|month|quarter|year|period"
_PERIOD_VALUE = re.compile(
    rf"(?<![a-z])({_PERIOD})(?![a-z])|^w\d|-w\d|^(fy ?)?(\d{{4}})?[ /-]?[qh][1-4]\b"
)
# "Application year" names a period. "Hours per week" and "first year grade" name measurements.
_PERIOD_NAME = re.compile(
    rf"^(?!.*\b(per|a|each|last|past|this|hours|days)\b).*\b({_PERIOD})( no| number| id)?$|^time$"
)
_MONTHS = [name.lower() for pair in zip(month_name, month_abbr, strict=True) for name in pair]
_NEWEST_SHARE = 0.2
_MOST_PERIODS = 100_000


def without_times(cells: pl.Series) -> pl.Series:
    return cells.str.replace(r"[T ]\d\d?:\d\d.*$", "")


def in_order_of_time(column: str, values: list[str]) -> list[str] | None:
    """Sort dates, months or numbered periods, the oldest first. None unless all are such."""
    texts = pl.Series(values, dtype=pl.String)
    parser = Profile(column, texts, np.ones(len(texts), np.int64), len(texts)).parser
    if isinstance(parser, DateParser):
        days = parser.parse(texts)
        is_clock_time = texts.str.contains(r"^\d+:").any()
        if not (days.has_nulls() or is_clock_time):
            return texts.gather(days.arg_sort()).to_list()
    lowered = texts.str.to_lowercase()
    if lowered.is_in(_MONTHS).all():
        return sorted(values, key=lambda value: _MONTHS.index(value.lower()))
    is_of_time = _PERIOD_NAME.search(name_in_words(column)) or all(
        map(_PERIOD_VALUE.search, lowered)
    )
    return in_order_of_numbers(values) if is_of_time else None


def in_order_of_numbers(values: list[str]) -> list[str] | None:
    """Put week 2 before week 10, and let a year count first. None if they differ in their words."""

    def numbers_in(value: str) -> list[float]:
        quarter_last = re.sub(r"(?i)\b([qh][1-4])(.*)", r"\2 \1", value)
        numbers = sorted(re.findall(r"\d+", quarter_last), key=lambda number: len(number) != 4)
        return list(map(float, numbers))

    wordings = {re.sub(r"\d+", "", value) for value in values}
    return sorted(values, key=numbers_in) if len(wordings) == 1 else None


def newest_rows(columns: Columns) -> tuple[str, pl.Series] | None:
    """Name and mark the latest fifth of the rows, by the first column of times."""
    for name, cells in columns.items():
        if looks_like_age(name) or looks_sensitive(name):  # A date of birth.
            continue
        days = without_times(cells).set(cells.str.contains(r"^\W*(?i:na|n/a|null|nan)?$"), None)
        periods = distinct(days) if days.n_unique() <= _MOST_PERIODS else []
        if len(periods) < 2 or not in_order_of_time(name, periods[:100]):
            continue
        if order := in_order_of_time(name, periods):
            places = days.cast(pl.Enum(order)).to_physical()
            first = max(int(places.quantile(1 - _NEWEST_SHARE, "higher") or 0), 1)
            return f"{name} from {order[first]} on", (places >= first).fill_null(False)
    return None
