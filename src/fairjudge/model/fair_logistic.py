"""The regression of `fair-logistic`, by which judge-plus also finds clear demonstrations.

One regression gives the chance of each label, and another that of each group. The most accurate
rule within a limit lowers a label's score by a price for each likely group that gets it too often
(Menon and Williamson, "The cost of fairness in binary classification", 2018).
"""

from dataclasses import replace

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.fairness.metrics import GAP_RATES, positives, ratio, softmax
from fairjudge.model.features import Matrix
from fairjudge.model.head import Correction, Head, Linear

_PRICE_STEPS = 150
_FIRST_STEP = 2.0
# The logit of a code that no row has.
_NEVER = -1000.0


def regression(features: Matrix, codes: Ints, count: int, *, balanced: bool = False) -> Linear:
    """Fit a logistic regression, with a logit for each of `count` codes."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(codes)
    weights, intercepts = np.zeros((features.shape[1], count)), np.full(count, _NEVER)
    intercepts[present] = 0
    if len(present) > 1:
        model = LogisticRegression(class_weight="balanced" if balanced else None, max_iter=1000)
        model.fit(features, codes)
        fitted = present[-len(model.coef_) :]  # Of two codes, only the second has a logit.
        weights[:, fitted], intercepts[fitted] = model.coef_.T, model.intercept_
    return Linear.of(weights, intercepts)


def limited_rates(gap: str, label_count: int) -> tuple[Floats, Floats]:
    """The `answers` and `among` of a `Correction`, for the rates that `gap` compares."""
    rates = [(answer, name) for answer in positives(label_count) for name in GAP_RATES[gap]]
    among = np.array([_labels_counted(*rate, label_count) for rate in rates], float)
    return np.eye(label_count)[[answer for answer, _ in rates]], among


class FairLogistic:
    """`shape` is the number of groups and of labels. `aim` is the `gap` to keep to on these rows."""

    def __init__(
        self,
        features: Matrix,
        *,
        groups: Ints,
        labels: Ints,
        shape: tuple[int, int],
        gap: str,
        aim: float,
    ) -> None:
        label, group = (
            regression(features, labels, shape[1]),
            regression(features, groups, shape[0]),
        )
        of_label, of_group = softmax(label.logits(features)), softmax(group.logits(features))
        shares = np.maximum(np.bincount(labels, minlength=shape[1]), 1) / len(labels)
        answers, among = limited_rates(gap, shape[1])
        in_group, counted = np.eye(shape[0])[groups], among.T[labels]
        rows = in_group.T @ counted
        weights = np.nan_to_num(ratio(np.full(rows.shape, len(labels)), rows))
        prices: Floats = np.zeros(rows.shape)
        correction = Correction(group, prices.tolist(), answers.tolist(), among.tolist())
        for step in range(_PRICE_STEPS):
            scores = of_label / shares - correction.charges(of_label, of_group)
            found = ratio(in_group.T @ (answers.T[scores.argmax(axis=1)] * counted), rows)
            middle = (np.fmax.reduce(found) + np.fmin.reduce(found)) / 2
            size = _FIRST_STEP / np.sqrt(step + 1)
            prices = prices + size * np.nan_to_num(found - middle)
            # A price falls back towards 0 while its group lies within the aim.
            prices = np.sign(prices) * np.maximum(np.abs(prices) - size * aim / 2, 0)
            charged = (prices - prices.mean(axis=0)) * weights
            correction = replace(correction, prices=charged.tolist())
        self.head = Head([], label, correction, label_shares=shares.tolist())

    def scores(self, features: Matrix) -> Floats:
        """(rows, labels): the highest is the answer."""
        return self.head.scores(features)


def _labels_counted(answer: int, rate: str, label_count: int) -> Bools:
    is_answer = np.arange(label_count) == answer
    every = np.ones(label_count, bool)
    counted: dict[str, Bools] = {"true_positive_rate": is_answer, "false_positive_rate": ~is_answer}
    return counted.get(rate, every)
