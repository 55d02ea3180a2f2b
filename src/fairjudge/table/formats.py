"""How a column writes its numbers or dates, so that new cells give the prompts that the run's did."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from pydantic import BaseModel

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
_NUMBER = re.compile(
    r"(?P<sign>[+-]?)(?P<prefix>[€$£] ?)?(?P<late_sign>-?)(?=\.?\d)"
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[, '’])\d{3}(?:(?P=mark)\d{3})*|\d{0,40})"
    r"(?:\.(?P<fraction>\d{1,40}))?(?:[eE](?P<exponent>[+-]?\d{1,2}))?(?P<suffix> ?[%€$£])?",
    re.ASCII,
)
_WITH_DECIMAL_COMMA = re.compile(r"\D*\d[\d. ]*,\d+\D*")
# From here on, a floating-point number no longer holds every whole number.
_EXACT_UP_TO = 2**53


class _DateParts(NamedTuple):
    """The parts of a text that has the shape of a date. Those of the time may be empty."""

    day: str
    mark: str
    hour: str
    minute: str
    second: str
    fraction: str
    zone: str

    @classmethod
    def of(cls, text: str) -> "_DateParts | None":
        match = _WRITTEN.fullmatch(text)
        return cls(**match.groupdict("")) if match else None

    @property
    def clock(self) -> tuple[int, int, int, float]:
        whole = int(self.hour or 0), int(self.minute or 0), int(self.second or 0)
        return *whole, float(f"0.{self.fraction}")


@lru_cache(maxsize=100_000)
def _readings_of(day: str) -> dict[str, date]:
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


def _days_of(texts: Iterable[str], preferred: Sequence[str]) -> dict[str, date | None]:
    """What each day means, given the others. None if it is none, or if 05/01 could be either.

    A column writes day and month in one order, so a single 13/01 settles it. Failing that, the
    `preferred` formats do.
    """
    readings = {text: _readings_of(text) for text in texts}
    certain = {form for by_format in readings.values() if len(by_format) == 1 for form in by_format}
    days: dict[str, date | None] = {}
    for text, by_format in readings.items():
        forms = by_format.keys() & certain or by_format.keys() & preferred or by_format.keys()
        meant = {by_format[form] for form in forms}
        days[text] = meant.pop() if len(meant) == 1 else None
    return days


def _commonest(values: Iterable[str]) -> str:
    counts = Counter(values)
    return max(counts, key=counts.__getitem__, default="")


class NumberFormat(BaseModel):
    digits: int = 1
    """The fewest before the point, as in a ZIP code."""
    decimals: int = 0
    """The fewest after it."""
    is_whole: bool = False
    thousands: str = ""
    plus: str = ""
    prefix: str = ""
    suffix: str = ""
    had_commas: bool = False
    """Whether its file had decimal commas."""

    @classmethod
    def learn(cls, values: Sequence[str], had_commas: bool) -> "NumberFormat | None":
        """Learn the format, or return None unless most of the values are numbers."""
        parts = [match.groupdict("") for match in map(_NUMBER.fullmatch, values) if match]
        if len(parts) <= len(values) / 2:
            return None
        lengths = [len(part["whole"]) for part in parts]
        is_padded = any(re.match(r"0\d", part["whole"]) for part in parts)
        return cls(
            digits=min(lengths) if is_padded else 1,
            decimals=min(len(part["fraction"]) for part in parts),
            is_whole=not any(part["fraction"].strip("0") or part["exponent"] for part in parts),
            thousands=_commonest(part["mark"] for part in parts if len(part["whole"]) > 3),
            plus=_commonest(part["sign"] for part in parts if part["sign"] != "-"),
            prefix=_commonest(part["prefix"] for part in parts),
            suffix=_commonest(part["suffix"] for part in parts),
            had_commas=had_commas,
        )

    def write_all(self, values: Sequence[str]) -> dict[str, str | None]:
        written: dict[str, str | None] = {value: value for value in values}
        return written | {value: self.write(value) for value in self.not_plain(values)}

    def not_plain(self, values: Sequence[str]) -> list[str]:
        """Leave out the plain numbers that are in this format already, and raise no doubt."""
        if self.digits > 1 or self.thousands or self.plus or self.prefix or self.suffix:
            return list(values)
        if self.is_whole:
            fraction = rf"\.0{{{self.decimals}}}" if self.decimals else ""
        elif self.decimals:
            fraction = rf"\.[0-9]{{{self.decimals}}}"
        else:
            fraction = r"(\.[0-9]{0,39}[1-9])?"
        plain_number = re.compile(rf"-?(0|[1-9][0-9]{{0,14}}){fraction}")
        return list(filterfalse(plain_number.fullmatch, values))

    def write(self, value: str) -> str | None:
        """Write the same number in this format. None if it is none, or could be another."""
        text = value.replace("−", "-")
        if self.had_commas and _WITH_DECIMAL_COMMA.fullmatch(text):
            text = re.sub(r"(?<=\d)[. ](?=\d)", "", text).replace(",", ".")
        match = _NUMBER.fullmatch(text)
        if not match:
            return None
        part = match.groupdict("")
        unit = (part["prefix"] + part["suffix"]).strip()
        own_unit = (self.prefix + self.suffix).strip()
        if unit != own_unit and (unit or own_unit == "%"):
            return None
        could_be_decimals = part["whole"].count(",") == 1 and not part["fraction"]
        if could_be_decimals and self.thousands != "," and not self.is_whole:
            return None
        digits = part["whole"].replace(part["mark"] or ",", "")
        number = Decimal(f"0{digits}.{part['fraction']}e{part['exponent'] or 0}")
        whole, _, fraction = f"{number:f}".partition(".")
        whole = f"{int(whole):,}".replace(",", self.thousands).rjust(self.digits, "0")
        fraction = fraction.rstrip("0").ljust(self.decimals, "0")
        sign = "-" if "-" in (part["sign"], part["late_sign"]) else self.plus
        return f"{sign}{self.prefix}{whole}{fraction and '.'}{fraction}{self.suffix}"

    def doubt_about(self, value: str) -> str | None:
        """For a value that can be written, why it may not be the number that was meant."""
        match = _NUMBER.fullmatch(value)
        if not self.is_whole or not match or match["mark"]:
            return None
        number = Decimal(f"0{match['whole']}.{match['fraction'] or ''}e{match['exponent'] or 0}")
        if number != number.to_integral_value():
            return "has decimals, where the run had whole numbers"
        is_rounded = match["exponent"] and number.as_tuple().exponent != 0
        if is_rounded or (match["fraction"] and number >= _EXACT_UP_TO):
            return "may have lost digits on its way here"
        return None


class DateFormat(BaseModel):
    days: list[str]
    """As for `strftime`. There are two if no value showed whether day or month comes first."""
    is_padded: bool = True
    mark: str = ""
    """What stands before the time. Empty if there is none."""
    has_seconds: bool = False
    fraction_digits: int = 0
    zones: list[str] = []

    @classmethod
    def learn(cls, values: Sequence[str]) -> "DateFormat | None":
        """Learn the format, or return None unless most of the values are dates of one format."""
        parts = list(filter(None, map(_DateParts.of, values)))
        fits = Counter(form for part in parts for form in _readings_of(part.day))
        most = max(fits.values(), default=0)
        if most <= len(values) / 2:
            return None
        return cls(
            days=[form for form, count in fits.items() if count == most],
            is_padded=not any(re.search(r"(?<!\d)\d(?!\d)", part.day) for part in parts),
            mark=_commonest(part.mark for part in parts),
            has_seconds=any(part.second for part in parts),
            fraction_digits=min(len(part.fraction) for part in parts),
            zones=sorted({part.zone for part in parts} - {""}),
        )

    def write_all(self, values: Sequence[str]) -> dict[str, str | None]:
        """Write the same moments in this format. None for one that is none, or could be another."""
        parts = {value: _DateParts.of(value) for value in values}
        days = _days_of({part.day for part in parts.values() if part}, self.days)
        written = {text: self._day(text, day) for text, day in days.items()}
        moments: dict[str, str | None] = dict.fromkeys(values)
        for value, part in parts.items():
            day = written[part.day] if part else None
            time = self._time(part) if part else None
            if day and time is not None:
                moments[value] = day + time
        return moments

    def _day(self, text: str, day: date | None) -> str | None:
        if day is None:
            readings = _readings_of(text)
            # Whichever way round the run meant its days, this one is written as they were.
            is_alike = len(self.days) > 1 and readings.keys() == set(self.days)
            forms = {readings[form].strftime(form) for form in self.days} if is_alike else set()
        else:
            is_whole = day.day == 1 or "%d" in self.days[0]
            forms = {day.strftime(form) for form in self.days} if is_whole else set()
        if len(forms) != 1:
            return None
        padded = forms.pop()
        return padded if self.is_padded else re.sub(r"(?<!\d)0(?=\d(\D|$))", "", padded, count=2)

    def _time(self, part: _DateParts) -> str | None:
        zone = next((known for known in self.zones if _offset(known) == _offset(part.zone)), "")
        if bool(zone) != bool(self.zones) or bool(zone) != bool(part.zone):
            return None
        hour, minute, second, _ = part.clock
        if not self.mark:
            return None if any(part.clock) else ""
        fraction = part.fraction.rstrip("0").ljust(self.fraction_digits, "0")
        seconds = f":{second:02}" if self.has_seconds or second or fraction else ""
        return f"{self.mark}{hour:02}:{minute:02}{seconds}{fraction and '.'}{fraction}{zone}"


def _offset(zone: str) -> str:
    return re.sub(r"[ :]", "", zone).replace("UTC", "Z").replace("Z", "+00").ljust(5, "0")
