"""One group-blind threshold, fitted for balanced accuracy within the limits.

A threshold is held as offsets, one for each label, that are added to the log-probabilities.
"""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.fairness.metrics import GAP_RATES, group_rates, ratio, softmax
from fairjudge.core.votes import with_label_zero

# What a point of gap costs in points of accuracy: above the aim, and again above the limit.
_PRESSURE = 3.0
_WALL = 10.0
# A group's rate over fewer rows is noise, and would steer the search.
_FEWEST_ROWS = 5
# The logistic curve with this slope is within 1% of the normal one.
_NORMAL_SLOPE = 1.702


@dataclass(frozen=True)
class Goal:
    """The limits, and how far inside them to aim so that other rows will confirm them."""

    limits: Limits
    gap_room: float = 0.0
    """For a rate of a half, which varies most. Other rates get less."""
    rate_room: float = 0.0
    """The same for the groups' positive rates, which the ratio compares."""

    def aim(self, limit: Floats | float, room: float, rate: Floats) -> Floats:
        """The gap to aim for among rates near `rate`. Never under a third of the limit."""
        spread = 2 * np.sqrt(np.abs(rate * (1 - rate)))
        aim: Floats = np.maximum(limit - room * spread, limit / 3)
        return aim


@dataclass(frozen=True)
class Curve:
    """What one prompt would do at each threshold tried."""

    offsets: Floats
    accuracy: Floats
    """Balanced."""
    gap: Floats
    aim: Floats
    answer_rates: Floats
    """(thresholds, labels)"""
    in_range: Bools
    """Whether every answer is given as often as the limits allow."""
    fits: Bools
    """Whether all the limits hold on these rows."""
    value: Floats
    """Balanced accuracy, less what missing the goal costs."""

    @property
    def best(self) -> int:
        return int(self.value.argmax())


def threshold_curve(
    margins: Floats,
    goal: Goal,
    *,
    groups: Ints,
    labels: Ints,
    doubt: Floats | None = None,
    thresholds: int = 61,
) -> Curve:
    """`margins` has shape (rows, labels - 1).

    `doubt` is how far each row's margins may be off. Such a row counts on both sides of a threshold,
    by its chance of falling there.
    """
    limits, logits = goal.limits, with_label_zero(margins)
    label_count = logits.shape[1]
    doubt = np.zeros(len(margins)) if doubt is None else doubt
    ends = narrowed_answer_range(goal, label_count)
    if label_count == 2:
        low, high = max(ends[1, 0], 1 - ends[0, 1]), min(ends[1, 1], 1 - ends[0, 0])
        # Forecasts lie closer together than the margins do, so their doubt spreads them out again.
        spread = margins[:, 0] + doubt * np.resize([1, -1], len(doubt))
        offsets = _cuts(spread, np.linspace(low, high, thresholds))
    else:
        offsets = _offsets_for_many(logits, np.bincount(labels, minlength=label_count), ends)
    counts = _counts(logits, offsets, doubt, groups * label_count + labels)

    confusion = counts.sum(axis=1)
    accuracy = np.nanmean(ratio(confusion.diagonal(0, 1, 2), confusion.sum(axis=2)), axis=1)
    answer_rates = confusion.sum(axis=1) / len(labels)
    low, high = _extreme_rates(counts, limits.gap)
    gaps, aims = high - low, goal.aim(limits.max_gap, goal.gap_room, (low + high) / 2)
    cost, fits = _cost(gaps, aims, limits.max_gap), gaps.max(axis=1) <= limits.max_gap
    if limits.min_ratio:
        low, high = _extreme_rates(counts, "dp_gap")
        widest = (1 - limits.min_ratio) * high
        cost += _cost(high - low, goal.aim(widest, goal.rate_room, high), widest)
        fits &= (high - low <= widest).all(axis=1)
    outside = np.maximum(ends[:, 0] - answer_rates, answer_rates - ends[:, 1]).max(axis=1)
    # No gain in the gap makes up for starving, or flooding, the rows of an answer.
    cost += np.where(outside > 0, 100 * (1 + outside), 0)
    in_range = outside <= 0
    return Curve(
        offsets=offsets,
        accuracy=accuracy,
        gap=gaps.max(axis=1),
        aim=aims.min(axis=1),
        answer_rates=answer_rates,
        in_range=in_range,
        fits=fits & in_range,
        value=accuracy - cost,
    )


def narrowed_answer_range(goal: Goal, label_count: int) -> Floats:
    """The limits' range, narrowed so that other rows fall within it too, and none collapses."""
    ends = goal.limits.answer_range
    if ends is None:
        ends = np.tile([0.0, 1.0], (label_count, 1))
    elif not ends[:, 0].any():  # No label shows how rare an answer should be.
        return ends
    room = np.minimum(goal.rate_room * np.sqrt(ends * (1 - ends)), np.diff(ends) / 4)
    narrowed: Floats = np.minimum(ends + room * [1, -1], 0.97)
    return narrowed


def _cost(gaps: Floats, aims: Floats, limit: Floats | float) -> Floats:
    costs = _PRESSURE * np.maximum(gaps - aims, 0) + _WALL * np.maximum(gaps - limit, 0)
    worst: Floats = costs.max(axis=1)
    return worst


def _extreme_rates(counts: Floats, gap: str) -> tuple[Floats, Floats]:
    """The lowest and the highest group's, each of shape (thresholds, rates). 0 if none has rows."""
    named = group_rates(counts)
    hits, rows = (np.concatenate([named[n][side] for n in GAP_RATES[gap]], -1) for side in (0, 1))
    rates = ratio(hits, np.where(rows > _FEWEST_ROWS - 0.5, rows, 0))
    return np.nan_to_num(np.fmin.reduce(rates, 1)), np.nan_to_num(np.fmax.reduce(rates, 1))


def _counts(logits: Floats, offsets: Floats, doubt: Floats, cells: Ints) -> Floats:
    """(thresholds, groups, labels, answers)"""
    label_count = logits.shape[1]
    size = (cells.max() // label_count + 1) * label_count
    slope = _NORMAL_SLOPE / np.maximum(doubt, 1e-12)
    counts = np.zeros((len(offsets), size, label_count))
    for place, offset in enumerate(offsets):
        moved = (logits + offset) * slope[:, None]
        if label_count == 2:  # Several times faster than the general case.
            yes = (1 + np.tanh((moved[:, 1] - moved[:, 0]) / 2)) / 2
            chances = [1 - yes, yes]
        else:
            chances = list(softmax(moved).T)
        for answer, chance in enumerate(chances):
            counts[place, :, answer] = np.bincount(cells, chance, size)
    return counts.reshape(len(offsets), -1, label_count, label_count)


def _cuts(margins: Floats, positive_rates: Floats) -> Floats:
    """Offsets that give about these rates. Each lies between two margins, clear of rounding."""
    values = np.unique(margins)
    cuts = np.append((values[:-1] + values[1:]) / 2, values[-1] + 1)
    places = np.searchsorted(values, np.quantile(margins, 1 - positive_rates, method="lower"))
    # Many rows may share a margin, so the cut just under it can be the nearer one.
    places = np.unique(np.maximum([places, places - 1], 0))
    return with_label_zero(-cuts[places, None])


def _offsets_for_many(logits: Floats, label_rows: Ints, ends: Floats) -> Floats:
    """For more than two labels: offsets that give each answer about its share, and some nudges."""
    logits = logits[:: max(len(logits) // 1000, 1)]
    width = 0.1 * logits[:, 1:].std(axis=0).mean() + 1e-9
    fitted, offsets = [], -logits.mean(axis=0)
    for power in (0, 0.5, 1):  # From equal shares to the labels' own.
        target = (label_rows + 0.5) ** power
        target = np.clip(target / target.sum(), *ends.T) + 1e-6
        for _ in range(60):
            given = softmax((logits + offsets) / width).mean(axis=0) + 1e-6
            offsets = offsets + width * np.clip(np.log(target / target.sum() / given), -3, 3)
        fitted.append(offsets)
    nudges = 2 * width * np.eye(len(offsets))
    every: Floats = np.vstack([fitted, offsets + nudges, offsets - nudges])
    return every - every[:, :1]


def positive_threshold(offsets: list[float]) -> float | None:
    """With two labels, the probability above which the answer is 1."""
    return float(softmax(-np.array(offsets))[1]) if len(offsets) == 2 else None
