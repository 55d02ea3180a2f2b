"""Columns that a model should probably not be shown."""

from collections.abc import Sequence

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import auc
from fairjudge.table.column import Column

_FEWEST_ROWS = 20
_GIVEAWAY = 0.92


def column_warning(column: Column, values: Sequence[str], labels: Ints) -> str | None:
    """Warn of a giveaway or an identifier. `values` and `labels` are those of the training rows."""
    if len(values) < _FEWEST_ROWS:
        return None
    codes = np.unique(np.array(values, object), return_inverse=True)[1]
    if (
        max(_recall_from_value(codes, labels), _separation(column.numbers(values), labels))
        >= _GIVEAWAY
    ):
        return (
            f"The column {column.name} all but gives away the label. If it is not known when a "
            "prediction is made, leave it out with --drop."
        )
    if column.kind == "identifier":
        return (
            f"The column {column.name} looks like an identifier: nearly every row has its own value. "
            "It costs tokens and may name real people in the prompt. Leave it out with --drop."
        )
    return None


def _recall_from_value(coded: Ints, labels: Ints) -> float:
    """Balanced accuracy of guessing a row's label from the other rows with its value."""
    # Values seen once are pooled: a date given only on approved loans is a giveaway too.
    coded = np.where(np.bincount(coded)[coded] == 1, coded.max() + 1, coded)
    present, labels = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        return 0
    counts = np.zeros((coded.max() + 1, len(present)))
    np.add.at(counts, (coded, labels), 1)
    others = counts[coded] - np.eye(len(present))[labels]
    right = others.argmax(axis=1) == labels
    return float(np.mean(np.bincount(labels, right) / np.bincount(labels)))


def _separation(numbers: Floats, labels: Ints) -> float:
    """Say how cleanly one threshold on a number parts two labels: 1 if perfectly, 0 at chance."""
    is_number = np.isfinite(numbers)
    if set(labels[is_number].tolist()) != {0, 1}:
        return 0
    area = auc(labels[is_number], np.stack([numbers[is_number]] * 2, axis=1))
    return float(abs(2 * area - 1) * is_number.mean())


def about_copies(copies: float) -> str:
    return (
        f"The rows repeat: a typical case is there {copies:.3g} times. It counts once, but its "
        "copies may lie in several splits. Remove the duplicates, or say who is who with --person."
    )
