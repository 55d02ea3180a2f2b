"""A head: a linear model from a row's features to a score for each label. It is plain data to save."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.metrics import row_max, softmax
from fairjudge.model.features import Encoding, Matrix, encoded, side_by_side


@dataclass(frozen=True)
class Linear:
    weights: list[list[float]]
    """(outputs, features)"""
    intercepts: list[float]

    @classmethod
    def of(cls, weights: Floats, intercepts: Floats) -> "Linear":
        """`weights` has shape (features, outputs)."""
        return cls(weights.T.tolist(), intercepts.tolist())

    def logits(self, features: Matrix) -> Floats:
        """It reads the first of `features`, as many as it has weights."""
        weights = np.array(self.weights).T
        logits: Floats = features[:, : len(weights)] @ weights + self.intercepts
        return logits


@dataclass(frozen=True)
class Correction:
    """Lowers an answer's score by a price for each likely group that gets that answer too often.

    Each limited rate is of one answer, among the rows that have certain labels.
    """

    group: Linear
    """Guesses the group, so that a new row need not give it."""
    prices: list[list[float]]
    """(groups, rates)"""
    answers: list[list[float]]
    """(rates, labels): 1 for the rate's answer."""
    among: list[list[float]]
    """(rates, labels): 1 for the labels whose rows it counts."""
    ties: list[float] | None = None
    """The labels' chances at which their answers are equally good. `charged` needs them."""

    def charges(self, of_label: Floats, of_group: Floats) -> Floats:
        """(rows, labels), from each row's chances of the labels and of the groups."""
        by_rate = (of_group @ np.array(self.prices)) * (of_label @ np.array(self.among).T)
        charges: Floats = by_rate @ np.array(self.answers)
        return charges


def charged(of_label: Floats, charges: Floats, ties: Floats) -> Floats:
    """Scores that are the log of each label's chance, where all answers cost the same.

    The best rule within a limit weighs charges against chances, and not against their logits.
    """
    saved = row_max(charges) - charges
    scores: Floats = np.log(of_label + ties * saved + 1e-300)
    return scores


@dataclass(frozen=True)
class Head:
    """Its features are, in this order: the encoded columns, the embeddings, margins and states."""

    encodings: list[Encoding]
    label: Linear
    correction: Correction | None = None
    label_shares: list[float] | None = None
    """If given, a label's score is its probability over its share, and not its logit."""
    embedded: list[str] = field(default_factory=list)
    """The columns whose sentence embeddings it reads."""
    reads_margins: bool = False
    depths: list[int] = field(default_factory=list)
    """It reads the model's hidden state after each of these numbers of layers."""

    @property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys([*(encoding.column for encoding in self.encodings), *self.embedded])
        )

    @property
    def width(self) -> int:
        return len(self.label.weights[0])

    def require_whole(self, label_count: int, offsets: Sequence[float]) -> None:
        """Raises ValueError unless its parts fit together, and all their numbers are finite."""
        encoded_width = sum(encoding.width for encoding in self.encodings)
        has_more = bool(self.embedded or self.reads_margins)
        shape = np.shape(self.label.weights)
        if len(shape) != 2 or shape[0] != label_count or (self.width > encoded_width) != has_more:
            raise ValueError("Its weights do not match its labels and features.")
        blank = [dict.fromkeys(self.columns, "")]
        features = side_by_side(
            [encoded(self.encodings, blank), np.ones((1, self.width - encoded_width))]
        )
        numbers = [np.array(self.label.weights), self.scores(features) + (offsets or 0)]
        if self.correction:
            numbers.append(np.array(self.correction.group.weights))
        if not all(np.isfinite(part).all() for part in numbers):
            raise ValueError("A number is not finite.")

    def scores(self, features: Matrix) -> Floats:
        """(rows, labels): with the offsets added, the highest is the answer."""
        scores = self.label.logits(features)
        of_label = softmax(scores)
        if self.label_shares:
            scores = of_label / self.label_shares
        if self.correction:
            of_group = softmax(self.correction.group.logits(features))
            charges = self.correction.charges(of_label, of_group)
            if self.correction.ties:
                return charged(of_label, charges, np.array(self.correction.ties))
            scores = scores - charges
        return scores
