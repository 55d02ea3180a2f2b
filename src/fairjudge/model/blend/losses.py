"""Which of two heads predicts the labels better, and how surely."""

import numpy as np
from scipy.special import stdtrit

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import softmax


def losses(logits: Floats, labels: Ints) -> Floats:
    """Each row's log loss with all labels equally likely, weighted so that each counts equally."""
    rows = np.bincount(labels, minlength=logits.shape[1])
    chances = softmax(logits - np.log(rows + 1))[np.arange(len(labels)), labels]
    weights = len(labels) / (np.count_nonzero(rows) * rows[labels])
    # No single row, which may be labelled wrongly, should decide.
    weighted: Floats = -np.log(np.maximum(chances, 0.01)) * weights
    return weighted


def gain_in_loss(first: Floats, second: Floats, labels: Ints) -> tuple[float, float]:
    """How much lower the loss of the `first` logits is, and half the width of its 95% interval.

    The rarest label's rows weigh most, so their number gives the degrees of freedom.
    """
    gains = losses(second, labels) - losses(first, labels)
    freedom = max(np.unique(labels, return_counts=True)[1].min() - 1, 1)
    return float(gains.mean()), float(stdtrit(freedom, 0.975) * gains.std() / np.sqrt(len(gains)))
