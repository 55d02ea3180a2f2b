"""The order of columns in which rows begin most alike, so that an engine computes fewest tokens."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fairjudge.core.arrays import Ints

# Most tokenizers give about one token to each of these. No model's own is used, so that the order
# is the same for all models.
_TOKEN = re.compile(r"[^\W\d]{1,8}|\S")
_MOST_SWEEPS = 8


def order_for_sharing(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """`columns` holds each one's values in the same rows.

    A value is computed once for each distinct beginning of a row that ends with it. Columns start
    in order of their number of values, and neighbours are swapped while that saves tokens.
    """
    codes, tokens = {}, {}
    for name, values in columns.items():
        code_of = {value: code for code, value in enumerate(dict.fromkeys(values))}
        codes[name] = np.array([code_of[value] for value in values], np.int64)
        lengths = np.array([1 + len(_TOKEN.findall(value)) for value in code_of])
        tokens[name] = float(lengths[codes[name]].mean())
    order = sorted(columns, key=lambda name: codes[name].max())

    def cost(beginnings: Ints, names: Sequence[str]) -> float:
        total = 0.0
        for name in names:
            beginnings = _extended(beginnings, codes[name])
            total += (beginnings.max() + 1) * tokens[name]
        return total

    for _ in range(_MOST_SWEEPS):
        before = list(order)
        beginnings: Ints = np.zeros_like(codes[order[0]])
        for place in range(len(order) - 1):
            if beginnings.max() + 1 == len(beginnings):
                break  # No two rows are alike this far, so the rest of the order does not matter.
            first, second = order[place : place + 2]
            if cost(beginnings, [second, first]) < cost(beginnings, [first, second]):
                order[place : place + 2] = second, first
            beginnings = _extended(beginnings, codes[order[place]])
        if order == before:
            break
    return order


def _extended(beginnings: Ints, codes: Ints) -> Ints:
    """A code for each row's beginning, once it includes one more column."""
    return np.unique(beginnings * (codes.max() + 1) + codes, return_inverse=True)[1]
