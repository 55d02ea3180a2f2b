"""From text to numbers that keep their order: amounts such as $40,100, and dates."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from fairjudge.core.arrays import Floats

_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN"
    r"|ZAR|KRW|SGD|HKD|AED|TRY|NGN|KES|IDR|PHP|THB|R[sp]\.?|kr\.?"
)
_AMOUNT = (
    rf"^[(+-]? ?(?P<currency>{_CURRENCY})? ?[(+-]? ?"
    r"(?P<digits>(?:[1-9][0-9]{0,2}(?:[, '’][0-9]{2,3})*[, '’][0-9]{3}|[0-9]*)\.?[0-9]*)"
    r"(?P<scale>(?:[kKM]|bn)\b)?\)? ?"
    r"(?P<unit>[\p{L}\p{Sc}%°/][\p{L}\p{Sc}/.,]*[23]?(?: \p{L}+)?)?[)-]?$"
)
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]+)?")
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9}
_SYMBOLS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£"}

_TIME = (
    r"(?P<hour>[0-9]+):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))? ?"
    r"(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|[a-z]{1,3}t)? ?"
    r"(?:(?P<zone_sign>[+-])(?P<zone_hours>[0-9]{2}):?(?P<zone_minutes>[0-9]{2})?)?"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_FILLER = r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(?:of|at)\b|([0-9])(?:st|nd|rd|th|t)\b"
_QUARTERS = {"q1": " jan ", "q2": " apr ", "q3": " jul ", "q4": " oct "}
_ORDERS = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %m %Y", "%m %d %Y", "%d %m %y"),
    *("%m %d %y", "%d %b %y", "%b %d %y", "%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b %y"),
)
_PART_NAMES = {"%Y": "year", "%y": "year", "%m": "month", "%b": "month", "%d": "day"}
_SECONDS_A_DAY = 86_400


class NumberParser(BaseModel, frozen=True):
    """Reads 40100, $40,100.00, (1,200), 1.2M, 15% and 12 kg. A unit must be the column's."""

    kind: Literal["number"] = "number"
    unit: str = ""
    has_decimal_comma: bool = False

    @classmethod
    def learn(cls, values: pl.Series) -> "NumberParser":
        """Find the unit and the decimal mark by which most of these values can be read."""
        if values.cast(pl.Float64, strict=False).null_count() == 0:
            return cls()
        with_point = _amounts(values, has_decimal_comma=False)
        with_comma = _amounts(values, has_decimal_comma=True)
        # 1,250 can be read either way. One mistyped cell must not decide for all such.
        fits_point = with_point["number"].is_not_null()
        fits_comma = with_comma["number"].is_not_null()
        has_comma = (fits_comma & ~fits_point).sum() > max((fits_point & ~fits_comma).sum(), 1)
        units = (with_comma if has_comma else with_point).drop_nulls()["unit"]
        unit = units.filter(units != "").mode().sort().first()
        return cls(unit=str(unit or ""), has_decimal_comma=has_comma)

    def parse(self, cells: pl.Series) -> pl.Series:
        """Return a finite number for each cell, or null."""
        numbers = cells.cast(pl.Float64, strict=False)
        if self.has_decimal_comma:  # To Polars, 1.250 has decimals.
            numbers = self._in_own_unit(cells).fill_null(numbers)
        elif numbers.null_count() > cells.null_count():
            unread = numbers.is_null().arg_true()
            numbers = numbers.scatter(unread, self._in_own_unit(cells.gather(unread)))
        is_finite = np.isfinite(numbers.to_numpy())
        return numbers if is_finite.all() else numbers.scatter(np.flatnonzero(~is_finite), None)

    def _in_own_unit(self, cells: pl.Series) -> pl.Series:
        has_own_unit = pl.col("unit").is_in(["", self.unit])
        amounts = _amounts(cells, self.has_decimal_comma)
        return amounts.select(pl.when(has_own_unit).then("number")).to_series()


def _amounts(cells: pl.Series, has_decimal_comma: bool) -> pl.DataFrame:
    """Split each cell into its `number` and its `unit`, which is spelled in one way."""
    text = cells.str.normalize("NFKC").str.replace_all("[−–]", "-")
    if has_decimal_comma:
        text = text.str.replace_many({",": ".", ".": ","})
    size = pl.col("digits").str.replace_all("[, '’]", "").cast(pl.Float64, strict=False)
    scale = pl.col("scale").replace_strict(_SCALES, default=1.0)
    sign = pl.when(text.str.contains("[(-]")).then(-1).otherwise(1)
    unit = pl.coalesce("currency", "unit", pl.lit("")).str.to_lowercase().replace(_SYMBOLS)
    singular = unit.str.replace(r"(..)s?[.,]$|(..)s$", "$1$2")
    parts = text.str.extract_groups(_AMOUNT).struct.unnest()
    return parts.select(number=sign * size * scale, unit=singular)


class DateParser(BaseModel, frozen=True):
    """Reads dates, times, months and quarters as days since 1970."""

    kind: Literal["date"] = "date"
    orders: tuple[str, ...]
    """The orders of year, month and day to try, as for `strptime` with spaces between them."""

    @classmethod
    def learn(cls, values: pl.Series) -> "DateParser":
        """Find the orders that these values need. A single 13/01 settles day against month."""
        days = _day_texts(values).unique()
        fits = {order: _days(days, order).is_not_null() for order in _ORDERS}
        unread = pl.repeat(True, len(days), eager=True)
        orders = []
        for order in sorted(fits, key=lambda order: -fits[order].sum()):
            if (fits[order] & unread).any():
                orders.append(order)
                unread = unread & ~fits[order]
        # Frames and databases give the first order, however the run's table wrote its dates.
        return cls(orders=tuple(dict.fromkeys([*orders, _ORDERS[0]])))

    def parse(self, cells: pl.Series) -> pl.Series:
        """Return a finite number for each cell, or null. A time alone is a fraction of a day."""
        texts = _day_texts(cells)
        days = pl.coalesce([pl.lit(_days(texts, order)) for order in self.orders])

        def part(name: str) -> pl.Expr:
            return pl.col(name).cast(pl.Float64).fill_null(0)

        afternoon = pl.col("half").replace_strict({"a": 0, "p": 12}, default=None)
        hour = (part("hour") % 12 + afternoon).fill_null(part("hour"))
        zone_sign = pl.when(pl.col("zone_sign") == "-").then(-1).otherwise(1)
        zone = zone_sign * (60 * part("zone_hours") + part("zone_minutes"))
        time = (60 * (60 * hour + part("minute") - zone) + part("second")) / _SECONDS_A_DAY
        is_time_alone = pl.lit(texts == "") & pl.col("hour").is_not_null()
        parts = cells.str.to_lowercase().str.extract_groups(_TIME).struct.unnest()
        return parts.select(pl.when(is_time_alone).then(time).otherwise(days + time)).to_series()

    def describe(self) -> str:
        return "-".join(_PART_NAMES[part] for part in self.orders[0].split())


def _day_texts(cells: pl.Series) -> pl.Series:
    """Keep only year, month and day: `Friday, January 5th, 2024 10:30` gives `jan 5 2024`."""
    text = cells.str.normalize("NFKC").str.to_lowercase().str.replace(_TIME, " ")
    text = text.str.replace_all(_FILLER, "$1").str.replace(_MONTH, " $1 ")
    text = text.str.replace_many(_QUARTERS).str.replace_all("[-/., 年月日년월일]+", " ")
    return text.str.strip_chars()


def _days(texts: pl.Series, order: str) -> pl.Series:
    if "%d" not in order:
        return _days(texts + " 1", f"{order} %d")
    # strptime alone would take 1.2.3 for a date, and 24 for the year 24.
    digits = {"%Y": "[12][0-9]{3}", "%y": "[0-9]{2}", "%b": "[a-z]{3}"}
    shape = " ".join(digits.get(part, "[0-9]{1,2}") for part in order.split())
    return texts.str.extract(f"^({shape})$").str.to_date(order, strict=False).cast(pl.Float64)


Parser = NumberParser | DateParser


def numbers_of(cells: pl.Series | Sequence[str], parser: Parser) -> Floats:
    """Return each cell's number, or NaN where it is blank or cannot be read."""
    has_points = isinstance(parser, NumberParser) and not parser.has_decimal_comma
    is_plain = isinstance(cells, list) and all(cells) and all(map(_PLAIN_NUMBER.fullmatch, cells))
    if has_points and is_plain:
        return np.array(cells, float)  # For a single row, this is many times as fast.
    return parser.parse(pl.Series(cells, dtype=pl.String)).to_numpy()
