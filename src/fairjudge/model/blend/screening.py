"""Whether a model's margins are worth learning from at all.

A few labels cannot tell a weak model from noise. The rows without a label can, because a model that
reads its rows gives like margins to like rows.
"""

from collections.abc import Sequence

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.votes import with_label_zero
from fairjudge.model.blend.weighing import Block

# In standard errors. The first allows for the jury's having chosen the best of several prompts,
# and the second for its statistic's long tail.
_TELLS_LABELS = 2.3
_FOLLOWS_ROWS = 4.0
_ONE_SIDED_95 = 1.645
# Margins that correlate less with the labels are of no use.
_USEFUL_CORRELATION = 0.25
MOST_ROWS_COMPARED = 400


def may_know_labels(margins: Floats, labels: Ints, follows_rows: bool) -> bool:
    """Either the labels show it, or the model `follows_rows` and they do not rule it out."""
    logits = with_label_zero(margins - margins.mean(axis=0))
    shares = np.bincount(labels, minlength=logits.shape[1]) / len(labels)
    leads = logits - (logits @ shares)[:, None]
    error = np.sqrt((leads**2 @ shares).sum()) + 1e-9
    evidence = leads[np.arange(len(labels)), labels].sum() / error
    balanced_rows = 2 * (1 - shares @ shares) * len(labels)
    if_useful = _USEFUL_CORRELATION * np.sqrt(balanced_rows)
    return bool(evidence > _TELLS_LABELS or (follows_rows and evidence > if_useful - _ONE_SIDED_95))


def follows_rows(blocks: Sequence[Block], margins: Floats) -> bool:
    """Whether rows with like features have like margins, beyond chance. No two rows may be copies."""
    centred = margins - margins.mean(axis=0)
    likeness = sum(block.width**2 * block.kernel() for block in blocks)
    pairs = np.triu(likeness * (centred @ centred.T), 1)
    return bool(pairs.sum() > _FOLLOWS_ROWS * np.sqrt((pairs**2).sum()) + 1e-9)
