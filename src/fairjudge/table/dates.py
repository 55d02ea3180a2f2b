"""Dates and times, as people write them."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y"),
    *("%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
    *("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"),
)
_WRITTEN = re.compile(
    r"(?P<day>(?=.*\d\d)(?:\d{1,4}|[A-Za-z]{3,9})(?:(?:, |[-/. ])(?:\d{1,4}|[A-Za-z]{3,9})){1,2}?)"
    r"(?:(?P<mark>[T ])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?"
    r"(?P<zone> ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?)?"
)


class Written(NamedTuple):
    """The parts of a text that has the shape of a date. Those of the time may be empty."""

    day: str
    mark: str
    hour: str
    minute: str
    second: str
    fraction: str
    zone: str

    @classmethod
    def of(cls, text: str) -> "Written | None":
        match = _WRITTEN.fullmatch(text)
        return cls(**match.groupdict("")) if match else None

    @property
    def clock(self) -> tuple[int, int, int, float]:
        whole = int(self.hour or 0), int(self.minute or 0), int(self.second or 0)
        return *whole, float(f"0.{self.fraction}")


@lru_cache(maxsize=100_000)
def readings_of(day: str) -> dict[str, date]:
    """Read a day by each format that fits. There is none for a day that does not exist."""
    by_format = {}
    marks = re.sub(r"\w", "", day)
    for form in DAY_FORMATS:
        if re.sub(r"%\w", "", form) == marks:
            try:
                by_format[form] = datetime.strptime(day, form).date()
            except ValueError:
                continue
    return by_format


def days_of(texts: Iterable[str], preferred: Sequence[str] = ()) -> dict[str, date | None]:
    """What each day means, given the others. None if it is none, or if 05/01 could be either.

    A column writes day and month in one order, so a single 13/01 settles it. Failing that, the
    `preferred` formats do.
    """
    readings = {text: readings_of(text) for text in texts}
    certain = {form for by_format in readings.values() if len(by_format) == 1 for form in by_format}
    days: dict[str, date | None] = {}
    for text, by_format in readings.items():
        forms = by_format.keys() & certain or by_format.keys() & preferred or by_format.keys()
        meant = {by_format[form] for form in forms}
        days[text] = meant.pop() if len(meant) == 1 else None
    return days
