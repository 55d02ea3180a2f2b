"""Rows as numbers, for the models that are no language model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fairjudge.core.arrays import Floats

Values = Sequence[Mapping[str, str]]
"""Each row's values by column."""
Matrix = Any
"""A SciPy sparse matrix of shape (rows, features)."""
_Encode = Callable[[list[str]], Matrix]

_RANGES = 10


class Features:
    """Numbers are standardised, free text becomes TF-IDF weights of words, and all else one-hot.

    With `ranges`, a number also gets a one-hot feature for its range, so that its effect may bend.
    """

    def __init__(self, known: Values, columns: Sequence[str], *, ranges: bool = False) -> None:
        self.text_columns: list[str] = []
        self._encoders: dict[str, _Encode] = {}
        for column in columns:
            values = [row[column] for row in known]
            numbers = _numbers([value for value in values if value != "missing"])
            if len(numbers) and np.isfinite(numbers).all():
                self._encoders[column] = _number_encoder(values, numbers, ranges)
            elif _is_free_text(values):
                self._encoders[column] = _word_encoder(values)
                self.text_columns.append(column)
            else:
                self._encoders[column] = _one_hot_encoder(values)

    def by_column(self, rows: Values) -> dict[str, Matrix]:
        return {
            column: encode([row[column] for row in rows])
            for column, encode in self._encoders.items()
        }

    def of(self, rows: Values) -> Matrix:
        return side_by_side(list(self.by_column(rows).values()))


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    return sparse.hstack([sparse.csr_matrix(part) for part in parts], format="csr")


def number_in(text: str) -> float:
    """NaN if it is none."""
    try:
        return float(text)
    except ValueError:
        return np.nan


def _numbers(values: Sequence[str]) -> Floats:
    return np.array([number_in(value) for value in values])


def _is_free_text(values: list[str]) -> bool:
    distinct = set(values)
    words = sum(len(value.split()) for value in distinct)
    return len(distinct) > len(values) / 5 and words >= 2 * len(distinct)


def _one_hot_encoder(known: Sequence[object]) -> Callable[[Sequence[object]], Matrix]:
    """A value that is not `known` gets no feature."""
    places = {value: place for place, value in enumerate(dict.fromkeys(known))}

    def encode(values: Sequence[object]) -> Matrix:
        found = np.array([places.get(value, -1) for value in values], np.int64)
        rows = np.flatnonzero(found >= 0)
        shape = len(values), len(places)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, found[rows])), shape)

    return encode


def _word_encoder(known: list[str]) -> _Encode:
    from sklearn.feature_extraction.text import TfidfVectorizer

    # This pattern finds a word in any text, so that the vocabulary is never empty.
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", sublinear_tf=True, max_features=20_000)
    encode: _Encode = words.fit(known).transform
    return encode


def _number_encoder(known: list[str], numbers: Floats, ranges: bool) -> _Encode:
    mean, scale = numbers.mean(), numbers.std() or 1
    # Of distinct values too, or the 0 of an amount that few have would fill most of the ranges.
    levels = np.linspace(0, 1, _RANGES + 1)[:-1]
    edges = np.union1d(np.quantile(numbers, levels), np.quantile(np.unique(numbers), levels))

    def kinds(values: list[str]) -> list[object]:
        found = _numbers(values)
        places = np.searchsorted(edges, found) if ranges else np.zeros(len(found), int)
        return [p if np.isfinite(n) else v for v, n, p in zip(values, found, places, strict=True)]

    one_hot = _one_hot_encoder([kind for kind in kinds(known) if ranges or kind == "missing"])

    def encode(values: list[str]) -> Matrix:
        standard = np.nan_to_num((_numbers(values) - mean) / scale, posinf=0, neginf=0)
        return side_by_side([standard[:, None], one_hot(kinds(values))])

    return encode
