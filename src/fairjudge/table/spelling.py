"""Telling when two spellings are one category, and rewording a column's values."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

import polars as pl
from pydantic import BaseModel

from fairjudge.connectors.tables.grid import plain


class Reading(BaseModel):
    """How a user's table was spelled, so that new rows can be spelled the same way."""

    decimal: str | None = None
    words: dict[str, dict[str, str]] = {}
    """For each decoded or protected column, the text that stands for each value."""
    comma_columns: list[str] | None = None
    """Those that had decimal commas. If None while `decimal` is comma, any may have had."""

    def with_decimal_commas(self, names: Sequence[str]) -> Sequence[str]:
        """Return the columns that had them, of a table that has these."""
        return (self.comma_columns or names) if self.decimal == "comma" else ()


def category_key(value: str) -> str:
    """Give what is equal for two spellings of one category: ` Yes` and `yes`, or `1.0` and `1`."""
    return re.sub(r"^([+-]?\d+)\.0+$", r"\1", plain(value))


def code_key(value: str) -> str:
    """Do the same for a code or an id, where a spreadsheet or a frame drops the zeros of 007."""
    return re.sub(r"^0+(?=\d+$)", "", category_key(value))


def distinct(cells: pl.Series) -> list[str]:
    """List the values in order of first appearance, without the empty cells."""
    return cells.drop_nulls().unique(maintain_order=True).to_list()


def reworded(cells: pl.Series, change: Callable[[str], str | None]) -> pl.Series:
    """Apply `change` once to each distinct value."""
    changes = {value: change(value) for value in distinct(cells)}
    return cells.replace_strict(changes, default=None, return_dtype=pl.String)


def in_words(cells: pl.Series, words: Mapping[str, str]) -> pl.Series:
    """`words` is by `category_key`. Other values are kept."""
    by_key = {category_key(key): word for key, word in words.items()}
    return reworded(cells, lambda value: by_key.get(category_key(value), value))


def commonest_spellings(cells: pl.Series) -> dict[str, str]:
    """Give each `category_key` its commonest spelling. A tie goes to the first in sorted order.

    Those that differ only by a final full stop, or by the width of their letters, get the same one.
    """
    counts = cells.drop_nulls().alias("value").value_counts()
    spelling: dict[str, str] = {}
    of_letters: dict[str, str] = {}
    for value in counts.sort("count", "value", descending=[True, False])["value"]:
        letters = unicodedata.normalize("NFKC", category_key(value)).rstrip(".")
        spelling[category_key(value)] = of_letters.setdefault(letters, " ".join(value.split()))
    return spelling
