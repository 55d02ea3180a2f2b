"""The model as every method sees it, and putting many rows through one prompt."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from fairjudge.core._arrays import Floats, Ints
from fairjudge.core._metrics import softmax
from fairjudge.core._objective import vote
from fairjudge.core._prompts import Prompt


class Scorer(Protocol):
    batch_size: int

    def __call__(self, prompts: Sequence[str]) -> Floats:
        """Log-probabilities of shape (prompts, labels)."""


def classify(
    score: Scorer, prompt: Prompt, texts: Sequence[str], on_progress: Callable[[float], None]
) -> tuple[Ints, Floats]:
    """Each row's prediction, and its probabilities of shape (rows, labels)."""
    # In sorted order, rows that begin alike are scored together and share those tokens.
    distinct = sorted(set(texts))
    scored: dict[str, Floats] = {}
    for start in range(0, len(distinct), score.batch_size):
        batch = distinct[start : start + score.batch_size]
        scored |= dict(zip(batch, score([prompt.fill(text) for text in batch]), strict=True))
        on_progress(len(batch) * len(texts) / len(distinct))
    log_probs = np.array([scored[text] for text in texts])
    return vote(log_probs), softmax(log_probs)


def reported_probability(probabilities: Floats) -> Floats:
    """Of label 1 if there are two labels, else of the predicted one."""
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities.max(axis=1)
