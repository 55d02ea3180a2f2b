"""From a head's scores to probabilities that are right on average over all rows.

A score that keeps to a limit is no probability. The curve between the two only
ever rises, so that a row with a higher score is never said to be less likely.
"""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.scoring import reported_labels

_MOST_BINS = 32
# What the head expects in a bin counts for as much as this many of the bin's own labels.
_HEAD_WEIGHT = 100
# Standard deviations of the priors on the logarithm of Platt's slope, and on his intercepts.
_SLOPE_WIDTH = 0.75
_INTERCEPT_WIDTH = 3.0
_GROUP_WIDTH = 1.0
# Where the regression is flat, the line still rises, so that it keeps the rows' order.
_LEAST_SLOPE = 0.005
_LEAST_CHANCE = 1e-6


@dataclass(frozen=True)
class Calibration:
    """For each label, the corners of a rising line from its score to its probability."""

    scores: list[list[float]]
    probabilities: list[list[float]]

    def of(self, predictions: Ints, scores: Floats) -> Floats:
        """(rows, labels): the reported label follows its line, and the others share the rest."""
        lines = zip(scores.T, self.scores, self.probabilities, strict=True)
        alone = np.column_stack([np.interp(*line) for line in lines])
        label_count = scores.shape[1]
        is_reported = np.eye(label_count, dtype=bool)[reported_labels(predictions, label_count)]
        others = np.where(is_reported, 0, alone + 1e-300)
        rest = (1 - alone[is_reported]) / others.sum(axis=1)
        return np.where(is_reported, alone, others * rest[:, None])


def fit_calibration(logits: Floats, scores: Floats, labels: Ints) -> Calibration:
    """Fit the lines to the `logits` and, under the limits, the `scores` of some rows as new rows.

    A negative label stands for none. Few labels can set no more than the logits' scale, so the
    shape of the lines comes from what the rescaled head expects of all rows.
    """
    has_label = labels >= 0
    expected = rescaled(logits, labels, np.zeros((len(labels), 0)))
    surprises = (np.eye(logits.shape[1])[labels] - expected) * has_label[:, None]
    lines = [
        _rising_line(*columns, has_label.astype(float))
        for columns in zip(softmax(scores).T, expected.T, surprises.T, strict=True)
    ]
    return Calibration([line[0] for line in lines], [line[1] for line in lines])


def rescaled(logits: Floats, labels: Ints, members: Floats) -> Floats:
    """Give the chances after Platt's scaling, with one slope and an intercept for each label.

    `members` has shape (rows, groups). Each of those groups gets further intercepts of its own.
    """
    from scipy.optimize import minimize  # Slow to import, and every command loads this module.

    logits = np.log(softmax(logits) + _LEAST_CHANCE)
    kinds = np.column_stack([np.full(len(logits), _INTERCEPT_WIDTH), _GROUP_WIDTH * members])
    has_label = labels >= 0
    is_label = np.eye(logits.shape[1])[labels[has_label]]
    labelled, labelled_kinds = logits[has_label], kinds[has_label]

    def unpacked(fit: Floats) -> tuple[float, Floats]:
        """Give the slope and the intercepts. `fit` counts in the widths of their priors."""
        return np.exp(_SLOPE_WIDTH * fit[0]), fit[1:].reshape(kinds.shape[1], -1)

    def loss(fit: Floats) -> tuple[float, Floats]:
        slope, intercepts = unpacked(fit)
        chances = softmax(slope * labelled + labelled_kinds @ intercepts)
        errors = chances - is_label
        by_slope = _SLOPE_WIDTH * slope * (errors * labelled).sum()
        surprise = -(is_label * np.log(chances + 1e-300)).sum()
        return surprise + fit @ fit / 2, np.append(by_slope, labelled_kinds.T @ errors) + fit

    start = np.zeros(1 + kinds.shape[1] * logits.shape[1])
    slope, intercepts = unpacked(minimize(loss, start, jac=True, method="L-BFGS-B").x)
    return softmax(slope * logits + kinds @ intercepts)


def _rising_line(
    scores: Floats, expected: Floats, surprises: Floats, has_label: Floats
) -> tuple[list[float], list[float]]:
    """Give the corners for one label: an isotonic regression over bins, from (0, 0) to (1, 1)."""
    from scipy.optimize import isotonic_regression

    edges = np.quantile(scores, np.arange(1, _MOST_BINS) / _MOST_BINS, method="lower")
    _, bins, rows = np.unique(np.digitize(scores, edges), return_inverse=True, return_counts=True)
    shares = np.bincount(bins, expected) / rows
    shares += np.bincount(bins, surprises) / (np.bincount(bins, has_label) + _HEAD_WEIGHT)
    centres = np.bincount(bins, scores) / rows
    levels = isotonic_regression(shares, weights=rows).x.clip(0, 1)
    heights = levels + _LEAST_SLOPE * (centres - levels)
    return [0.0, *centres.tolist(), 1.0], [0.0, *heights.tolist(), 1.0]
