"""Fit blocks to labels, say what each row would score if it were new, and explain the fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.folds import FOLDS, folds_of
from fairjudge.core.rows import round_robin
from fairjudge.model.blend.weighing import Block, Fitted, fit_blocks, weigh
from fairjudge.model.head import Linear

_MOST_ROWS_TO_WEIGH = 300
# With this many rows for each feature, a regression scores its own rows as it would new ones.
_ROWS_A_FEATURE = 10
# In logits: how far what the model taught moves a typical row.
_TAUGHT_SPREAD = 1.0
_FEWEST_LABELS, _MOST_LABELS = 8, 4096


@dataclass(frozen=True)
class Learned:
    blocks: list[Block]
    """With the widths that the labels gave them."""
    fitted: Fitted
    logits: Floats
    """For all the blocks' rows. A row that it learned from is scored by a fit without that row."""

    def at(self, rows: Ints) -> "Learned":
        return Learned([block.at(rows) for block in self.blocks], self.fitted, self.logits[rows])

    def linear(self) -> Linear:
        """The same model, on the blocks' raw features side by side."""
        pairs = list(zip(self.blocks, self.fitted.weights, strict=True))
        raw = [weights * block.factor[:, None] for block, weights in pairs]
        shift = sum(block.centre @ own for block, own in zip(self.blocks, raw, strict=True))
        return Linear.of(np.vstack(raw), self.fitted.intercepts - shift)

    def shares(self) -> dict[str, float]:
        """How much each block moves the scores, the most first. They add up to 1."""
        moved = {}
        for block, weights in zip(self.blocks, self.fitted.weights, strict=True):
            logits = block.logits(weights)
            moved[block.name] = float((logits - logits.mean(axis=1, keepdims=True)).std())
        total = sum(moved.values()) or 1
        return {name: moved[name] / total for name in sorted(moved, key=lambda n: -moved[n])}


def learn(blocks: Sequence[Block], known: Ints, labels: Ints, label_count: int) -> Learned:
    """`known` are the rows that have these `labels`."""
    if not len(known):
        return fit_with_widths(list(blocks), known, labels, label_count)
    # A rare label must be among the rows that weigh the blocks.
    some = round_robin(np.arange(len(known)), labels)[:_MOST_ROWS_TO_WEIGH]
    widths = weigh([block.at(known[some]) for block in blocks], labels[some], label_count).widths
    blocks = [replace(block, width=width) for block, width in zip(blocks, widths, strict=True)]
    return fit_with_widths(blocks, known, labels, label_count)


def fit_with_widths(blocks: list[Block], known: Ints, labels: Ints, label_count: int) -> Learned:
    """Do as `learn`, with blocks that are weighed already."""
    fitted = fit_blocks([block.at(known) for block in blocks], labels, label_count)
    logits = fitted.logits(blocks)
    if sum(len(block.factor) for block in blocks) * _ROWS_A_FEATURE > len(known) > 0:
        logits[known] = held_out_logits(blocks, known, labels, label_count)
    return Learned(blocks, fitted, logits)


def held_out_logits(
    blocks: Sequence[Block], known: Ints, labels: Ints, label_count: int, most: int | None = None
) -> Floats:
    """Each fold of `known`, scored by a fit to the others, or to the first `most` of those."""
    folds, logits = folds_of(labels, np.arange(len(known))), np.zeros((len(known), label_count))
    for fold in range(FOLDS):
        others, held = np.flatnonzero(folds != fold)[:most], folds == fold
        if held.any():
            fitted = fit_blocks([b.at(known[others]) for b in blocks], labels[others], label_count)
            logits[held] = fitted.logits([block.at(known[held]) for block in blocks])
    return logits


def taught(blocks: Sequence[Block], rows: Ints, margins: Floats) -> list[Block]:
    """Before any label is seen, each feature is expected to lean as it does with the model's answer.

    `margins` are those of `rows`. Plain covariances, and not a regression, because a close imitation
    would copy the model's quirks too.
    """
    centred = margins - margins.mean(axis=0)
    leanings = [block.width**2 * block.at(rows).slopes(centred) for block in blocks]
    logits = Fitted(leanings, np.zeros(margins.shape[1])).logits(blocks)
    scale = _TAUGHT_SPREAD / np.sqrt(logits.var(axis=0).sum() + 1e-9)
    # A margin is a label's lead over the first, whose own weights stay 0.
    return [
        replace(block, expected=np.pad(scale * own, [(0, 0), (1, 0)]))
        for block, own in zip(blocks, leanings, strict=True)
    ]


def learning_curve(
    blocks: Sequence[Block], known: Ints, labels: Ints, label_count: int
) -> list[dict[str, float]]:
    """The cross-validated balanced accuracy of the head, without a limit, as its labels are halved."""
    size, points = min(len(known) * 4 // 5, _MOST_LABELS), []
    rows = np.bincount(labels, minlength=label_count)
    while size >= _FEWEST_LABELS:
        logits = held_out_logits(blocks, known, labels, label_count, size)
        is_right = (logits - np.log(rows + 1)).argmax(axis=1) == labels
        recalls = np.bincount(labels, is_right, label_count)[rows > 0] / rows[rows > 0]
        points.append({"labels": size, "balanced_accuracy": float(recalls.mean())})
        size //= 2
    return points[::-1]
