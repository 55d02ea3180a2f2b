"""A student: quick features that learn to say what the slow readers said of the same rows.

It is a ridge regression on the blocks' kernel, which also gives each row's value as if that row had
been left out. So the labels and the limit see the student as it will be on new rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import inv

from fairjudge.core.arrays import Floats, Ints
from fairjudge.model.blend.learning import Learned
from fairjudge.model.blend.limiting import in_range
from fairjudge.model.blend.weighing import Block, Fitted, trusted_block

# Beside a row's own squared length of 1. So much of a teacher's answer is its own quirk.
_RIDGE = 2.0
_MOST_ROWS = 2000


@dataclass(frozen=True)
class Imitation:
    """Logits from the quick blocks that come close to a teacher's."""

    fitted: Fitted
    block: Block
    """Those logits for all rows, as one more block for the labels to weigh."""

    def folded_into(self, learned: Learned) -> Learned:
        """Take `block`, which is the last, out of a fit, and give its weight to the others."""
        *blocks, last = learned.blocks
        *weights, of_last = learned.fitted.weights
        trust = of_last * last.factor[:, None]
        added = [own @ trust for own in self.fitted.weights]
        intercepts = learned.fitted.intercepts + (self.fitted.intercepts - last.centre) @ trust
        return Learned(
            [replace(block, expected=own) for block, own in zip(blocks, added, strict=True)],
            Fitted([own + more for own, more in zip(weights, added, strict=True)], intercepts),
            learned.logits,
        )


def imitate(blocks: Sequence[Block], rows: Ints, logits: Floats, offsets: Floats) -> Imitation:
    """`logits` are the teacher's for these `rows`. With `offsets`, the highest is its answer."""
    rows, logits = rows[-_MOST_ROWS:], logits[-_MOST_ROWS:]
    logits = logits - logits.mean(axis=1, keepdims=True)
    centred = logits - logits.mean(axis=0)
    asked = [block.at(rows) for block in blocks]
    variances = np.array([block.width**2 for block in blocks])
    shares = variances / variances.sum()
    kernel = sum(share * block.kernel() for share, block in zip(shares, asked, strict=True))
    inverse = inv(kernel + _RIDGE * np.eye(len(rows)), check_finite=False, assume_a="pos")
    dual = inverse @ centred
    left_out = centred - dual / inverse.diagonal()[:, None]

    # A ridge shrinks towards the mean, and a rare answer would vanish. So the spread is restored,
    # and each answer is given as often as the teacher gives it.
    stretch = centred.std() / (left_out.std() + 1e-9)
    weights = [
        stretch * share * block.slopes(dual) for share, block in zip(shares, asked, strict=True)
    ]
    rates = np.eye(len(offsets))[(logits + offsets).argmax(axis=1)].mean(axis=0)
    ends = np.column_stack([rates, rates])
    intercepts = in_range(stretch * left_out, logits.mean(axis=0) + offsets, ends) - offsets
    fitted = Fitted(weights, intercepts - intercepts.mean())
    imitated = fitted.logits(blocks)
    imitated[rows] = fitted.intercepts + stretch * left_out
    return Imitation(fitted, trusted_block("the student", imitated))
