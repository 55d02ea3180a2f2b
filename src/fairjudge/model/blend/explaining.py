"""What a report says of a blend, besides its figures."""

from collections.abc import Sequence

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.model.blend.learning import Learned, held_out_logits
from fairjudge.model.blend.weighing import Block
from fairjudge.model.features import Encoding, Words

_FEWEST_LABELS, _MOST_LABELS = 8, 4096
_WORDS_NAMED = 6


def learning_curve(
    blocks: Sequence[Block], known: Ints, labels: Ints, label_count: int
) -> list[dict[str, float]]:
    """The cross-validated balanced accuracy of the head, uncorrected, as its labels are halved."""
    size, points = min(len(known) * 4 // 5, _MOST_LABELS), []
    rows = np.bincount(labels, minlength=label_count)
    while size >= _FEWEST_LABELS:
        logits = held_out_logits(blocks, known, labels, label_count, size)
        is_right = (logits - np.log(rows + 1)).argmax(axis=1) == labels
        recalls = np.bincount(labels, is_right, label_count)[rows > 0] / rows[rows > 0]
        points.append({"labels": size, "balanced_accuracy": float(recalls.mean())})
        size //= 2
    return points[::-1]


def telling_words(encodings: Sequence[Encoding], groups: Learned) -> list[str]:
    """Those that most move the guess of a row's group."""
    moved: dict[str, float] = {}
    for one, block, weights in zip(encodings, groups.blocks, groups.fitted.weights, strict=False):
        if isinstance(one, Words):
            sizes = np.ptp(weights, axis=1) * block.factor * np.sqrt(block.centre)
            moved |= dict(zip(one.words, sizes.tolist(), strict=True))
    return sorted(filter(str.isalpha, moved), key=lambda word: -moved[word])[:_WORDS_NAMED]
