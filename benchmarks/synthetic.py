"""Synthetic models and an embedder for `python:` runs. Their figures say nothing of a real model.

A model reads the prompt. Its margin for a row is `slope · signal + shift + tilt · group`, plus a term
peculiar to the pair of row and demonstrations. The demonstrations set slope, shift and tilt, the
latest most. Everything is a hash of the text, so a prompt always gets the same answer.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fairjudge.core.arrays import Floats

_HIDDEN = 8
_NOISE = 64
_SIGNS = {"Married-civ-spouse": 1.0, "Own-child": -0.6, "Exec-managerial": 0.4, "Prof-spec": 0.4}


def _normals(text: str, count: int) -> Floats:
    seed = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
    return np.random.default_rng(seed).standard_normal(count)


@lru_cache(maxsize=2**16)
def _row_traits(line: str) -> Floats:
    """Signal, 1, group, then traits that only interactions use."""
    traits = _normals(line, 3 + _HIDDEN + _NOISE)
    years = re.search(r"Years of Education: (\d+)", line)
    evidence = sum(weight for word, weight in _SIGNS.items() if word in line)
    evidence += 0.2 * (int(years[1]) - 10) if years else 0
    traits[:3] = evidence - 0.6 + 0.6 * traits[0], 1, -0.5 if "emale" in line else 0.5
    return traits


@dataclass(frozen=True)
class SyntheticModel:
    shared: float
    """The size of interactions along a few hidden traits, which can be learned."""
    peculiar: float
    """The size of those that are unrelated from one row to the next."""
    world: int = 0

    def __call__(self, prompts: Sequence[str], labels: Sequence[str] = ("0", "1")) -> Floats:
        stems, rows = zip(*(prompt.rsplit("\n", 1) for prompt in prompts), strict=True)
        weights = np.array([_weights(self, stem) for stem in stems])
        margins = np.einsum("ij,ij->i", weights, np.array([_row_traits(row) for row in rows]))
        return -np.logaddexp(0, np.stack([margins, -margins], axis=1))


@lru_cache(maxsize=2**12)
def _weights(model: SyntheticModel, stem: str) -> Floats:
    shown = [line for line in stem.split("\n") if line.endswith((": 0", ": 1"))]
    moves = np.zeros(3)
    for line in shown:
        push = np.array([0, 1.0 if line.endswith("1") else -0.5, 0])
        moves = 0.6 * moves + push + _normals(f"{model.world}{line}", 3) * [0.12, 0.9, 0.12]
    weights = _normals(f"{model.world}{stem}", 3 + _HIDDEN + _NOISE)
    weights[:3] = np.exp(moves[0]), moves[1], 0.3 + moves[2]
    weights[3:-_NOISE] *= model.shared / np.sqrt(_HIDDEN)
    weights[-_NOISE:] *= model.peculiar / np.sqrt(_NOISE)
    return weights


additive = SyntheticModel(shared=0.1, peculiar=0.12)
"""About as additive as SmolLM2-135M: candidate and juror means explain 98% of the variance."""
interacting = SyntheticModel(shared=0.9, peculiar=0.7)


@lru_cache(maxsize=2**16)
def _field_vector(field: str) -> Floats:
    return _normals(field, 768).astype(np.float32)


def embed(texts: Sequence[str]) -> Floats:
    """As wide as all-mpnet-base-v2. Rows with more fields in common lie closer together."""
    return np.array([sum(map(_field_vector, text.split(", "))) for text in texts])
