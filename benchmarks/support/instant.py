"""Run a method on a model in this process, with no flow and no store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks import synthetic
from benchmarks.support.rows import Split
from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.prompts import RowFormat
from fairjudge.core.rows import Rows
from fairjudge.judge.search.diversity import candidate_count, choose_candidates, choose_jurors
from fairjudge.model.problem import Problem
from fairjudge.settings import Options

# The searches were tuned on worlds below this one.
FIRST_WORLD = 1000


@dataclass
class Counting:
    function: Callable[[Sequence[str]], Floats]
    batch_size: int = 4096
    asked: int = 0

    def __call__(self, prompts: Sequence[str]) -> Floats:
        self.asked += len(prompts)
        return self.function(prompts)


@dataclass
class _Services:
    score: Any

    def embed(self, texts: list[str]) -> Floats:
        return synthetic.embed(texts)[:, :96]

    def report(self, done: float, total: float) -> None:
        """Nobody is watching."""


def as_rows(split: Split) -> Rows:
    texts, names = [example.text for example in split.examples], ["Female", "Male"]
    return Rows(
        np.arange(len(texts)), texts, split.labels, split.groups, names, lambda: split.features
    )


def pools(
    train: Split, seed: int, per_cell: int = 25, candidates: int | str = "3%"
) -> tuple[Ints, Ints]:
    vectors = synthetic.embed([example.text for example in train.examples])[:, :96].copy()
    jury = choose_jurors(
        vectors, groups=train.groups, labels=train.labels, per_cell=per_cell, seed=seed
    )
    count = candidate_count(candidates, len(vectors) - len(jury))
    return jury, choose_candidates(vectors, jury=jury, count=count, seed=seed)


def problem(
    score: Any, train: Split, validation: Split, chosen: tuple[Ints, Ints], **settings: Any
) -> Problem:
    """On Adult. `chosen` is the jury and the candidates."""
    columns, (jury, candidates) = tuple(train.features[0]), chosen
    return Problem(
        Options(**settings),
        RowFormat(columns, columns, train.template),
        as_rows(train),
        as_rows(validation),
        stand_ins={name: {"Gender": name} for name in ("Female", "Male")},
        privileged=1,
        usual_proxies=("Relationship", "Marital Status"),
        services=_Services(score),
        jury=jury,
        candidates=candidates,
    )
