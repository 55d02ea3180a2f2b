"""The one place that tells a column's kind from its name and its values."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fairjudge.core.arrays import Floats, Ints
from fairjudge.errors import InputError
from fairjudge.settings.data import Kind
from fairjudge.table.parsers import DateParser, NumberParser, Parser, numbers_of
from fairjudge.table.sensitive import name_in_words
from fairjudge.table.words import mean_word_count

_SAMPLE = 1000
# Fewer different values than this are never identifiers, nor taken for repeated notes.
_MANY_VALUES = 20
_MOST_REPEATS = 20
_WORDS_OF_TEXT, _WORDS_OF_PROSE, _WORDS_OF_A_SENTENCE = 2, 2.5, 8
# What spreadsheets and people write in place of a number: #DIV/0!, inf, a dash.
_PLACEHOLDER = r"(?i)^(#.*[!?]|[-–—−?.* ]*|[+-]?(inf|infinity|∞)|n\.?/?a\.?|unknown|tbd)$"
_NUMBER = r'"?[-+]?[0-9]*\.?[0-9]+\.?(e[-+]?[0-9]+)?"?'
NUMBER_LISTS = "lists of numbers"
_SHAPES_OF_IDENTIFIERS = {
    "e-mail addresses": r"^[^@ ]+@[^@ ]+\.[a-zA-Z]+$",
    "UUIDs": r"^\{?[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}\}?$",
    NUMBER_LISTS: rf"^[\[({{ ]*{_NUMBER}([\[\]\s,;|]+{_NUMBER})+[\])}} ]*$",
}
_ID_NAME = re.compile(r"\b(id|uuid|guid|ssn|e ?mail|phone)$|(account|emp|loan|case|order|row)id$")
_SERIAL_NAME = re.compile(r"\b(key|no|nr|number|name|index|ref|reference|serial|code)$")
_QUANTITY_NAME = re.compile(
    r"\b(age|amount|balance|cost|count|date|days|debt|distance|income|pay|points|price|rent|revenue"
    r"|salary|sales|score|size|time|timestamp|total|value|wage|weight|year)s?\b"
)


@dataclass(frozen=True)
class Profile:
    """What a column holds besides its blanks."""

    name: str
    values: pl.Series
    """The different ones, the commonest first."""
    counts: Ints
    rows: int
    """With the blank ones."""

    def kind(self) -> Kind:
        if self.parser:
            return "identifier" if self._is_serial_number() else self.parser.kind
        if self.identifier_shape or self._has_name_of_an_identifier():
            return "identifier"
        if self._is_all_different():
            return "text" if self._words >= 1.5 else "identifier"
        is_varied = self._variety > 1 / 5 and self._words >= _WORDS_OF_TEXT
        return "text" if is_varied or self.is_prose else "category"

    @cached_property
    def parser(self) -> Parser | None:
        """Find what reads it, if it holds numbers or dates. A few words among them do no harm."""
        if self._sample.str.contains("[0-9]").sum() <= len(self._sample) / 10:
            return None
        values = self.values.filter(~self._is_placeholder)
        counts = self.counts[~self._is_placeholder.to_numpy()]
        for parser_class in (NumberParser, DateParser):
            parser = parser_class.learn(self._sample)
            is_read = np.isfinite(numbers_of(values, parser))
            read = is_read.sum()
            unread = len(is_read) - read
            has_most_rows = read > unread and counts[is_read].sum() >= 0.9 * counts.sum()
            if read >= 2 and (unread <= max(1, read / 5) or has_most_rows):
                return parser
        return None

    def parser_for(self, kind: Kind) -> Parser | None:
        """Return the parser for the kind that a user gave. Refuses one that cannot hold."""
        if kind not in ("number", "date"):
            return None
        parser = (NumberParser if kind == "number" else DateParser).learn(self._sample)
        is_read = np.isfinite(numbers_of(self.values, parser))
        is_other = ~is_read & ~self._is_placeholder.to_numpy()
        if self.counts[is_other].sum() > self.counts[is_read].sum():
            value = self.values.filter(is_other)[0]
            example = "1234.5" if kind == "number" else "2024-01-31"
            raise InputError(
                f"--type {self.name}={kind}: most of its values are no {kind}, such as {value[:40]}. "
                f"Write them as in {example}, or give another kind."
            )
        return parser

    @cached_property
    def is_prose(self) -> bool:
        """Whether it holds sentences, and not the names of categories."""
        if len(self.values) >= _MANY_VALUES and self._words >= _WORDS_OF_A_SENTENCE:
            return True
        return self._variety > 1 / 3 and self._words >= _WORDS_OF_PROSE

    @cached_property
    def identifier_shape(self) -> str | None:
        """What its values are, if their shape alone rules out reading them."""
        if len(self.values) >= _MANY_VALUES:
            for name, pattern in _SHAPES_OF_IDENTIFIERS.items():
                if self._sample.str.contains(pattern).sum() > 0.8 * len(self._sample):
                    return name
        return None

    @cached_property
    def _sample(self) -> pl.Series:
        return self.values.gather_every(len(self.values) // _SAMPLE + 1)

    @cached_property
    def _is_placeholder(self) -> pl.Series:
        return self.values.str.contains(_PLACEHOLDER)

    @cached_property
    def _words(self) -> float:
        return mean_word_count(self._sample)

    @cached_property
    def _variety(self) -> float:
        """Different values for each case. A stock answer, or a row for each rater, adds no case."""
        if len(self.values) < _MANY_VALUES:
            return len(self.values) / max(self.rows, 1)
        repeats = min(np.quantile(self.counts, 0.25), _MOST_REPEATS)
        return float(len(self.values) * repeats / self.counts[1:].sum())

    def _is_all_different(self) -> bool:
        return bool(len(self.values) >= max(_MANY_VALUES, 0.95 * self.counts.sum()))

    def _has_name_of_an_identifier(self) -> bool:
        name = name_in_words(self.name)
        if _ID_NAME.search(name):
            return bool(len(self.values) >= max(_MANY_VALUES, self.counts.sum() / 3))
        return bool(_SERIAL_NAME.search(name)) and self._is_all_different()

    def _is_serial_number(self) -> bool:
        """Amounts can all differ too. But they leave gaps, vary in length and have no leading 0."""
        if not isinstance(self.parser, NumberParser):
            return False
        numbers: Floats = numbers_of(self.values, self.parser)
        numbers = numbers[np.isfinite(numbers)]
        if (numbers % 1).any():
            return False
        if self._has_name_of_an_identifier():
            return True
        is_written_as_amount = self.parser.unit or self.values.str.contains(r",|\.[0-9]{2}").any()
        is_quantity = is_written_as_amount or _QUANTITY_NAME.search(name_in_words(self.name))
        if is_quantity or not self._is_all_different():
            return False
        is_running = np.ptp(numbers) < 3 * len(numbers)
        has_one_length = len(f"{numbers.min():.0f}") == len(f"{numbers.max():.0f}")
        is_long = numbers.min() >= 1e8 and has_one_length
        return bool(is_running or is_long or self.values.str.contains("^0[0-9]").any())
