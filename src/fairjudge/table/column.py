"""A column's kind and format, learned once from a run's table and used by every reader.

A cell stays the text that the user wrote, because prompts and hashes are made of it. So 7 for 007,
or a date in another form, would be another prompt than the run's, and might get another answer.
New cells are therefore spelled as the run's were, whether a file, a frame or a request gave them.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from itertools import compress, cycle
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from fairjudge.connectors.tables.grid import plain
from fairjudge.core.arrays import Floats
from fairjudge.settings.data import Kind
from fairjudge.table.formats import DateFormat, NumberFormat
from fairjudge.table.kinds import Profile
from fairjudge.table.parsers import DateParser, NumberParser, Parser, numbers_of
from fairjudge.table.ranges import plausible_days, plausible_numbers

EMPTY = "missing"
"""What a prompt shows for an empty cell."""
# pandas reads each of these as an empty cell, so a file and its frame must be treated alike.
BLANK_WORDS = [
    *("NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
]

_SAMPLE = 2000
_MOST_SPELLINGS = 1000
_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--")

_TEXT = "is text, where the run had numbers"
_OTHER_NUMBER = "is a number that cannot be written as the run's were"
_THOUSANDS = "has a point that may mark decimals or thousands"
_NO_DATE = "is no date, or could be either of two"
_FAR_OUTSIDE = "is far outside all that the run saw"
FAULTS = (_TEXT, _OTHER_NUMBER, _THOUSANDS, _NO_DATE, _FAR_OUTSIDE)
"""The doubts that leave a row without an answer."""


class Read(NamedTuple):
    text: str
    doubt: str | None = None
    """How the value is unlike the run's, in words that follow the column's name."""


class Column(BaseModel, frozen=True):
    """How one column is read. It is saved with a classifier."""

    name: str
    kind: Kind
    summary: str = ""
    is_prose: bool = False
    """Whether it holds sentences that are worth embedding."""
    parser: Parser | None = None
    """For numbers and dates: what gives each cell's number."""
    plausible: tuple[float, float] | None = None
    """The lowest and the highest of those numbers that get an answer."""
    number: NumberFormat | None = None
    """How it writes numbers. A category or an identifier may be written in digits too."""
    date: DateFormat | None = None
    spellings: list[str] = []
    """The run's values that the format would not give, the commonest first. For categories, all."""
    is_closed: bool = False
    """Whether the run had so few rare categories that a new one is worth a note."""
    rewrites: Literal["all", "plain numbers", "nothing"] = "all"
    """Which new values are spelled as the run's: none, if those were too irregular to learn."""
    blanks: list[str] = []
    """Its words for a missing value, the commonest first."""
    is_masked: bool = False
    """Whether personal details in its cells are masked, as they were in the run's."""
    groups: list[str] | None = None
    """For a protected column that was not cut into ranges, its values."""

    def describe(self) -> str:
        """Say its format in a few words, as in "like $12,345". They quote no row's value."""
        return self.summary

    def numbers(self, cells: pl.Series | Sequence[str]) -> Floats:
        """Return each cell's number, or a date's days since 1970. NaN if blank or unreadable."""
        return numbers_of(cells, self.parser) if self.parser else np.full(len(cells), np.nan)

    @property
    def empty_words(self) -> set[str]:
        """What an empty cell may hold. A word for a missing value counts, unless the run had it."""
        return set(BLANK_WORDS).difference(self.blanks) | {"", EMPTY}

    @property
    def own_blank(self) -> str:
        """The run's word for an empty cell."""
        return self.blanks[0] if self.blanks and EMPTY not in self.blanks else EMPTY

    def read(self, values: Sequence[str]) -> dict[str, Read]:
        """Spell each of these different values as the run's table would have."""
        if self.groups is not None:
            unseen = "is a group that the run never saw"
            return {v: Read(v, None if v in self.groups else unseen) for v in values}
        known = set(self.spellings)
        respelled = self._respelled([value for value in values if value not in known])
        read = {value: respelled.get(value) or Read(value) for value in values}
        for value in compress(values, self._is_far([text for text, _ in read.values()])):
            if read[value].doubt not in FAULTS:
                read[value] = Read(read[value].text, _FAR_OUTSIDE)
        return read

    def unusual(self, values: Sequence[str]) -> Collection[str]:
        """Leave out the known categories and the plain numbers that `read` would not touch."""
        if not self.plausible:
            return set(values).difference(self.spellings)
        if not self.number or self.spellings:
            return values
        return {*self.number.not_plain(values), *compress(values, self._is_far(values))}

    def _is_far(self, texts: Sequence[str]) -> list[bool]:
        if not (self.plausible and texts):
            return []
        numbers = self.numbers(texts)
        is_far: list[bool] = (
            (numbers < self.plausible[0]) | (numbers > self.plausible[1])
        ).tolist()
        return is_far

    def _respelled(self, values: Sequence[str]) -> dict[str, Read]:
        """Read values that are not among `spellings`."""
        if not values:
            return {}
        regular = _in_format(self.number or self.date, [*self.spellings, *values])
        spelling_of = {regular[old] or spelling_key(old): old for old in reversed(self.spellings)}
        read = {}
        for value, has_number in zip(values, np.isfinite(self.numbers(values)), strict=True):
            spelling = spelling_of and spelling_of.get(regular[value] or spelling_key(value))
            read[value] = (
                Read(spelling) if spelling else self._new(value, regular[value], has_number)
            )
        return read

    def _new(self, value: str, regular: str | None, has_number: bool) -> Read:
        if self.rewrites == "plain numbers":
            if re.fullmatch(r"-?\d+(\.\d+)?", value):
                return Read(regular or value)
            is_text = self.kind == "number" and not re.fullmatch(r"[-+.\deE]+", value)
            return Read(value, _TEXT if is_text else None)
        if regular is not None:
            doubt = self.number.doubt_about(value) if self.number else None
            if doubt and self._may_be_thousands(value):
                doubt = _THOUSANDS
            return Read(regular if self.rewrites == "all" else value, doubt)
        text = _tidied(value) if self.rewrites == "all" else value
        if has_number and not (self.number or self.date):
            return Read(text)
        if self.kind == "number":
            has_no_letters = re.fullmatch(r"[^a-zA-Z]*\d[^a-zA-Z]*", value)
            return Read(text, _OTHER_NUMBER if has_no_letters else _TEXT)
        if self.kind == "date":
            return Read(text, "is not written as the run's dates were" if has_number else _NO_DATE)
        is_odd = self.is_closed or self.number or self.date
        return Read(text, "has a value that the run never saw" if is_odd else None)

    def _may_be_thousands(self, value: str) -> bool:
        """Say whether 7.298 may mean 7298. A frame gives 7.300 as 7.3."""
        match = re.fullmatch(r"\D*(\d{1,3}\.(\d{1,3}))\D*", value)
        if not match or self.kind != "number":
            return False
        if not self.plausible:
            return len(match[2]) == 3
        return 1000 * float(match[1]) <= max(map(abs, self.plausible))


def learn_columns(
    cells: Mapping[str, pl.Series],
    kinds: Mapping[str, Kind] = {},
    comma_columns: Collection[str] = (),
    groups: Collection[str] = (),
) -> dict[str, Column]:
    """Learn how to read each column from its cells in all rows, labelled or not.

    `kinds` overrule what the values suggest. `comma_columns` had decimal commas in their file.
    `groups` are the protected columns that were not cut into ranges.
    """
    return {
        name: _learn(name, column, kinds.get(name), name in comma_columns, name in groups)
        for name, column in cells.items()
    }


def learn_from_rows(rows: Sequence[Mapping[str, str]], names: Sequence[str]) -> dict[str, Column]:
    """Do as `learn_columns`, for rows that each map a column's name to its cell."""
    cells = {name: pl.Series([row[name] for row in rows], dtype=pl.String) for name in names}
    return learn_columns(cells)


def is_blank(cells: pl.Series) -> pl.Series:
    return cells.is_in([EMPTY, *BLANK_WORDS]).fill_null(True)


def _learn(
    name: str, cells: pl.Series, given: Kind | None, had_commas: bool, is_group: bool
) -> Column:
    tally = cells.fill_null(EMPTY).alias("value").value_counts()
    tally = tally.sort("count", "value", descending=[True, False])
    is_a_blank = is_blank(tally["value"])
    blanks = tally["value"].filter(is_a_blank).to_list()
    values, counts = tally.filter(~is_a_blank)
    profile = Profile(name, values, counts.to_numpy().astype(np.int64), len(cells))
    kind = given or ("category" if is_group else profile.kind())
    parser = profile.parser_for(kind) if given else profile.parser
    if kind not in ("number", "date"):
        parser = None
    column = Column(
        name=name,
        kind=kind,
        is_prose=kind == "text" and (given == "text" or profile.is_prose),
        parser=parser,
        plausible=_plausible(parser, profile) if parser else None,
        blanks=blanks,
    )
    spelling = {"groups": sorted(values)} if is_group else _spelling(column, profile, had_commas)
    return column.model_copy(update={"summary": _summary(column, profile), **spelling})


def _plausible(parser: Parser, profile: Profile) -> tuple[float, float] | None:
    numbers = np.repeat(numbers_of(profile.values, parser), profile.counts)
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return None
    return plausible_days(numbers) if parser.kind == "date" else plausible_numbers(numbers)


def _spelling(column: Column, profile: Profile, had_commas: bool) -> dict[str, object]:
    """Learn the fields by which new values are spelled as these."""
    values: list[str] = profile.values.to_list()
    sample = values[:: len(values) // _SAMPLE + 1]
    number = NumberFormat.learn(sample, had_commas)
    date = None if number else DateFormat.learn(sample)
    has_decimal_comma = isinstance(column.parser, NumberParser) and column.parser.has_decimal_comma
    if (number or date) and not has_decimal_comma:
        regular = _in_format(number or date, values)
        unwritten = [value for value in values if regular[value] is None]
        # A format that cannot write all the column's numbers would doubt good new ones.
        if not np.isfinite(column.numbers(unwritten)).any():
            odd = {
                regular[value] or spelling_key(value) for value in values if regular[value] != value
            }
            spellings = [v for v in values if (regular[v] or spelling_key(v)) in odd] if odd else []
            if len(spellings) > _MOST_SPELLINGS:
                return {"number": number, "date": date, "rewrites": "nothing"}
            return {"number": number, "date": date, "spellings": spellings}
    rows = profile.counts.sum()
    if column.kind == "category" and len(values) <= min(_MOST_SPELLINGS, rows / 2):
        return {"spellings": values, "is_closed": bool((profile.counts == 1).sum() <= rows / 100)}
    is_tidy = all(_tidied(value) == value for value in values)
    rewrites = "all" if is_tidy else "nothing"
    if not column.parser:
        return {"rewrites": rewrites}
    unread = profile.values.filter(np.isnan(column.numbers(values)))
    return {"rewrites": rewrites, "spellings": unread.head(_MOST_SPELLINGS).to_list()}


def _summary(column: Column, profile: Profile) -> str:
    if column.kind == "identifier":
        return profile.identifier_shape or f"{len(profile.values):,} different values"
    if column.kind == "text":
        return "sentences" if column.is_prose else "a few words"
    is_read = np.isfinite(column.numbers(profile.values))
    if not is_read.any():
        return "1 value" if len(profile.values) == 1 else f"{len(profile.values):,} values"
    example = profile.values.filter(is_read)[0]
    if isinstance(column.parser, DateParser):
        summary = "times" if re.match(r"\d+:", example) else column.parser.describe()
    else:
        digits = cycle("1234567890")
        summary = "like " + re.sub(r"\d", lambda digit: next(digits), example)
    unread = profile.counts[~is_read].sum()
    return f"{summary}; {unread:,} unreadable, taken as blank" if unread else summary


def _in_format(
    written: NumberFormat | DateFormat | None, values: Sequence[str]
) -> dict[str, str | None]:
    """Write each value in a column's format, if it has one and the value fits."""
    texts = [value if value.isascii() else _tidied(value, "NFKC") for value in values]
    regular = written.write_all(texts) if written else {}
    return {value: regular.get(text) for value, text in zip(values, texts, strict=True)}


def _tidied(value: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    """Remove what differs between two copies of a text but cannot be seen."""
    if value.isascii() and "  " not in value:
        return value
    spaced = re.sub("[\u00a0\u202f]", " ", re.sub("[\ufeff\u200b]", "", value))
    return re.sub(r" {2,}", " ", unicodedata.normalize(form, spaced))


def spelling_key(value: str) -> str:
    """Return what is equal for two spellings of one category."""
    text = plain(unicodedata.normalize("NFKC", value)).translate(_TYPOGRAPHY)
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", text)
