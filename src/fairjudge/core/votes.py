"""From a model's log-probabilities to margins and votes, with or without `--calibrate`.

A small model often ranks rows well and yet puts them all on one side of its own threshold.
Centring takes out that lean.
"""

import numpy as np

from fairjudge.core.arrays import Floats, Ints

# A label with no probability at all would give an infinite margin.
_WIDEST_MARGIN = 30.0
WIDEST_CENTRED_MARGIN = 700.0
"""Margins to be centred are cut off only where a probability would round to zero."""


def vote(log_probs: Floats) -> Ints:
    """The likeliest label along the last axis (Eq. 4). A tie goes to the lower label.

    If no label has any probability, the vote is the number of labels, which is none of them.
    """
    is_no_label = np.isneginf(log_probs.max(axis=-1))
    votes: Ints = np.where(is_no_label, log_probs.shape[-1], log_probs.argmax(axis=-1))
    return votes


def margins_of(log_probs: Floats, widest: float = _WIDEST_MARGIN) -> Floats:
    """Each label's log-probability less that of label 0."""
    log_probs = np.nan_to_num(log_probs)  # An answer that is no label has -inf for each.
    bounded = np.maximum(log_probs, log_probs.max(axis=1, keepdims=True) - widest)
    margins: Floats = bounded[:, 1:] - bounded[:, :1]
    return margins


def with_label_zero(margins: Floats) -> Floats:
    """Margins as a score for every label: label 0's own margin is 0."""
    return np.concatenate([np.zeros_like(margins[..., :1]), margins], axis=-1)


def centring_offsets(margins: Floats, labels: Ints) -> Floats:
    """What to add to `margins` (..., rows, labels - 1) to centre them: shape (..., labels - 1).

    Each of the rows' true `labels` weighs the same, however common it is. With two labels, half of
    that weight then gets each answer. With more, every label gets the same mean score.
    """
    weights = 1 / np.bincount(labels)[labels]
    weights /= weights.sum()
    if margins.shape[-1] > 1:
        return -(weights @ margins)
    order = margins[..., 0].argsort(axis=-1)
    ordered = np.take_along_axis(margins[..., 0], order, axis=-1)
    above = np.concatenate([ordered[..., 1:], ordered[..., -1:]], axis=-1)
    # The cut lies between two different margins, so that no vote hangs on rounding.
    imbalance = np.where(above > ordered, np.abs(weights[order].cumsum(axis=-1) - 0.5), np.inf)
    best = imbalance.round(9).argmin(axis=-1)[..., None]
    offsets: Floats = -np.take_along_axis((ordered + above) / 2, best, axis=-1)
    return offsets


def centred(margins: Floats, labels: Ints) -> Floats:
    """`margins` (..., rows, labels - 1), each prompt's moved by its own centring offsets."""
    return margins + centring_offsets(margins, labels)[..., None, :]


def centred_votes(margins: Floats, labels: Ints) -> Ints:
    """The vote on each row, once the prompt's lean over all these rows is taken out."""
    return vote(with_label_zero(centred(margins, labels)))
