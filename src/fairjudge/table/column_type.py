"""A column's type, learned once from a run's table, by which new values are read.

The model sees text. So 7 for 007, or a date in another form, would be another prompt than the
run's, and might get another answer. Files, frames and a server's requests all come through here.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from fairjudge.connectors.tables.grid import plain
from fairjudge.table.formats import DateFormat, NumberFormat

_SAMPLE = 2000
_MOST_SPELLINGS = 1000
_IS_TEXT = "is text, where the run had numbers"
_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--")


class Read(NamedTuple):
    text: str
    doubt: str | None = None
    """How the value is unlike the run's, in words that follow the column's name."""


class ColumnType(BaseModel):
    """Numbers, dates, categories, or else free text."""

    number: NumberFormat | None = None
    date: DateFormat | None = None
    spellings: list[str] = []
    """The run's values that the format would not give, the commonest first. For categories, all."""
    is_closed: bool = False
    """Whether the run had so few rare categories that a new one is worth a note."""
    is_tidy: bool = True
    """False if the run's values were too irregular to learn. New ones then stay as written."""

    @classmethod
    def learn(cls, counts: Mapping[str, int], had_commas: bool = False) -> "ColumnType":
        """`counts` has how often each value occurs, the commonest first."""
        values, rows = list(counts), sum(counts.values())
        sample = values[:: len(values) // _SAMPLE + 1]
        number = NumberFormat.learn(sample, had_commas)
        found = cls(number=number, date=None if number else DateFormat.learn(sample))
        if found.number or found.date:
            regular = found._regular(values)
            odd = {regular[value] or _key(value) for value in values if regular[value] != value}
            spellings = [v for v in values if (regular[v] or _key(v)) in odd] if odd else []
            is_tidy = len(spellings) <= _MOST_SPELLINGS
            return found.model_copy(update={"spellings": spellings * is_tidy, "is_tidy": is_tidy})
        if len(values) <= min(_MOST_SPELLINGS, rows / 2):
            return cls(spellings=values, is_closed=Counter(counts.values())[1] <= rows / 100)
        return cls(is_tidy=all(_tidied(value) == value for value in values))

    @classmethod
    def of_earlier_release(cls, style: Mapping[str, Any], has_only_numbers: bool) -> "ColumnType":
        """Those stored only a number's zeros, and the letter case of true and false."""
        number = NumberFormat(**style) if "digits" in style else None
        spellings = [*style.get("spellings", {}).values()]
        return _EarlierType(number=number, spellings=spellings, has_only_numbers=has_only_numbers)

    def read(self, values: Sequence[str]) -> dict[str, Read]:
        """Each of these distinct values as the run's table would have spelled it."""
        known, regular = set(self.spellings), self._regular([*self.spellings, *values])
        spelling_of = {regular[own] or _key(own): own for own in reversed(self.spellings)}
        found = {}
        for value in values:
            spelling = value if value in known else spelling_of.get(regular[value] or _key(value))
            found[value] = Read(spelling) if spelling else self._new(value, regular[value])
        return found

    def _new(self, value: str, regular: str | None) -> Read:
        if regular is not None:
            doubt = self.number.doubt_about(value) if self.number else None
            return Read(regular if self.is_tidy else value, doubt)
        text = _tidied(value) if self.is_tidy else value
        if self.number and re.fullmatch(r"[^a-zA-Z]*\d[^a-zA-Z]*", value):
            return Read(text, "is a number that cannot be written as the run's were")
        if self.number:
            return Read(text, _IS_TEXT)
        if self.date:
            return Read(text, "is no date that can be written as the run's were")
        return Read(text, "has a value that the run never saw" if self.is_closed else None)

    def _regular(self, values: Sequence[str]) -> dict[str, str | None]:
        """Each value in the column's format, if it has one and the value fits."""
        texts = [value if value.isascii() else _tidied(value, "NFKC") for value in values]
        form = self.number or self.date
        found = form.write_all(texts) if form else {}
        return {value: found.get(text) for value, text in zip(values, texts, strict=True)}


class _EarlierType(ColumnType):
    """It knows too little to rewrite any but a plain number."""

    has_only_numbers: bool

    def _new(self, value: str, regular: str | None) -> Read:
        if re.fullmatch(r"-?\d+(\.\d+)?", value):
            return Read(regular or value)
        is_text = self.has_only_numbers and not re.fullmatch(r"[-+.\deE]+", value)
        return Read(value, _IS_TEXT if is_text else None)


def _tidied(value: str, form: Any = "NFC") -> str:
    """Without what differs between two copies of a text but cannot be seen."""
    spaced = re.sub("[\u00a0\u202f]", " ", re.sub("[\ufeff\u200b]", "", value))
    return re.sub(r" {2,}", " ", unicodedata.normalize(form, spaced))


def _key(value: str) -> str:
    """Equal for two spellings of one category."""
    text = plain(unicodedata.normalize("NFKC", value)).translate(_TYPOGRAPHY)
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", text)
