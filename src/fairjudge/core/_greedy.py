"""Fairness-guided greedy selection: lines 12-25 of Algorithm 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fairjudge.core._arrays import Floats, Ints
from fairjudge.core._ballot import Ballot
from fairjudge.core._exact import search_exact
from fairjudge.core._fast import FULL_ROWS, search_fast
from fairjudge.core._objective import Objective
from fairjudge.core._prompts import Example, Prompt, Template
from fairjudge.core._scoring import Scorer


@dataclass(frozen=True)
class Step:
    candidate: int
    """The pick's position among the candidates."""
    score: float
    accuracy: float
    gap: float
    positive_rate: float
    prompts: int
    """How many the step asked for, whether or not they were already stored."""


def search_exhaustive(ballot: Ballot, rng: np.random.Generator) -> None:
    ballot.ask(np.arange(len(ballot.votes)))


SEARCHES: dict[str, Callable[[Ballot, np.random.Generator], None]] = {
    "exhaustive": search_exhaustive,
    "exact": search_exact,
    "fast": search_fast,
}


def expected_prompts(search: str, candidates: int, jurors: int, k: int) -> int:
    """Exact for `exhaustive`, which bounds the others; for those, what is typical."""
    total = 0
    for left in range(candidates, candidates - k, -1):
        each = {"exhaustive": jurors, "exact": jurors / 2, "fast": 4 + jurors / 50}[search]
        total += min(left * jurors, round(left * each) + (FULL_ROWS + 2) * jurors)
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
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Step]:
    """Add the candidate that the jury scores highest, `k` times. Ties go to the earliest.

    `on_progress` gets the prompts asked for so far, and the total now expected.
    """
    steps: list[Step] = []
    remaining = list(range(len(candidates)))
    done, total = 0, expected_prompts(search, len(candidates), len(jurors), k)
    prompts: list[Prompt] = []

    def poll(rows: Ints, columns: Ints) -> Floats:
        nonlocal done
        parts = []
        for start in range(0, len(rows), score.batch_size):
            batch = slice(start, start + score.batch_size)
            pairs = zip(rows[batch].tolist(), columns[batch].tolist(), strict=True)
            parts.append(score([prompts[row].fill(jurors[column]) for row, column in pairs]))
            done += len(parts[-1])
            on_progress(done, max(total, done + len(rows) - start))
        return np.concatenate(parts)

    for number in range(1, k + 1):
        chosen = [candidates[step.candidate] for step in steps]
        prompts = [template.prompt([*chosen, candidates[index]]) for index in remaining]
        ballot = Ballot(
            objective, poll, candidate_count=len(remaining), label_count=len(template.labels)
        )
        SEARCHES[search](ballot, np.random.default_rng([seed, 3, number]))
        leader = ballot.leader()
        outcome = objective.describe(ballot.votes[leader])
        steps.append(Step(remaining.pop(leader), **outcome, prompts=int(ballot.asked.sum())))
        total = done * k // number
    return steps
