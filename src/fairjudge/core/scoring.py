"""The model as every method sees it, putting many rows through it, and a search's steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.prompts import Prompt
from fairjudge.core.votes import vote


class Scorer(Protocol):
    """A model with its label words fixed."""

    batch_size: int

    def __call__(self, prompts: Sequence[str]) -> Floats:
        """Log-probabilities of shape (prompts, labels)."""


@dataclass(frozen=True)
class Step:
    """One demonstration added, and how the jury then voted."""

    candidate: int
    """The pick's position among the candidates."""
    score: float
    accuracy: float
    gap: float
    positive_rate: float
    prompts: int
    """How many the step asked for, whether or not they were already stored."""


def log_probs_of(score: Scorer, prompt: Prompt, texts: Sequence[str]) -> Floats:
    """(rows, labels): each of `texts` scored as the query of one prompt."""
    # In sorted order, rows that begin alike are scored together and share those tokens.
    distinct = sorted(set(texts))
    scored: dict[str, Floats] = {}
    for start in range(0, len(distinct), score.batch_size):
        batch = distinct[start : start + score.batch_size]
        scored |= dict(zip(batch, score([prompt.fill(text) for text in batch]), strict=True))
    return np.array([scored[text] for text in texts])


def classify(
    score: Scorer, prompt: Prompt, texts: Sequence[str], offsets: Sequence[float] = ()
) -> tuple[Ints, Floats]:
    """Each row's prediction, and the model's own probabilities of shape (rows, labels)."""
    log_probs = log_probs_of(score, prompt, texts)
    return vote(log_probs + (offsets or 0)), softmax(np.nan_to_num(log_probs))


def reported_labels(predictions: Ints, label_count: int) -> Ints:
    """Give the label whose probability each row reports: 1 of two, else the predicted one."""
    return np.ones_like(predictions) if label_count == 2 else predictions % label_count
