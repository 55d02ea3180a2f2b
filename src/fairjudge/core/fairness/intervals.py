"""95% intervals on shares and on accuracy. Unlike a bootstrap's, they stay wide on a few rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.metrics import positives

Z_FOR_95_PERCENT = 1.959964
# A balanced accuracy that is surely not this far above chance is that of a guess.
_LEAST_MERIT = 0.05


def wilson_interval(
    hits: Any, rows: Any, z: float = Z_FOR_95_PERCENT, correction: float = 0
) -> tuple[Floats, Floats]:
    """Bounds on the share `hits / rows`. `correction` is 0.5 for the continuity-corrected interval."""

    def end(count: Floats, side: int) -> Floats:
        root = np.sqrt(np.maximum(count * (rows - count) / rows, 0) + z**2 / 4)
        bound: Floats = np.clip((count + z**2 / 2 + side * z * root) / (rows + z**2), 0, 1)
        return bound

    return end(np.maximum(hits - correction, 0), -1), end(np.minimum(hits + correction, rows), 1)


def share_interval(hits: float, rows: float) -> list[float]:
    return [float(end) for end in wilson_interval(hits, rows, correction=0.5)]


def balanced_accuracy_interval(confusion: Floats) -> list[float]:
    """Each label's Wilson interval, combined as Newcombe does. Every label must have rows."""
    hits, rows = confusion.diagonal(), confusion.sum(axis=1)
    recalls, ends = hits / rows, wilson_interval(hits, rows)
    below, above = (np.linalg.norm(recalls - end) / len(rows) for end in ends)
    return [float(recalls.mean() - below), float(recalls.mean() + above)]


def f1_interval(confusion: Floats) -> list[float]:
    """F1 is 2J / (1 + J), where J is a plain share: of the rows that have or get a label, both."""
    kept = positives(len(confusion))
    hits = confusion.diagonal()[kept]
    either = confusion.sum(axis=1)[kept] + confusion.sum(axis=0)[kept] - hits
    ends = wilson_interval(hits, either, correction=0.5)
    return [float(np.mean(2 * end / (1 + end))) for end in ends]


def auc_interval(area: float, label_rows: Floats) -> list[float]:
    """The areas from which the measured one lies within chance (Newcombe 2006, method 5)."""
    fewest = label_rows.min()
    others, true = label_rows.sum() - fewest, np.linspace(0, 1, 10_001)
    overlap = (1 - true) / (2 - true) + true / (1 + true)
    variance = true * (1 - true) * (1 + (label_rows.sum() / 2 - 1) * overlap) / (fewest * others)
    likely = np.append(true[(true - area) ** 2 <= Z_FOR_95_PERCENT**2 * variance], area)
    return [float(likely.min()), float(likely.max())]


def is_a_guess(balanced_accuracy: Sequence[float], chance: float) -> bool:
    """Whether this interval shows it. One that is merely wide leaves the question open."""
    low, high = balanced_accuracy
    return low <= chance and high < chance + _LEAST_MERIT
