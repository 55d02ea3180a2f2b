"""How a column's values were spelled, so that new rows can be spelled the same way.

A ZIP code 02134 or a price 12.50 loses its zeros in a data frame. Without them the model would see
another prompt than the run's, and might answer differently.
"""

import re
from collections.abc import Sequence
from typing import Any

_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?")

Style = dict[str, Any]


def learn_style(values: Sequence[str]) -> Style | None:
    """A style that would leave each of these distinct values as it is, if there is one."""
    if {value.lower() for value in values} <= {"true", "false"}:
        spellings = {value.lower(): value for value in values}
        return {"spellings": spellings} if len(spellings) == len(values) else None
    numbers = [value for value in values if _NUMBER.fullmatch(value)]
    if not numbers:
        return None
    parts = [number.lstrip("-").partition(".") for number in numbers]
    padded = [len(whole) for whole, _, _ in parts if len(whole) > 1 and whole[0] == "0"]
    style = {"digits": max(padded, default=1), "decimals": min(len(part[2]) for part in parts)}
    return style if all(restyle(number, style) == number for number in numbers) else None


def restyle(value: str, style: Style) -> str:
    """Only zeros and letter case change; a number's value never does."""
    if "spellings" in style:
        return str(style["spellings"].get(value.lower(), value))
    if not _NUMBER.fullmatch(value):
        return value
    whole, _, fraction = value.lstrip("-").partition(".")
    whole = whole.lstrip("0").rjust(style["digits"], "0")
    fraction = fraction.rstrip("0").ljust(style["decimals"], "0")
    sign = "-" if value.startswith("-") else ""
    return f"{sign}{whole}.{fraction}" if fraction else sign + whole
