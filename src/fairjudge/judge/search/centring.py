"""`--calibrate`: offsets that take out a prompt's lean towards one label.

A small model often ranks rows well and yet puts them all on one side of its own threshold.
"""

import numpy as np

from fairjudge.core.arrays import Floats, Ints

WIDEST_MARGIN = 700.0
"""Margins to be centred are cut off only where a probability would round to zero."""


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
