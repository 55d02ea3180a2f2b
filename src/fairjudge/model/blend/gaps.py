"""The accuracy and the gaps that answers would have, estimated on the rows that a fit learns from.

Most of those rows may have no label. Such a row counts towards each label by its chance of it.
"""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.limits import NO_GAP_LIMIT
from fairjudge.core.fairness.metrics import GAP_RATES, positives
from fairjudge.core.threshold import Goal
from fairjudge.model.calibration import rescaled

UNLABELLED = -1

# A group's difference from the others is mere luck up to this many variances of its rate.
_LUCK = 3.0


@dataclass(frozen=True)
class Sample:
    """Rows with their known groups, and what is known or expected of their labels."""

    members: Floats
    """(rows, groups): 1 for a row's own group."""
    labels: Ints
    """`UNLABELLED` where a row has none."""
    chances: Floats
    """(rows, labels): what is expected of rows like it, whatever its own label."""
    copies: Floats
    """For each row, how many rows a person has. Together they are evidence only once."""

    @classmethod
    def of(cls, logits: Floats, groups: Ints, labels: Ints, copies: Floats | float = 1) -> "Sample":
        """`logits` are those that the rows would get as new rows."""
        members = np.eye(groups.max() + 1)[groups][:, np.unique(groups)]
        chances = rescaled(logits, labels, members)
        return cls(members, labels, chances, np.full(len(labels), copies, float))

    def at(self, rows: Ints) -> "Sample":
        return Sample(self.members[rows], self.labels[rows], self.chances[rows], self.copies[rows])

    @property
    def truth(self) -> Floats:
        """(rows, labels): 1 for a row's label, or its chances if it has none."""
        known = np.eye(self.chances.shape[1])[self.labels]
        return np.where(self.labels[:, None] == UNLABELLED, self.chances, known)

    def figures(self, answers: Ints, gap: str) -> dict[str, float]:
        """Estimate what these answers to the rows come to."""
        truth = self.truth
        given = np.eye(truth.shape[1])[answers]
        recalls = (truth * given).sum(axis=0) / (truth.sum(axis=0) + 1e-9)
        rates = Rates(self, [gap]).of(given)
        return {
            "balanced_accuracy": float(recalls.mean()),
            "gap": float(np.ptp(rates, axis=0).max()),
            "positive_rate": float(given[:, 1].mean()),
        }


class Rates:
    """The rates that some gaps compare. Each is of one answer, among the rows of certain labels."""

    def __init__(self, sample: Sample, gaps: list[str]) -> None:
        label_count = sample.chances.shape[1]
        answers, among, self.gap_of_rate = [], [], []
        for place, gap in enumerate(gaps):
            for answer in np.eye(label_count)[positives(label_count)]:
                counted = {"true_positive_rate": answer, "false_positive_rate": 1 - answer}
                for name in GAP_RATES[gap]:
                    answers.append(answer)
                    among.append(counted.get(name, np.ones(label_count)))
                    self.gap_of_rate.append(place)
        self._sample = sample
        self._answers = np.array(answers)
        self._needs_labels = ~np.array(among).all(axis=1)
        self._counted = sample.truth @ np.array(among).T
        self._rows = sample.members.T @ self._counted + 1e-9

    def of(self, given: Floats) -> Floats:
        """(groups, rates), if each row gets each answer with the chance in `given`."""
        hits = self._sample.members.T @ (self._counted * (given @ self._answers.T))
        overall = hits.sum(axis=0) / self._rows.sum(axis=0)
        rates: Floats = np.where(self._rows < 1, overall, hits / self._rows)
        return rates

    def slopes(self, by_rate: Floats) -> Floats:
        """Carry slopes with respect to the rates back to `given`."""
        by_row = self._sample.members @ (by_rate / np.maximum(self._rows, 1))
        slopes: Floats = (by_row * self._counted) @ self._answers
        return slopes

    def luck(self, given: Floats) -> Floats:
        """(groups, groups, rates): how much of one group's lead over another is likely chance.

        Closing that part would cost accuracy, and do nothing for new rows.
        """
        is_guessed = self._sample.labels == UNLABELLED
        # Of an error rate, all guessed labels together say no more than those they were guessed from.
        worth = min(1, (~is_guessed).sum() / max(is_guessed.sum(), 1))
        weights = np.where(is_guessed[:, None] & self._needs_labels, worth, 1)
        weights = weights / self._sample.copies[:, None]
        rows = self._sample.members.T @ (self._counted * weights) + 1e-9
        rates = self.of(given)
        overall = np.average(rates, axis=0, weights=self._rows)
        variances = overall * (1 - overall) * (1 / rows - 1 / rows.sum(axis=0))
        differences = rates - overall
        unclear = differences * np.minimum(_LUCK * variances / (differences**2 + 1e-12), 1) ** 2
        # The more rates there are, the further apart chance alone puts the outermost.
        outermost = np.sqrt(2 * np.log(max(rates.size, 2))) - np.sqrt(2 * np.log(2))
        noise = outermost * np.sqrt(np.abs(variances))
        luck: Floats = np.maximum(unclear[:, None] - unclear, noise[:, None] + noise)
        return luck


class Excess:
    """How far the groups' rates lie apart, beyond what a goal allows and what `luck` explains."""

    def __init__(self, sample: Sample, goal: Goal, luck: Floats | float = 0) -> None:
        gaps = [goal.limits.gap] if goal.limits.max_gap < NO_GAP_LIMIT else []
        self.rates = Rates(sample, [*gaps, "dp_gap"] if goal.limits.min_ratio else gaps)
        self._is_ratio = np.equal(self.rates.gap_of_rate, len(gaps))
        self._goal = goal
        self._luck = luck

    def of(self, given: Floats) -> Floats:
        """(groups, groups, rates): that of the first group's rate over the second's, or 0."""
        goal, limits = self._goal, self._goal.limits
        rates = self.rates.of(given)
        low, high = rates.min(axis=0), rates.max(axis=0)
        aims = np.where(
            self._is_ratio,
            goal.aim((1 - (limits.min_ratio or 0)) * high, goal.rate_room, high),
            goal.aim(limits.max_gap, goal.gap_room, (low + high) / 2),
        )
        excess: Floats = np.maximum(rates[:, None] - rates - aims - self._luck, 0)
        return excess
