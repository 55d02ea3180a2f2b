"""From text to numbers in SQL, as `table/parsers.py` does it. Any other text gives NULL."""

import re
from itertools import product

import numpy as np
from sqlglot import exp

from fairjudge.core.arrays import Floats
from fairjudge.export.building import Query, Sql, case, extract, sql
from fairjudge.table.column import FAULTS, Column
from fairjudge.table.parsers import DateParser, NumberParser

_ANY = "[0-9]{1,40}"
_FIRST = "[1-9][0-9]{0,2}"
_PLAIN = rf"^[+-]?(?:{_ANY}|[0-9]{{0,40}}\.{_ANY})(?:[eE][+-]?[0-9]{{1,2}})?$"
# Ways to write the digits: an example, its pattern, and its decimal mark.
_DIGITS = (
    ("1234", _ANY, "."),
    ("1234.5", rf"{_ANY}\.{_ANY}", "."),
    ("1,234", rf"{_FIRST},[0-9]{{3}}", "."),
    ("1,234,567.5", rf"{_FIRST}(?:,[0-9]{{3}}){{1,9}}(?:,[0-9]{{3}}|\.{_ANY})", "."),
    ("12,34,567.5", rf"{_FIRST}(?:,[0-9]{{2}}){{1,9}},[0-9]{{3}}(?:\.{_ANY})?", "."),
    *((f"1{m}234.5", rf"{_FIRST}(?:{m}[0-9]{{3}}){{1,9}}(?:\.{_ANY})?", ".") for m in " '’"),
    *((f"1{m}234", rf"{_FIRST}(?:[{m}][0-9]{{3}}){{1,9}}", ",") for m in " ."),
    ("1.234,5", rf"(?:{_ANY}|{_FIRST}(?:[. ][0-9]{{3}}){{1,9}}),{_ANY}", ","),
)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NUMBERS = dict(zip(_MONTHS, range(1, 13), strict=True), q1=1, q2=4, q3=7, q4=10)
_PARTS = {
    "%Y": "[12][0-9]{3}",
    "%y": "[0-9]{2}",
    "%m": "(?:0?[1-9]|1[0-2])",
    "%b": f"(?:(?:{'|'.join(_MONTHS)})[a-z]*|q[1-4])",
    "%d": "[0-9]{1,2}(?:st|nd|rd|th)?",
}
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_ZONE = "(?: ?(?:z|utc|[+-][0-9]{2}(?::?[0-9]{2})?))?"
_TIME = rf"[0-9]{{1,2}}:[0-9]{{2}}(?::[0-9]{{2}}(?:\.{_ANY})?)?(?: ?[ap]m)?{_ZONE}"


def number_in(query: Query, text: Sql, column: Column) -> Sql:
    """Give a cell's number, or a date's days since 1970. NULL if it is far outside the run's."""
    assert column.parser and column.plausible  # noqa: PT018
    if isinstance(column.parser, DateParser):
        number = _days_in(query, query.let(sql("LOWER($1)", text)), column, column.parser)
    else:
        number = _amount_in(query, text, column, column.parser)
    is_answered: Sql = number.between(*column.plausible)
    if column.number and column.number.is_whole:  # Then 7.298 may mean 7298.
        most = max(map(abs, column.plausible))
        could_be_more = sql("$1 <> FLOOR($1) AND 1000 * ABS($1) <= $2", number, most)
        is_answered &= ~(could_be_more & text.rlike(r"^[^0-9]*[0-9]{1,3}\.[0-9]{1,3}[^0-9]*$"))
    return query.let(case([(is_answered, number)]))


def _amount_in(query: Query, text: Sql, column: Column, parser: NumberParser) -> Sql:
    """Read the digits, and multiply them by what `predict` makes of a 1 in their place."""
    factors = _factors(column, parser.unit)
    is_plain: Sql = text.rlike(_PLAIN) if "1" in factors else exp.false()
    if parser.has_decimal_comma:
        is_plain &= ~text.rlike(r"\.[0-9]{3}$")
    amount = query.let(case([(~is_plain, text)]))
    digits = query.let(extract(amount, "([0-9](?:[0-9., '’]*[0-9])?)"))
    template = "SUBSTR($1, 1, STRPOS($1, $2) - 1) || '1' || SUBSTR($1, STRPOS($1, $2) + LENGTH($2))"
    with_one = query.let(sql(template, amount, digits))
    factor = case(
        (with_one.isin(*(one for one in factors if factors[one] == value)), value)
        for value in dict.fromkeys(factors.values())
    )
    sizes = []
    for example, pattern, mark in _DIGITS:
        size = float(re.sub(f"[^0-9{mark}]", "", example).replace(mark, "."))
        read = _read(column, [one.replace("1", example, 1) for one in factors])
        if np.allclose(read / size, list(factors.values())):
            marks = mark + ".,".replace(mark, "") + " '’"
            sizes.append(
                (digits.rlike(f"^{pattern}$"), sql("TRANSLATE($1, $2, '.')", digits, marks))
            )
    template = "CASE WHEN $1 IS NULL THEN CAST($2 AS DOUBLE) ELSE CAST($3 AS DOUBLE) * $4 END"
    return query.let(sql(template, amount, text, case(sizes), factor))


def _factors(column: Column, own: str) -> dict[str, float]:
    """List the ways in which a 1 may be written in this column, such as -$1k, with their values."""
    units = ["", *"$€£%", "USD", "EUR", "GBP", own, own.upper(), own.title(), own and f"{own}s"]
    forms = ["{unit}{one}", "{unit} {one}", "{one}{unit}", "{one} {unit}", "{unit}-{one}"]
    choices = product(forms, units, ["1", "1k", "1K", "1M", "1bn"])
    amounts = [form.format(unit=unit, one=one).strip() for form, unit, one in choices]
    signs = ["{}", "-{}", "+{}", "−{}", "({})", "{}-"]
    texts = [sign.format(amount) for sign, amount in product(signs, amounts)]
    values = zip(texts, _read(column, texts).tolist(), strict=True)
    return {text: value for text, value in values if np.isfinite(value)}


def _read(column: Column, texts: list[str]) -> Floats:
    """Give the numbers that `predict` finds in these texts, whatever their size, or else NaN."""
    read = column.model_copy(update={"plausible": None, "spellings": []}).read(texts)
    return column.numbers(["" if read[text].doubt in FAULTS else read[text].text for text in texts])


def _days_in(query: Query, text: Sql, column: Column, parser: DateParser) -> Sql:
    """Try the parser's orders in turn. A column that has a format is read by it, and as 2024-01-31."""
    layouts = [order.replace(" ", "[-/., ]+") for order in parser.orders]
    years = (1000, 2999)
    if column.date:
        forms = {f.replace("%B", "%b").replace(".", "[.]") for f in (*column.date.days, "%Y-%m-%d")}
        pairs = product(parser.orders, sorted(forms))
        layouts = [form for order, form in pairs if re.findall("%.", form) == order.split()]
        if "%y" in column.date.days[0]:  # `predict` writes a new date so, and loses its century.
            years = (1970, 2069)
    # All columns share these patterns, since PostgreSQL keeps only 32 compiled ones.
    start = f"^{_WEEKDAY}" + "(?:[0-9a-z]+[-/., ]+)"
    parts = [query.let(extract(text, f"{start}{{{n}}}([0-9]+|[a-z]{{3}}|q.)")) for n in range(3)]
    days = [(text.rlike(f"^{_TIME}$"), exp.convert(0))]
    for layout in layouts:
        pattern = re.sub("%.", lambda name: _PARTS[name[0]], layout)
        day = _day_of(dict(zip(re.findall("%.", layout), parts, strict=False)), years)
        days.append((text.rlike(f"^{_WEEKDAY}{pattern}(?:[t ]{_TIME})?$"), day))
    day = query.let(exp.func("COALESCE", *(case([branch]) for branch in days)))
    time = query.let(case([(~day.is_(exp.null()), extract(text, "([0-9]+:.*)"))]))

    def part(pattern: str) -> Sql:
        return sql("COALESCE(CAST($1 AS DOUBLE), 0)", extract(time, pattern))

    hour = query.let(sql("CAST($1 AS INT)", part("^([0-9]+)")))
    halves = [(time.like("%am%"), hour % 12), (time.like("%pm%"), hour % 12 + 12)]
    zone: Sql = 60 * part("[+-](..)") + part("[+-]..:?([0-9]{2})")
    zone *= case([(time.like("%-%"), -1)], 1)
    seconds = 60 * (60 * case(halves, hour) + part(":(..)") - zone) + part(":..:([0-9.]+)")
    return query.let(day + seconds / 86_400)


def _day_of(texts: dict[str, Sql], years: tuple[int, int]) -> Sql:
    """Give the days since 1970, if the day exists. `texts` are its parts, by names such as %Y."""
    parts = {name: sql("CAST($1 AS INT)", text) for name, text in texts.items()}
    year = parts.get("%Y") or (parts["%y"] + 30) % 100 + 1970
    month = parts.get("%m") or case((texts["%b"].eq(name), n) for name, n in _MONTH_NUMBERS.items())
    day = parts.get("%d", exp.convert(1))
    date = sql("MAKE_DATE($1, $2, 1)", year, month) + (day - 1)
    exists = sql("EXTRACT(DAY FROM $1) = $2", date, day) & year.between(*years)
    return case([(exists, sql("DATE_DIFF('day', DATE '1970-01-01', $1)", date))])
