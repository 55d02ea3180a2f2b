"""One group-blind threshold, fitted for balanced accuracy under a limit on the gap.

A threshold is held as offsets, one for each label, that are added to the log-probabilities.
"""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import gap_rates, ratio, softmax
from fairjudge.core.search.votes import with_label_zero

# Every label keeps at least this share of the answers, so that a constant answer is never fitted.
_SMALLEST_SHARE = 0.05
# A tight limit can be met by saying no to nearly everyone, or yes. Plain accuracy breaks that tie.
_TIE_BREAK = 0.03
_LARGEST_ARRAY = 4_000_000


@dataclass(frozen=True)
class Goal:
    """value = balanced accuracy - `pressure` · (gap above the aim) - `wall` · (gap above `limit`)."""

    gap: str
    limit: float
    room: float = 0.0
    """How far under the limit to aim, in standard deviations of one row's answer."""
    pressure: float = 3.0
    wall: float = 10.0

    def aim(self, rates: Floats) -> Floats:
        """`rates` has shape (..., groups, rates). Those near 0 or 1 vary less, and need less room."""
        pooled = np.nanmean(rates, axis=-2)
        deviation = np.sqrt(np.abs(pooled * (1 - pooled))).max(axis=-1)
        aim: Floats = np.maximum(self.limit - self.room * deviation, self.limit / 3)
        return aim

    def value(self, accuracy: Floats, gap: Floats, aim: Floats) -> Floats:
        excess = self.pressure * np.maximum(gap - aim, 0)
        value: Floats = accuracy - excess - self.wall * np.maximum(gap - self.limit, 0)
        return value


@dataclass(frozen=True)
class Curve:
    """What each prompt would do at each threshold tried. Shapes start (prompts, thresholds)."""

    offsets: Floats
    accuracy: Floats
    """Balanced."""
    gap: Floats
    aim: Floats
    positive_rate: Floats
    value: Floats

    @property
    def best(self) -> Floats:
        best: Floats = self.value.max(axis=1)
        return best


class WeightedJury:
    """Jurors, weighted so that their cells have the `shares` (groups, labels) of the population."""

    def __init__(self, groups: Ints, labels: Ints, shares: Floats) -> None:
        present, groups = np.unique(groups, return_inverse=True)
        self._shape = (len(present), shares.shape[1])
        members = np.eye(int(np.prod(self._shape)))[groups * shares.shape[1] + labels]
        members *= shares[present].ravel() / np.maximum(members.sum(axis=0), 1)
        self._members = (members / members.sum()).astype(np.float32)

    def curve(
        self,
        margins: Floats,
        goal: Goal,
        *,
        spread: Floats | None = None,
        thresholds: int = 19,
        soft: bool = True,
    ) -> Curve:
        """`margins` has shape (prompts, jurors, labels - 1); `spread` is how far each may be off.

        A soft vote is a juror's chance of falling on each side of the threshold, were its margin
        jittered a little. That takes much of the noise out of a small panel.
        """
        logits = with_label_zero(margins).astype(np.float32)
        scale = margins.std(axis=1).mean(axis=-1) + 1e-9
        width = (scale * (0.8 * margins.shape[1] ** (-1 / 3) if soft else 1e-5))[:, None]
        width = np.sqrt(width**2 + (0 if spread is None else (spread**2).mean(axis=-1)))
        offsets = self._offsets(logits, scale, thresholds)
        size = max(_LARGEST_ARRAY // (offsets.shape[1] * logits[0].size), 1)
        parts = [slice(start, start + size) for start in range(0, len(logits), size)]
        counts = np.concatenate([self._counts(logits[p], offsets[p], width[p]) for p in parts])

        confusion = counts.sum(axis=-3)
        recall = ratio(confusion.diagonal(axis1=-2, axis2=-1), confusion.sum(axis=-1))
        rates = gap_rates(counts, goal.gap)
        gaps = np.fmax.reduce(rates, axis=-2) - np.fmin.reduce(rates, axis=-2)
        accuracy, gap = np.nanmean(recall, axis=-1), np.fmax.reduce(gaps, axis=-1)
        answers = confusion.sum(axis=-2)
        constant = answers.max(axis=-1) > 1 - 0.7 * _SMALLEST_SHARE
        plain = confusion.trace(axis1=-2, axis2=-1)
        aim = goal.aim(rates)
        value = goal.value(accuracy, gap, aim) + _TIE_BREAK * (plain - accuracy)
        value = np.where(constant, value - 100, value)
        return Curve(offsets, accuracy, gap, aim, answers[..., 1], value)

    def _counts(self, logits: Floats, offsets: Floats, width: Floats) -> Floats:
        steepness = (1.702 / width).astype(np.float32)[:, None, :, None]
        moved = (logits[:, None] + offsets[:, :, None].astype(np.float32)) * steepness
        if moved.shape[-1] == 2:
            chance = (1 + np.tanh((moved[..., 1] - moved[..., 0]) / 2)) / 2
            counts = np.stack([(1 - chance) @ self._members, chance @ self._members], axis=-1)
        else:
            counts = self._members.T @ softmax(moved)
        return counts.reshape(*counts.shape[:2], *self._shape, -1).astype(np.float64)

    def _offsets(self, logits: Floats, scale: Floats, count: int) -> Floats:
        """Two labels: thresholds at evenly spaced quantiles. More: none, centring, and near that."""
        weights, labels = self._members.sum(axis=1), logits.shape[-1]
        if not count:
            return np.zeros((len(logits), 1, labels))
        if labels > 2:
            moves = np.concatenate([np.eye(labels) * size for size in (-1, -0.4, 0.4, 1)])
            moves = np.vstack([np.zeros(labels), moves]) * scale[:, None, None]
            centred = moves - (weights @ logits)[:, None]
            return np.concatenate([centred, np.zeros_like(centred[:, :1])], axis=1)
        order = logits[..., 1].argsort(axis=1)
        ordered = np.take_along_axis(logits[..., 1], order, axis=1).astype(np.float64)
        levels = np.linspace(_SMALLEST_SHARE, 1 - _SMALLEST_SHARE, count)
        below = (weights[order].cumsum(axis=1)[:, None, :-1] < levels[:, None]).sum(axis=-1)
        # Between two jurors, so that no juror's vote hangs on rounding.
        lower = np.take_along_axis(ordered, below, axis=1)
        higher = np.where(ordered[:, None] > lower[..., None], ordered[:, None], np.inf).min(
            axis=-1
        )
        cuts = np.where(np.isfinite(higher), (lower + higher) / 2, lower)
        return with_label_zero(-cuts[..., None])


def cell_shares(groups: Ints, labels: Ints, shape: tuple[int, int]) -> Floats:
    """(groups, labels): the share of the rows in each cell."""
    shares = np.zeros(shape)
    np.add.at(shares, (groups, labels), 1 / max(len(groups), 1))
    return shares


def positive_threshold(offsets: list[float]) -> float | None:
    """With two labels, the probability above which the answer is 1."""
    return float(softmax(-np.array(offsets))[1]) if len(offsets) == 2 else None
