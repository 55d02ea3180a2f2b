"""Fairness-guided greedy selection: lines 12-25 of Algorithm 1."""

from collections.abc import Callable, Sequence

import numpy as np

from fairjudge.core.prompts import Example, Template
from fairjudge.core.scoring import Scorer, Step
from fairjudge.core.streams import Stream
from fairjudge.judge.search.matrix import VoteMatrix, poll_of
from fairjudge.judge.search.objective import Objective
from fairjudge.judge.search.shortcuts import first_in_full, search_exact, search_fast

_MOST_FACTORS = 16


def search_exhaustive(matrix: VoteMatrix, rng: np.random.Generator) -> None:
    matrix.ask(np.arange(len(matrix.votes)))


SEARCHES: dict[str, Callable[[VoteMatrix, np.random.Generator], None]] = {
    "exhaustive": search_exhaustive,
    "exact": search_exact,
    "fast": search_fast,
}


def search_in_effect(search: str, calibrate: bool, shape: tuple[int, int] = (2, 2)) -> str:
    """`shape` is the jury's number of groups and of labels.

    `exact` rules candidates out on a few final votes, and centred votes are final only together.
    And a forecast has a factor for each pair of a margin and a group or label: with many of those,
    fitting it takes more time and memory than it saves.
    """
    groups, labels = shape
    is_too_large = (groups + labels - 1) * (labels - 1) > _MOST_FACTORS
    return "exhaustive" if is_too_large or (calibrate and search == "exact") else search


def expected_prompts(search: str, candidates: int, jurors: int, k: int) -> int:
    """Exact for `exhaustive`, which bounds the others; for those, what SmolLM2-135M needed."""
    total = 0
    for left in range(candidates, candidates - k, -1):
        each = {"exhaustive": jurors, "exact": 0.37 * jurors, "fast": 5 + jurors / 10}[search]
        in_full = first_in_full(left)
        total += in_full * jurors + round((left - in_full) * min(each, jurors))
    return total


def select_greedily(
    score: Scorer,
    template: Template,
    objective: Objective,
    *,
    candidates: Sequence[Example],
    jurors: Sequence[str],
    k: int,
    search: str,
    seed: int,
    calibrate: bool = False,
    on_step: Callable[[int, int], None] = lambda done, total: None,
) -> list[Step]:
    """Add the candidate that the jury scores highest, `k` times. Ties go to the earliest.

    `on_step` gets the prompts asked for so far, and the total now expected.
    """
    shape = len(np.unique(objective.groups)), len(template.labels)
    search = search_in_effect(search, calibrate, shape)
    steps: list[Step] = []
    remaining = list(range(len(candidates)))
    for number in range(1, k + 1):
        chosen = [candidates[step.candidate] for step in steps]
        prompts = [template.prompt([*chosen, candidates[index]]) for index in remaining]
        poll = poll_of(score, prompts, jurors)
        matrix = VoteMatrix(objective, poll, len(prompts), is_centred=calibrate)
        SEARCHES[search](matrix, np.random.default_rng([seed, Stream.GREEDY_STEP, number]))
        leader = matrix.leader()
        outcome = objective.describe(matrix.votes[leader])
        steps.append(Step(remaining.pop(leader), **outcome, prompts=int(matrix.asked.sum())))
        done = sum(step.prompts for step in steps)
        on_step(done, done * k // number)
    return steps
