"""Fit the prices that keep a head within the limits, and its threshold.

This is the general form of fair-logistic's rule, for any groups, labels and rates (Xian and Zhao,
"A unified post-processing framework for group fairness in classification", 2024).
"""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.limits import NO_GAP_LIMIT
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.threshold import Goal, narrowed_answer_range
from fairjudge.model.fair_logistic import limited_rates
from fairjudge.model.head import Correction, Linear, charged

UNLABELLED = -1

_STEPS = 160
_FIRST_STEP = 3.0
_HIGHEST_PRICE = 8.0
# In logits. Rows this near the threshold count on both sides, which steadies the search.
_SOFTNESS = 0.05
# How far the guessed groups may misstate a group's rate. See `_membership`.
_GUESSING_ERROR = 0.025
# Guessed labels steer a limit on error rates by no more than this many real ones would.
_GUESSED_LABELS = 100


@dataclass(frozen=True)
class Sample:
    """Rows with the logits and the groups' chances that they would get as new rows."""

    logits: Floats
    of_group: Floats
    groups: Ints
    labels: Ints
    """`UNLABELLED` where a row has none."""


@dataclass(frozen=True)
class _Rates:
    """Those that one limit compares. Each has a price for each group."""

    answers: Floats
    among: Floats
    weights: Floats
    """(rates, groups, rows): what each row's answer adds to a group's rate."""
    shares: Floats
    """(rates, groups): of the rows that the rate counts."""
    is_ratio: bool


def fit_correction(
    sample: Sample, goal: Goal, offsets: Floats, group: Linear | None
) -> tuple[Correction | None, Floats]:
    """With `offsets`, moved if they would give an answer too often or too seldom.

    Without `group`, the model that gave `sample.of_group`, only the offsets are fitted.
    """
    limits, label_count = goal.limits, sample.logits.shape[1]
    limited = []
    if group and limits.max_gap < NO_GAP_LIMIT:
        limited.append(_rates(sample, limits.gap, is_ratio=False))
    if group and limits.min_ratio:
        limited.append(_rates(sample, "dp_gap", is_ratio=True))
    of_label, ends = softmax(sample.logits), narrowed_answer_range(goal, label_count)
    spread = max(float((sample.logits[:, 1:] - sample.logits[:, :1]).std()), 0.25)
    prices = [np.zeros(rates.shares.shape) for rates in limited]
    moves, ties = np.zeros(label_count), softmax(-offsets[None])[0]
    for step in range(_STEPS):
        charges = np.zeros(of_label.shape)
        for rates, own in zip(limited, prices, strict=True):
            charges += ((sample.of_group @ own.T) * (of_label @ rates.among.T)) @ rates.answers
        scores = charged(of_label, charges, ties) + offsets + moves
        given = softmax(scores / (_SOFTNESS * min(spread, 1)))
        size = spread * _FIRST_STEP / np.sqrt(1 + step / 20)
        for rates, own in zip(limited, prices, strict=True):
            found = np.einsum("rgn,nr->rg", rates.weights, given @ rates.answers.T)
            for rate, aim in enumerate(_aims(goal, rates, found)):
                raised = own[rate] + size * found[rate]
                own[rate] = _balanced(raised, rates.shares[rate], size * aim / 2)
            np.clip(own, -_HIGHEST_PRICE * spread, _HIGHEST_PRICE * spread, out=own)
        wanted = given.mean(axis=0) - moves / (size / 2)
        moves = (wanted.clip(*ends.T) - wanted) * (size / 2)
    offsets = offsets + moves - (offsets + moves)[0]
    if not group or not any(own.any() for own in prices):
        return None, offsets
    correction = Correction(
        group,
        np.vstack(prices).T.tolist(),
        np.vstack([rates.answers for rates in limited]).tolist(),
        np.vstack([rates.among for rates in limited]).tolist(),
        ties.tolist(),
    )
    return correction, offsets


def _rates(sample: Sample, gap: str, *, is_ratio: bool) -> _Rates:
    label_count = sample.logits.shape[1]
    answers, among = limited_rates(gap, label_count)
    is_guessed = sample.labels == UNLABELLED
    of_label = np.eye(label_count)[sample.labels]
    of_label[is_guessed] = softmax(sample.logits[is_guessed])
    if gap != "dp_gap":
        of_label[is_guessed] *= min(1, _GUESSED_LABELS / max(is_guessed.sum(), 1))
    counted = (of_label @ among.T).T
    weights = np.array([own * _membership(sample, own).T for own in counted])
    totals = weights.sum(axis=2) + 1e-9
    shares = totals / totals.sum(axis=1, keepdims=True)
    return _Rates(answers, among, weights / totals[..., None], shares, is_ratio)


def _membership(sample: Sample, counted: Floats) -> Floats:
    """(rows, groups): how far each row counts towards each group's rate.

    A rate over a group's few rows is mostly luck, and chasing it would cost accuracy. So the fewer
    they are, the more all rows count, by their chance of being in that group.
    """
    in_group = np.eye(sample.of_group.shape[1])[sample.groups]
    rows = counted @ in_group
    trust = rows / (rows + 0.25 / _GUESSING_ERROR**2 * _unsure(sample, in_group))
    membership: Floats = trust * in_group + (1 - trust) * sample.of_group
    return membership


def _unsure(sample: Sample, in_group: Floats) -> Floats:
    """For each group, the share of its variance that the guesses leave unexplained."""
    left = ((in_group - sample.of_group) ** 2).mean(axis=0) / (in_group.var(axis=0) + 1e-9)
    unsure: Floats = left.clip(0.01, 1)
    return unsure


def _aims(goal: Goal, rates: _Rates, found: Floats) -> Floats:
    """For each rate, how far apart the groups may lie."""
    low, high = found.min(axis=1), found.max(axis=1)
    if rates.is_ratio:
        return goal.aim((1 - (goal.limits.min_ratio or 0)) * high, goal.rate_room, high)
    return goal.aim(goal.limits.max_gap, goal.gap_room, (low + high) / 2)


def _balanced(raised: Floats, shares: Floats, slack: float) -> Floats:
    """Prices from `raised`: 0 for a group within `slack` of the middle, and 0 on average."""

    def prices(middle: Floats) -> Floats:
        apart = raised - middle
        beyond: Floats = apart - apart.clip(-slack, slack)
        return beyond

    if np.ptp(raised) <= 2 * slack:
        return np.zeros(len(raised))
    # The average falls as the middle rises, and bends only at these points.
    bends = np.sort(np.concatenate([raised - slack, raised + slack]))
    return prices(np.interp([0], -prices(bends[:, None]) @ shares, bends))
