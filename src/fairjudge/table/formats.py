"""How a column writes its numbers or its dates: learned from its values, and applied to others."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal

from pydantic import BaseModel

from fairjudge.table.dates import Written, days_of, readings_of

_NUMBER = re.compile(
    r"(?P<sign>[+-]?)(?P<prefix>[€$£] ?)?(?P<late_sign>-?)(?=\.?\d)"
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[, '’])\d{3}(?:(?P=mark)\d{3})*|\d{0,40})"
    r"(?:\.(?P<fraction>\d{1,40}))?(?:[eE](?P<exponent>[+-]?\d{1,2}))?(?P<suffix> ?[%€$£])?",
    re.ASCII,
)
_PLAIN_NUMBER = re.compile(r"(?:0|[1-9]\d{0,39})(?:\.\d{0,39}[1-9])?", re.ASCII)
_WITH_DECIMAL_COMMA = re.compile(r"\D*\d[\d. ]*,\d+\D*")
# From here on, a floating-point number no longer holds every whole number.
_EXACT_UP_TO = 2**53


def _commonest(values: Iterable[str]) -> str:
    return max(counts := Counter(values), key=counts.__getitem__, default="")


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
        """None unless most of the values are numbers."""
        parts = [found.groupdict("") for found in map(_NUMBER.fullmatch, values) if found]
        if len(parts) <= len(values) / 2:
            return None
        lengths = [len(one["whole"]) for one in parts]
        is_padded = any(re.match(r"0\d", one["whole"]) for one in parts)
        return cls(
            digits=min(lengths) if is_padded else 1,
            decimals=min(len(one["fraction"]) for one in parts),
            is_whole=not any(one["fraction"].strip("0") or one["exponent"] for one in parts),
            thousands=_commonest(one["mark"] for one in parts if len(one["whole"]) > 3),
            plus=_commonest(one["sign"] for one in parts if one["sign"] != "-"),
            prefix=_commonest(one["prefix"] for one in parts),
            suffix=_commonest(one["suffix"] for one in parts),
            had_commas=had_commas,
        )

    def write_all(self, values: Sequence[str]) -> dict[str, str | None]:
        """As `write`. Most columns hold plain numbers, which stay as they are and need no parsing."""
        stays_plain = self.write("0") == "0" and self.write("1000.5") == "1000.5"
        return {
            value: value if stays_plain and _PLAIN_NUMBER.fullmatch(value) else self.write(value)
            for value in values
        }

    def write(self, value: str) -> str | None:
        """The same number in this format. None if it is none, or could be another."""
        text = value.replace("−", "-")
        if self.had_commas and _WITH_DECIMAL_COMMA.fullmatch(text):
            text = re.sub(r"(?<=\d)[. ](?=\d)", "", text).replace(",", ".")
        if not (found := _NUMBER.fullmatch(text)):
            return None
        part = found.groupdict("")
        unit, own_unit = (
            (part["prefix"] + part["suffix"]).strip(),
            (self.prefix + self.suffix).strip(),
        )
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
        if not self.is_whole or not (found := _NUMBER.fullmatch(value)) or found["mark"]:
            return None
        number = Decimal(f"0{found['whole']}.{found['fraction'] or ''}e{found['exponent'] or 0}")
        if number != number.to_integral_value():
            return "has decimals, where the run had whole numbers"
        is_rounded = found["exponent"] and number.as_tuple().exponent != 0
        if is_rounded or (found["fraction"] and number >= _EXACT_UP_TO):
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
        """None unless most of the values are dates of one format."""
        parts = [found for found in map(Written.of, values) if found]
        fits = Counter(form for one in parts for form in readings_of(one.day))
        if (most := max(fits.values(), default=0)) <= len(values) / 2:
            return None
        return cls(
            days=[form for form, count in fits.items() if count == most],
            is_padded=not any(re.search(r"(?<!\d)\d(?!\d)", one.day) for one in parts),
            mark=_commonest(one.mark for one in parts),
            has_seconds=any(one.second for one in parts),
            fraction_digits=min(len(one.fraction) for one in parts),
            zones=sorted({one.zone for one in parts} - {""}),
        )

    def write_all(self, values: Sequence[str]) -> dict[str, str | None]:
        """The same moments in this format. None for one that is none, or could be another."""
        parts = {value: Written.of(value) for value in values}
        days = days_of({one.day for one in parts.values() if one}, self.days)
        written = {text: self._day(text, day) for text, day in days.items()}
        found: dict[str, str | None] = dict.fromkeys(values)
        for value, one in parts.items():
            if one and (day := written[one.day]) and (time := self._time(one)) is not None:
                found[value] = day + time
        return found

    def _day(self, text: str, day: date | None) -> str | None:
        if day is None:
            readings = readings_of(text)
            # Whichever way round the run meant its days, this one is written as they were.
            is_alike = len(self.days) > 1 and readings.keys() == set(self.days)
            forms = {readings[form].strftime(form) for form in self.days} if is_alike else set()
        else:
            is_whole = day.day == 1 or "%d" in self.days[0]
            forms = {day.strftime(form) for form in self.days} if is_whole else set()
        if len(forms) != 1:
            return None
        return (
            forms.pop()
            if self.is_padded
            else re.sub(r"(?<!\d)0(?=\d(\D|$))", "", forms.pop(), count=2)
        )

    def _time(self, one: Written) -> str | None:
        zone = next((own for own in self.zones if _offset(own) == _offset(one.zone)), "")
        if bool(zone) != bool(self.zones) or bool(zone) != bool(one.zone):
            return None
        hour, minute, second, _ = one.clock
        if not self.mark:
            return None if any(one.clock) else ""
        fraction = one.fraction.rstrip("0").ljust(self.fraction_digits, "0")
        seconds = f":{second:02}" if self.has_seconds or second or fraction else ""
        return f"{self.mark}{hour:02}:{minute:02}{seconds}{fraction and '.'}{fraction}{zone}"


def _offset(zone: str) -> str:
    return re.sub(r"[ :]", "", zone).replace("UTC", "Z").replace("Z", "+00").ljust(5, "0")
