"""A classifier's answers to rows that did not choose it. Runs, audits and the gate all judge these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats, Ints

UNLABELLED = -1
OVERLAP = 1.6
"""How many cross-validated rows count as one. Their fits share labels, so their errors go together."""

_BY_ROW = ("groups", "labels", "predictions", "weights", "sizes", "probabilities")


@dataclass(frozen=True)
class Answers:
    groups: Ints
    labels: Ints
    """`UNLABELLED` where a row has none."""
    predictions: Ints
    """The number of labels, for an answer that is none of them."""
    group_names: Sequence[str]
    label_names: Sequence[str]
    weights: Floats | None = None
    """How many people each row is evidence of. One person's rows add up to 1."""
    sizes: Ints | None = None
    """How many rows each stands for, in a table of counts."""
    probabilities: Floats | None = None
    is_cross_validated: bool = False

    def __len__(self) -> int:
        return len(self.groups)

    def where(self, kept: np.ndarray) -> "Answers":
        arrays: dict[str, Any] = {name: getattr(self, name) for name in _BY_ROW}
        return replace(self, **{n: array[kept] for n, array in arrays.items() if array is not None})

    @property
    def labelled(self) -> "Answers":
        return self.where(self.labels != UNLABELLED)

    @property
    def overlap(self) -> float:
        return OVERLAP if self.is_cross_validated else 1.0

    def rows_by_group(self) -> Ints:
        return np.bincount(self.groups, self.sizes, len(self.group_names)).astype(np.int64)

    def confusion(self) -> Ints:
        """(labels, labels + 1): how many rows with each label get each answer, or none."""
        labelled = self.labelled
        rows = replace(labelled, weights=None if labelled.sizes is None else labelled.sizes * 1.0)
        return np.asarray(rows.counts().sum(axis=0), np.int64)

    def counts(self) -> Floats:
        """(groups, labels, labels + 1), in people. Rows without a label count under the first."""
        shape = len(self.group_names), len(self.label_names), len(self.label_names) + 1
        cells = np.ravel_multi_index((self.groups, self.labels.clip(0), self.predictions), shape)
        counts = np.bincount(cells, self.weights, int(np.prod(shape))).reshape(shape)
        return counts.astype(float)


def weights_of(people: Ints) -> Floats:
    """A person's rows share one vote. However alike they are, the bounds then hold."""
    _, person, rows = np.unique(people, return_inverse=True, return_counts=True)
    return np.asarray(1 / rows[person])
