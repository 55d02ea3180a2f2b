"""Logistic regression that keeps to a limit on the gap, without knowing the group of a new row.

One regression gives the chance of each label, and another that of each group. The most accurate
rule within a limit lowers a label's score by a price for each likely group that gets it too often
(Menon and Williamson, "The cost of fairness in binary classification", 2018).
"""

from collections.abc import Callable

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.fairness.metrics import GAP_RATES, positives, ratio
from fairjudge.methods.features import Matrix

_PRICE_STEPS = 150
_FIRST_STEP = 2.0


def chances_from(
    features: Matrix, codes: Ints, count: int, *, balanced: bool = False
) -> Callable[[Matrix], Floats]:
    """Fit a logistic regression, which gives (rows, `count`) probabilities of the codes."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(codes)
    model = LogisticRegression(class_weight="balanced" if balanced else None, max_iter=1000)
    if len(present) > 1:
        model.fit(features, codes)

    def chances(rows: Matrix) -> Floats:
        found = np.zeros((rows.shape[0], count))
        found[:, present] = model.predict_proba(rows) if len(present) > 1 else 1
        return found

    return chances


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
        self._label_chances = chances_from(features, labels, shape[1])
        self._group_chances = chances_from(features, groups, shape[0])
        self._label_shares = np.maximum(np.bincount(labels, minlength=shape[1]), 1) / len(labels)
        # Each rate is of one answer, among the rows that have certain labels.
        rates = [(a, name) for a in positives(shape[1]) for name in GAP_RATES[gap]]
        self._answers = np.eye(shape[1])[[answer for answer, _ in rates]]
        self._among = np.array([_labels_counted(*rate, shape[1]) for rate in rates])
        in_group, counted = np.eye(shape[0])[groups], self._among.T[labels]
        rows = in_group.T @ counted.astype(float)
        self._weights = np.nan_to_num(ratio(np.full(rows.shape, len(labels)), rows))
        self._prices = np.zeros(rows.shape)
        """(groups, rates)"""

        chances = self._label_chances(features), self._group_chances(features)
        for step in range(_PRICE_STEPS):
            given = self._answers.T[self._scores(*chances).argmax(axis=1)]
            found = ratio(in_group.T @ (given * counted), rows)
            middle = (np.fmax.reduce(found) + np.fmin.reduce(found)) / 2
            size = _FIRST_STEP / np.sqrt(step + 1)
            prices = self._prices + size * np.nan_to_num(found - middle)
            # A price falls back towards 0 while its group lies within the aim.
            self._prices = np.sign(prices) * np.maximum(np.abs(prices) - size * aim / 2, 0)

    def scores(self, features: Matrix) -> Floats:
        """(rows, labels): the highest is the answer."""
        return self._scores(self._label_chances(features), self._group_chances(features))

    def _scores(self, of_label: Floats, of_group: Floats) -> Floats:
        prices = (self._prices - self._prices.mean(axis=0)) * self._weights
        charges = (of_group @ prices) * (of_label @ self._among.T)
        scores: Floats = of_label / self._label_shares - charges @ self._answers
        return scores


def _labels_counted(answer: int, rate: str, label_count: int) -> Bools:
    is_answer = np.arange(label_count) == answer
    every = np.ones(label_count, bool)
    counted: dict[str, Bools] = {"true_positive_rate": is_answer, "false_positive_rate": ~is_answer}
    return counted.get(rate, every)
