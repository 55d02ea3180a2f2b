"""Rows as numbers, for the models that are no language model. An encoding is plain data to save.

Each one's `weigh(cells, weights)` equals `encode(cells) @ weights`. Where a look-up gives that, it
builds no features, and so needs no SciPy.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.table.column import EMPTY, Column, learn_from_rows
from fairjudge.table.parsers import Parser, numbers_of
from fairjudge.table.words import words_in

Values = Sequence[Mapping[str, str]]
"""Each row's values by column."""
Matrix = Any
"""A SciPy sparse matrix of shape (rows, features)."""

_RANGES = 10
_RANK_WEIGHT = 2.0


@dataclass(frozen=True)
class Categories:
    """One feature for each known value. Any other value gets none."""

    column: str
    values: list[str]
    kind: Literal["categories"] = "categories"

    @property
    def width(self) -> int:
        return len(self.values)

    def encode(self, cells: Sequence[str]) -> Matrix:
        return _one_hot(self.values, cells)

    def weigh(self, cells: Sequence[str], weights: Floats) -> Floats:
        return _looked_up(self.values, cells, weights)


@dataclass(frozen=True)
class Words:
    """The TF-IDF weight of each known word."""

    column: str
    words: list[str]
    rarities: list[float]
    """The words' inverse document frequencies."""
    reads_any_script: bool = False
    """If not, only spaces and signs part words."""
    kind: Literal["words"] = "words"

    @property
    def width(self) -> int:
        return len(self.words)

    def encode(self, cells: Sequence[str]) -> Matrix:
        vectorizer = _vectorizer(self.reads_any_script, vocabulary=self.words)
        vectorizer.idf_ = np.array(self.rarities)
        return vectorizer.transform(cells)

    def weigh(self, cells: Sequence[str], weights: Floats) -> Floats:
        return np.asarray(self.encode(cells) @ weights)


@dataclass(frozen=True)
class Number:
    """The standardised number, then one feature for each of `ranges` that it may fall in."""

    column: str
    mean: float
    scale: float
    edges: list[float]
    ranges: list[str]
    parser: Parser | None = None
    kind: Literal["number"] = "number"

    @property
    def width(self) -> int:
        return 1 + len(self.ranges)

    def encode(self, cells: Sequence[str]) -> Matrix:
        return side_by_side([self._standard(cells), _one_hot(self.ranges, self.ranges_of(cells))])

    def weigh(self, cells: Sequence[str], weights: Floats) -> Floats:
        of_range = _looked_up(self.ranges, self.ranges_of(cells), weights[1:])
        return self._standard(cells) * weights[:1] + of_range

    def _standard(self, cells: Sequence[str]) -> Floats:
        numbers = _numbers(cells, self.parser)[:, None]
        return np.nan_to_num((numbers - self.mean) / self.scale, posinf=0, neginf=0)

    def ranges_of(self, cells: Sequence[str]) -> list[str]:
        """A cell that is no number is a range of its own."""
        numbers = _numbers(cells, self.parser)
        placed = zip(cells, numbers, np.searchsorted(self.edges, numbers), strict=True)
        return [str(place) if np.isfinite(number) else cell for cell, number, place in placed]


@dataclass(frozen=True)
class Steps:
    """For each edge, whether the number is above it; then its rank; then whether it is no number.

    Near numbers share most of their features, so a few labels go a long way, and no outlier counts
    for more than the highest step.
    """

    column: str
    edges: list[float]
    heights: list[float]
    parser: Parser | None = None
    kind: Literal["steps"] = "steps"

    @property
    def width(self) -> int:
        return len(self.edges) + 2

    def encode(self, cells: Sequence[str]) -> Matrix:
        return side_by_side([self._features(_numbers(cells, self.parser))])

    def weigh(self, cells: Sequence[str], weights: Floats) -> Floats:
        # Each bound stands for the numbers up to it. NaN sorts after them all.
        bounds = np.array([-np.inf, *self.edges, sys.float_info.max, np.inf, np.nan])
        steps = bounds.searchsorted(_numbers(cells, self.parser))
        return (self._features(bounds) @ weights).take(steps, axis=0)

    def _features(self, numbers: Floats) -> Floats:
        steps = (numbers[:, None] > self.edges) * self.heights
        rank = _RANK_WEIGHT * steps @ self.heights
        return np.column_stack([steps, rank, ~np.isfinite(numbers) / 2])


Encoding = Categories | Words | Number | Steps


class Features:
    """What judge-plus forecasts from: numbers are standardised, free text becomes TF-IDF
    weights of words, and all else one-hot.

    With `ranges`, a number also gets a one-hot feature for its range, so that its effect may bend.
    """

    def __init__(
        self,
        known: Values,
        names: Sequence[str],
        columns: Mapping[str, Column] = {},
        *,
        ranges: bool = False,
    ) -> None:
        columns = columns or learn_from_rows(known, names)
        self.encodings: list[Encoding] = []
        for name in names:
            cells = [row[name] for row in known]
            if np.isfinite(columns[name].numbers(cells)).any():
                self.encodings.append(_number(columns[name], cells, ranges))
            elif columns[name].kind == "text":
                self.encodings.append(words_of(name, cells))
            else:
                self.encodings.append(Categories(name, list(dict.fromkeys(cells))))

    @property
    def text_columns(self) -> list[str]:
        return [encoding.column for encoding in self.encodings if isinstance(encoding, Words)]

    def by_column(self, rows: Values) -> dict[str, Matrix]:
        return {encoding.column: encoded([encoding], rows) for encoding in self.encodings}

    def of(self, rows: Values) -> Matrix:
        return encoded(self.encodings, rows)


def encoded(encodings: Sequence[Encoding], rows: Values) -> Matrix:
    parts = [encoding.encode([row[encoding.column] for row in rows]) for encoding in encodings]
    return side_by_side([np.zeros((len(rows), 0)), *parts])


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    from scipy import sparse

    return sparse.hstack([sparse.csr_matrix(part) for part in parts], format="csr")


def words_of(column: str, cells: Sequence[str]) -> Words:
    fitted = _vectorizer(True, max_features=20_000).fit(cells)
    words = fitted.get_feature_names_out().tolist()
    return Words(column, words, fitted.idf_.tolist(), reads_any_script=True)


def _vectorizer(reads_any_script: bool, **options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    # Both find a word in any text, so that the vocabulary is never empty.
    tokenizer = words_in if reads_any_script else re.compile(r"\w+|[^\w\s]").findall
    return TfidfVectorizer(tokenizer=tokenizer, token_pattern=None, sublinear_tf=True, **options)


def _numbers(cells: Sequence[str], parser: Parser | None) -> Floats:
    """Read the cells by `parser`, or else as Python does. NaN stands for what is no number."""
    if parser:
        return numbers_of(cells, parser)
    numbers = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        with suppress(ValueError):
            numbers[row] = float(cell)
    return numbers


def _places(known: Sequence[str], cells: Sequence[str]) -> Ints:
    """Find each cell among the `known` values, or give -1."""
    places = {value: place for place, value in enumerate(known)}
    return np.array([places.get(cell, -1) for cell in cells], np.int64)


def _one_hot(known: Sequence[str], cells: Sequence[str]) -> Matrix:
    from scipy import sparse

    places = _places(known, cells)
    rows = np.flatnonzero(places >= 0)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, places[rows])), (len(cells), len(known)))


def _looked_up(known: Sequence[str], cells: Sequence[str], weights: Floats) -> Floats:
    with_unknown = np.concatenate([weights, np.zeros((1, weights.shape[1]))])
    return with_unknown.take(_places(known, cells), axis=0)


def _number(column: Column, cells: list[str], has_ranges: bool) -> Number:
    numbers = column.numbers(cells)
    numbers = numbers[np.isfinite(numbers)]
    mean, scale = float(numbers.mean()), float(numbers.std() or 1)
    plain = Number(column.name, mean, scale, [], [], column.parser)
    if not has_ranges:
        return replace(plain, ranges=[EMPTY] if EMPTY in cells else [])
    # Of distinct values too, or the 0 of an amount that few have would fill most of the ranges.
    levels = np.linspace(0, 1, _RANGES + 1)[:-1]
    edges = np.union1d(np.quantile(numbers, levels), np.quantile(np.unique(numbers), levels))
    cut = replace(plain, edges=edges.tolist())
    return replace(cut, ranges=list(dict.fromkeys(cut.ranges_of(cells))))
