"""The jury's score of a set of votes (Eq. 7-9), in exact arithmetic."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import positives
from fairjudge.errors import InputError

UNKNOWN = -1
"""The vote of a juror who has not been asked."""

_NEVER = 2**61


@dataclass(frozen=True)
class _Parity:
    """Asks that `label` be voted equally often in each column of `members` (jurors, groups)."""

    label: int
    members: Floats


class Objective:
    """score = (1 - ω) · accuracy - ω · gap.

    The gap is the widest difference between two groups in how often a label is voted: among all
    jurors (demographic parity), among those that have the label (equal opportunity), among those
    that do not (false positive rate), or among each of these two apart (equalized odds).

    Scores are whole *points*, `points_per_unit` to a score of 1, so that equal scores compare equal.
    Votes have shape (..., jurors).
    """

    def __init__(
        self,
        *,
        groups: Ints,
        labels: Ints,
        label_count: int,
        omega: float,
        fairness: str = "demographic-parity",
    ) -> None:
        self.groups = groups
        self.labels = labels
        self.label_count = label_count
        members = (groups[:, None] == np.unique(groups)).astype(np.float32)
        self._parities = [
            _Parity(label, members * among[:, None])
            for label in positives(label_count)
            for among in {
                "demographic-parity": [np.full(len(labels), True)],
                "equal-opportunity": [labels == label],
                "false-positive-rate": [labels != label],
                "equalized-odds": [labels == label, labels != label],
            }[fairness]
        ]
        sizes = {int(size) for parity in self._parities for size in parity.members.sum(axis=0)}
        self._ticks = math.lcm(len(labels), *sizes)
        weight = Fraction(omega).limit_denominator(10**6)
        self._per_gap_tick = weight.numerator
        self._per_correct = (weight.denominator - weight.numerator) * self._ticks // len(labels)
        self.points_per_unit = weight.denominator * self._ticks
        if self.points_per_unit > _NEVER // 64:
            raise InputError(
                "The jury's groups have too many different sizes to be scored exactly. Use "
                "--jury-sampling random-balanced."
            )

    def points(self, votes: Ints) -> Ints:
        correct = np.count_nonzero(votes == self.labels.astype(votes.dtype), axis=-1)
        points: Ints = self._per_correct * correct - self._per_gap_tick * self._gap_ticks(votes)
        return points

    def describe(self, votes: Ints) -> dict[str, float]:
        return {
            "score": int(self.points(votes)) / self.points_per_unit,
            "accuracy": float(np.mean(votes == self.labels)),
            "gap": int(self._gap_ticks(votes)) / self._ticks,
            "positive_rate": float(np.mean(votes == 1)),
        }

    def ceiling(self, votes: Ints) -> Ints:
        """No way of filling in the UNKNOWN votes earns more points than this."""
        hopeful = np.where(votes == UNKNOWN, self.labels, votes)
        correct = np.count_nonzero(hopeful == self.labels, axis=-1)
        losses = [self._least_loss(votes, hopeful, parity) for parity in self._parities]
        ceiling: Ints = self._per_correct * correct - np.max(losses, axis=0)
        return ceiling

    def gap_proofs(self, chances: Floats) -> list[Floats]:
        """For each parity, how likely each juror's vote is to count towards proving its gap.

        `chances` has shape (candidates, jurors, labels). The proof consists of the highest group's
        votes for the label, and the lowest group's votes against.
        """
        proofs = []
        for parity in self._parities:
            chance = chances[..., parity.label]
            order = (chance @ parity.members / parity.members.sum(axis=0)).argsort(axis=-1)
            lowest, highest = parity.members.T[order[:, 0]], parity.members.T[order[:, -1]]
            proofs.append(highest * chance + lowest * (1 - chance))
        return proofs

    def _gap_ticks(self, votes: Ints) -> Ints:
        gaps = []
        for parity in self._parities:
            ticks_per_vote = self._ticks // parity.members.sum(axis=0).astype(np.int64)
            gaps.append(np.ptp(_count(votes == parity.label, parity) * ticks_per_vote, axis=-1))
        widest: Ints = np.max(gaps, axis=0)
        return widest

    def _least_loss(self, votes: Ints, hopeful: Ints, parity: _Parity) -> Ints:
        """The fewest points lost to the gap, and to wrong votes cast in order to narrow it.

        Suppose every group's rate ends between `low` and `high`. Each vote that moves a group from
        its all-correct count into that range is wrong, and the gap costs `high - low`. Both ends
        are tried at every rate that a group can have.
        """
        ticks_per_vote = self._ticks // parity.members.sum(axis=0).astype(np.int64)
        rates = np.unique(
            np.concatenate([np.arange(0, self._ticks + 1, t) for t in ticks_per_vote])
        )
        at_least, at_most = -(-rates // ticks_per_vote[:, None]), rates // ticks_per_vote[:, None]
        fewest = _count(votes == parity.label, parity)[..., None]
        most = fewest + _count(votes == UNKNOWN, parity)[..., None]
        ideal = _count(hopeful == parity.label, parity)[..., None]

        low = self._per_correct * np.maximum(at_least - ideal, 0).sum(axis=-2)
        low = np.where((at_least <= most).all(axis=-2), low - self._per_gap_tick * rates, _NEVER)
        high = self._per_correct * np.maximum(ideal - at_most, 0).sum(axis=-2)
        high = np.where((at_most >= fewest).all(axis=-2), high + self._per_gap_tick * rates, _NEVER)
        loss: Ints = (np.minimum.accumulate(low, axis=-1) + high).min(axis=-1)
        return loss


def _count(flags: np.ndarray, parity: _Parity) -> Ints:
    counts: Ints = (flags.astype(np.float32) @ parity.members).astype(np.int64)
    return counts
