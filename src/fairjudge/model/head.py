"""A head: a linear model from a row's features to a score for each label. It is plain data to save."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import row_max, softmax
from fairjudge.core.threshold import positive_threshold
from fairjudge.model.calibration import Calibration
from fairjudge.model.features import Encoding, Matrix
from fairjudge.settings.field_types import Sentences
from fairjudge.table.coded import Coded

EMBEDDER, ENTAILMENT, MODEL = "embedder", "entailment_model", "model"
"""The readers that a head may need, each by the setting that names it."""


@dataclass(frozen=True)
class Linear:
    weights: list[list[float]]
    """(outputs, features)"""
    intercepts: list[float]

    @classmethod
    def of(cls, weights: Floats, intercepts: Floats) -> "Linear":
        """`weights` has shape (features, outputs)."""
        return cls(weights.T.tolist(), intercepts.tolist())

    def widened(self, count: int) -> "Linear":
        """Add `count` features at the end, without weight."""
        return replace(self, weights=[[*weights, *[0.0] * count] for weights in self.weights])

    def logits(self, features: Matrix) -> Floats:
        """It reads the first of `features`, as many as it has weights."""
        weights = np.array(self.weights).T
        logits: Floats = features[:, : len(weights)] @ weights + self.intercepts
        return logits


@dataclass(frozen=True)
class Correction:
    """Only in stored heads. It lowers an answer's score by a price for each likely group.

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
    """The labels' chances at which their answers are equally good."""

    def applied(self, of_group: Floats, of_label: Floats, scores: Floats) -> Floats:
        """(rows, labels), from each row's chances of the groups and labels, and its scores so far."""
        by_rate = (of_group @ np.array(self.prices)) * (of_label @ np.array(self.among).T)
        charges: Floats = by_rate @ np.array(self.answers)
        if not self.ties:
            return scores - charges
        saved = row_max(charges) - charges
        charged: Floats = np.log(of_label + np.array(self.ties) * saved + 1e-300)
        return charged


@dataclass(frozen=True)
class Head:
    """Its features are the encoded columns, then the embeddings, entailments, margins and states."""

    encodings: list[Encoding]
    label: Linear
    correction: Correction | None = None
    label_shares: list[float] | None = None
    """If given, a label's score is its probability over its share, and not its logit."""
    embedded: list[str] = field(default_factory=list)
    """The columns whose sentence embeddings it reads."""
    entailed: list[str] = field(default_factory=list)
    """The columns whose text, joined, an entailment model sets against the `definitions`."""
    definitions: list[Sentences] = field(default_factory=list)
    """For each label, the wordings whose log-odds it takes the mean of."""
    reads_margins: bool = False
    depths: list[int] = field(default_factory=list)
    """It reads the model's hidden state after each of these numbers of layers."""
    calibration: Calibration | None = None
    """Without one, its scores stand for its probabilities."""
    reference: dict[str, list[float]] = field(default_factory=dict)
    """For a head with a scorecard: by column and label, the points that count as 0 there."""
    withheld: list[str] = field(default_factory=list)
    """The columns that it reads but never gives as a reason, because they tell a person's group."""

    @property
    def columns(self) -> list[str]:
        encoded = [encoding.column for encoding in self.encodings]
        return list(dict.fromkeys([*encoded, *self.embedded, *self.entailed]))

    @property
    def readers(self) -> list[str]:
        needs = {MODEL: self.reads_margins, EMBEDDER: self.embedded, ENTAILMENT: self.entailed}
        return [reader for reader, is_needed in needs.items() if is_needed]

    @property
    def slow_readers(self) -> set[str]:
        return set(self.readers) - {EMBEDDER}

    @property
    def width(self) -> int:
        return len(self.label.weights[0])

    @property
    def encoded_width(self) -> int:
        return sum(encoding.width for encoding in self.encodings)

    @property
    def gives_points(self) -> bool:
        """Whether its `score` is a sum of points. That of an earlier release's head is a share."""
        return self.calibration is not None

    def require_whole(self, label_count: int, offsets: Sequence[float]) -> None:
        """Raises ValueError unless its parts fit together, and all their numbers are finite."""
        further = self.width - self.encoded_width
        has_more = bool(self.readers)
        shape = np.shape(self.label.weights)
        if len(shape) != 2 or shape[0] != label_count or (further > 0) != has_more:
            raise ValueError("Its weights do not match its labels and features.")
        if self.entailed and len(self.definitions) != label_count:
            raise ValueError("It needs a definition for each label.")
        blank = dict.fromkeys(self.columns, Coded.of([""]))
        scores = self.scores(blank, np.ones((1, further))) + (offsets or 0)
        numbers = [np.array(self.label.weights), scores]
        if self.calibration:
            numbers.append(self.calibration.of(scores.argmax(axis=1), softmax(scores)))
        if self.reference:
            reference = [self.reference[name] for name in self.columns]
            numbers.append(np.reshape(reference, (len(self.columns), label_count)))
        if self.correction:
            numbers.append(np.array(self.correction.group.weights))
        if not all(np.isfinite(part).all() for part in numbers):
            raise ValueError("A number is not finite.")

    def scores(self, columns: Mapping[str, Coded], further: Floats) -> Floats:
        """(rows, labels): with the offsets added, the highest is the answer.

        `further` holds the features that follow those of the encoded columns.
        """
        logits = self._logits(self.label, columns, further)
        scores = softmax(logits) / self.label_shares if self.label_shares else logits
        if not self.correction:
            return scores
        of_group = softmax(self._logits(self.correction.group, columns, further))
        return self.correction.applied(of_group, softmax(logits), scores)

    def _logits(self, linear: Linear, columns: Mapping[str, Coded], further: Floats) -> Floats:
        """Weigh each column's distinct values, and add up what each row's values earn."""
        weights = np.array(linear.widened(self.width - len(linear.weights[0])).weights).T
        # Unlike `@`, this gives a row the same last digits whatever other rows come with it.
        logits: Floats = np.einsum("rf,fl->rl", further, weights[self.encoded_width :])
        for encoding in self.encodings:
            cells = columns[encoding.column]
            earned = encoding.weigh(cells.values, weights[: encoding.width])
            logits += earned.take(cells.codes, axis=0)
            weights = weights[encoding.width :]
        return logits + linear.intercepts


def probabilities_of(head: Head | None, predictions: Ints, scores: Floats) -> Floats:
    """A prompt's scores are its probabilities, and so are those of a head without a calibration."""
    return head.calibration.of(predictions, scores) if head and head.calibration else scores


def as_points(logits: Floats) -> Floats:
    """Measure logits, whose last axis is the labels, from label 0's of two, or else from their mean."""
    if logits.shape[-1] == 2:
        return logits - logits[..., :1]
    points: Floats = logits - logits.mean(axis=-1, keepdims=True)
    return points


def reported_scores(head: Head | None, offsets: Sequence[float], scores: Floats) -> Floats:
    """(rows, labels): what users get as `score`, from scores that add up to 1.

    More than two labels have no threshold, so their points hold the offsets, and the most wins.
    """
    if not (head and head.gives_points):
        return scores
    logits = np.log(scores + 1e-300)
    return as_points(logits + offsets if len(offsets) > 2 else logits)


def threshold_of(head: Head | None, offsets: Sequence[float]) -> float | None:
    """With two labels, the `score` above which the answer is 1."""
    if not (head and head.gives_points):
        return positive_threshold(list(offsets))
    if len(head.label.intercepts) > 2:
        return None
    return offsets[0] - offsets[1] if offsets else 0.0
