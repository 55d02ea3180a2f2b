"""A column held as its distinct values, so that whatever depends only on a value is done once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.core.arrays import Bools, Ints


@dataclass(frozen=True)
class Coded:
    """A dictionary-encoded column of text. Two values may become equal when they are respelled."""

    values: list[str]
    codes: Ints
    """Each row's place among `values`."""

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        """Put the values in order of first appearance."""
        return cls.from_arrow(pa.array(cells, pa.large_string()).dictionary_encode())

    @classmethod
    def from_arrow(cls, cells: pa.DictionaryArray) -> Self:
        """A null among its values becomes the empty text."""
        return cls(
            [value or "" for value in cells.dictionary.to_pylist()], cells.indices.to_numpy()
        )

    def with_values(self, values: list[str]) -> Self:
        return type(self)(values, self.codes)

    def at(self, rows: Ints) -> Self:
        return type(self)(self.values, self.codes[rows])

    def rows_where(self, of_values: list[bool]) -> Bools:
        """Turn a mark for each value into a mark for each row."""
        return np.array(of_values, bool).take(self.codes)

    def to_list(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]

    def to_series(self) -> pl.Series:
        return pl.Series(self.values, dtype=pl.String).gather(self.codes)


def rows_of(columns: Mapping[str, Coded]) -> list[dict[str, str]]:
    """Give each row's values by column."""
    cells = [column.to_list() for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
