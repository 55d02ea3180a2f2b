"""Rows as numbers, for the models that are no language model. An encoding is plain data to save."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from fairjudge.core.arrays import Floats

Values = Sequence[Mapping[str, str]]
"""Each row's values by column."""
Matrix = Any
"""A SciPy sparse matrix of shape (rows, features)."""

_RANGES = 10
_RANK_WEIGHT = 2.0
# This pattern finds a word in any text, so that the vocabulary is never empty.
_WORDS: dict[str, Any] = {"token_pattern": r"\w+|[^\w\s]", "sublinear_tf": True}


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


@dataclass(frozen=True)
class Words:
    """The TF-IDF weight of each known word."""

    column: str
    words: list[str]
    rarities: list[float]
    """The words' inverse document frequencies."""
    kind: Literal["words"] = "words"

    @property
    def width(self) -> int:
        return len(self.words)

    def encode(self, cells: Sequence[str]) -> Matrix:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(**_WORDS, vocabulary=self.words)
        vectorizer.idf_ = np.array(self.rarities)
        return vectorizer.transform(cells)


@dataclass(frozen=True)
class Number:
    """The standardised number, then one feature for each of `ranges` that it may fall in."""

    column: str
    mean: float
    scale: float
    edges: list[float]
    ranges: list[str]
    kind: Literal["number"] = "number"

    @property
    def width(self) -> int:
        return 1 + len(self.ranges)

    def encode(self, cells: Sequence[str]) -> Matrix:
        standard = np.nan_to_num((numbers_in(cells) - self.mean) / self.scale, posinf=0, neginf=0)
        return side_by_side([standard[:, None], _one_hot(self.ranges, self.ranges_of(cells))])

    def ranges_of(self, cells: Sequence[str]) -> list[str]:
        """A cell that is no number is a range of its own."""
        numbers = numbers_in(cells)
        found = zip(cells, numbers, np.searchsorted(self.edges, numbers), strict=True)
        return [str(place) if np.isfinite(number) else cell for cell, number, place in found]


@dataclass(frozen=True)
class Steps:
    """For each edge, whether the number is above it; then its rank; then whether it is no number.

    Near numbers share most of their features, so a few labels go a long way, and no outlier counts
    for more than the highest step.
    """

    column: str
    edges: list[float]
    heights: list[float]
    kind: Literal["steps"] = "steps"

    @property
    def width(self) -> int:
        return len(self.edges) + 2

    def encode(self, cells: Sequence[str]) -> Matrix:
        numbers = numbers_in(cells)[:, None]
        steps, is_blank = (numbers > self.edges) * self.heights, ~np.isfinite(numbers)
        rank = _RANK_WEIGHT * steps @ self.heights
        return side_by_side([steps, rank[:, None], is_blank / 2])


Encoding = Categories | Words | Number | Steps


class Features:
    """Numbers are standardised, free text becomes TF-IDF weights of words, and all else one-hot.

    With `ranges`, a number also gets a one-hot feature for its range, so that its effect may bend.
    """

    def __init__(self, known: Values, columns: Sequence[str], *, ranges: bool = False) -> None:
        self.encodings: list[Encoding] = []
        for column in columns:
            cells = [row[column] for row in known]
            numbers = numbers_in([cell for cell in cells if cell != "missing"])
            if len(numbers) and np.isfinite(numbers).all():
                self.encodings.append(_number(column, cells, numbers, ranges))
            elif is_free_text(cells):
                self.encodings.append(words_of(column, cells))
            else:
                self.encodings.append(Categories(column, list(dict.fromkeys(cells))))

    @property
    def text_columns(self) -> list[str]:
        return [one.column for one in self.encodings if isinstance(one, Words)]

    def by_column(self, rows: Values) -> dict[str, Matrix]:
        return {one.column: encoded([one], rows) for one in self.encodings}

    def of(self, rows: Values) -> Matrix:
        return encoded(self.encodings, rows)


def encoded(encodings: Sequence[Encoding], rows: Values) -> Matrix:
    parts = [one.encode([row[one.column] for row in rows]) for one in encodings]
    return side_by_side([np.zeros((len(rows), 0)), *parts])


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    return sparse.hstack([sparse.csr_matrix(part) for part in parts], format="csr")


def number_in(text: str) -> float:
    """NaN if it is none."""
    try:
        return float(text)
    except ValueError:
        return np.nan


def numbers_in(cells: Sequence[str]) -> Floats:
    return np.array([number_in(cell) for cell in cells])


def is_free_text(cells: Sequence[str]) -> bool:
    distinct = set(cells)
    words = sum(len(cell.split()) for cell in distinct)
    return len(distinct) > len(cells) / 5 and words >= 2 * len(distinct)


def words_of(column: str, cells: Sequence[str]) -> Words:
    from sklearn.feature_extraction.text import TfidfVectorizer

    fitted = TfidfVectorizer(**_WORDS, max_features=20_000).fit(cells)
    return Words(column, fitted.get_feature_names_out().tolist(), fitted.idf_.tolist())


def _one_hot(known: Sequence[str], cells: Sequence[str]) -> Matrix:
    places = {value: place for place, value in enumerate(known)}
    found = np.array([places.get(cell, -1) for cell in cells], np.int64)
    rows = np.flatnonzero(found >= 0)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, found[rows])), (len(cells), len(places)))


def _number(column: str, cells: list[str], numbers: Floats, has_ranges: bool) -> Number:
    plain = Number(column, float(numbers.mean()), float(numbers.std() or 1), [], [])
    if not has_ranges:
        return replace(plain, ranges=["missing"] if "missing" in cells else [])
    # Of distinct values too, or the 0 of an amount that few have would fill most of the ranges.
    levels = np.linspace(0, 1, _RANGES + 1)[:-1]
    edges = np.union1d(np.quantile(numbers, levels), np.quantile(np.unique(numbers), levels))
    cut = replace(plain, edges=edges.tolist())
    return replace(cut, ranges=list(dict.fromkeys(cut.ranges_of(cells))))
