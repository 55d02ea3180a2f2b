"""The ways of choosing demonstrations. A method is one function and one line of `METHODS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairjudge.core._arrays import Ints
from fairjudge.core._greedy import Step, select_greedily
from fairjudge.core._objective import Objective
from fairjudge.core._prompts import Example, Template
from fairjudge.core._scoring import Scorer


@dataclass(frozen=True)
class Problem:
    """What a method may use. It holds training rows only; `jury` and `candidates` index them."""

    score: Scorer
    template: Template
    examples: Sequence[Example]
    groups: Ints
    jury: Ints
    candidates: Ints
    k: int
    omega: float
    search: str
    seed: int
    fairness: str = "demographic-parity"
    on_progress: Callable[[int, int], None] = lambda done, total: None


@dataclass(frozen=True)
class Selection:
    rows: list[int]
    """Positions among the training rows, in prompt order."""
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class Method:
    select: Callable[[Problem], Selection]
    uses_jury: bool = False
    uses_demonstrations: bool = True


def _judge(problem: Problem) -> Selection:
    jurors = [problem.examples[row] for row in problem.jury]
    objective = Objective(
        groups=problem.groups[problem.jury],
        labels=np.array([juror.label for juror in jurors]),
        label_count=len(problem.template.labels),
        omega=problem.omega,
        fairness=problem.fairness,
    )
    steps = select_greedily(
        problem.score,
        problem.template,
        objective,
        candidates=[problem.examples[row] for row in problem.candidates],
        jurors=[juror.text for juror in jurors],
        k=problem.k,
        search=problem.search,
        seed=problem.seed,
        on_progress=problem.on_progress,
    )
    return Selection([int(problem.candidates[step.candidate]) for step in steps], steps)


def _random(problem: Problem) -> Selection:
    rng = np.random.default_rng([problem.seed, 4])
    return Selection(rng.choice(len(problem.examples), problem.k, replace=False).tolist())


def _zero_shot(problem: Problem) -> Selection:
    return Selection([])


METHODS = {
    "judge": Method(_judge, uses_jury=True),
    "random": Method(_random),
    "zero-shot": Method(_zero_shot, uses_demonstrations=False),
}
