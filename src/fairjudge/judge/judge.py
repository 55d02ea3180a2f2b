"""JUDGE, and its two ablations that rank candidates without the greedy loop (section 5.6)."""

from functools import partial

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.rows import round_robin
from fairjudge.core.scoring import poll_of
from fairjudge.core.votes import CentredVotes, ScoredVotes
from fairjudge.judge.search.greedy import Step, expected_prompts, search_in_effect, select_greedily
from fairjudge.judge.search.objective import Objective
from fairjudge.model.problem import Method, Problem, Selection, Setup, Work


def _objective(problem: Problem) -> Objective:
    return Objective(
        groups=problem.train.groups[problem.jury],
        labels=problem.train.labels[problem.jury],
        label_count=problem.shape[1],
        omega=problem.settings.omega,
        fairness=problem.settings.fairness,
    )


def _selection(problem: Problem, steps: list[Step]) -> Selection:
    return Selection([int(problem.candidates[step.candidate]) for step in steps], steps)


def _judge(problem: Problem) -> Selection:
    steps = select_greedily(
        problem.services.score,
        problem.template,
        _objective(problem),
        candidates=problem.train.examples(problem.candidates),
        jurors=problem.train.texts_at(problem.jury),
        k=problem.settings.k,
        search=problem.settings.search,
        seed=problem.settings.seed,
        calibrate=problem.settings.calibrate,
        on_step=problem.services.report,
    )
    return _selection(problem, steps)


def _plan_judge(setup: Setup) -> Work:
    sizes = setup.candidate_count, setup.juror_count, setup.settings.k
    search = search_in_effect(setup.settings.search, setup.settings.calibrate, setup.shape)
    likely, most = (expected_prompts(s, *sizes) for s in (search, "exhaustive"))
    stems = setup.candidate_count * setup.settings.k
    # The searches that save prompts ask a candidate's jurors in several visits.
    together = setup.juror_count if likely == most else max(1, likely // stems // 3)
    return Work(likely, most, other_rows=1.5 * stems, together=together)


def _top_k(problem: Problem, *, balanced: bool) -> Selection:
    objective, jurors = _objective(problem), problem.train.texts_at(problem.jury)
    prompts = [problem.prompt([row]) for row in problem.candidates]
    poll = poll_of(problem.services.score, prompts, jurors)
    kind = CentredVotes if problem.settings.calibrate else ScoredVotes
    matrix = kind(objective, poll, candidate_count=len(prompts), label_count=problem.shape[1])
    matrix.ask(np.arange(len(prompts)))
    points = objective.points(matrix.votes)
    ranked: Ints = np.argsort(-points, kind="stable")
    if balanced:
        ranked = round_robin(ranked, problem.train.cells[problem.candidates])
    chosen = sorted(ranked[: problem.settings.k].tolist(), key=lambda c: (-points[c], c))
    steps = [
        Step(c, **objective.describe(matrix.votes[c]), prompts=0 if place else matrix.votes.size)
        for place, c in enumerate(chosen)
    ]
    return _selection(problem, steps)


def _plan_top_k(setup: Setup) -> Work:
    candidates, jurors = setup.candidate_count, setup.juror_count
    return Work(candidates * jurors, other_rows=1.5 * candidates, together=jurors)


JUDGE = Method(_judge, _plan_judge, ("omega", "fairness", "search"), uses_jury=True)
TOP_K, TOP_K_BALANCED = (
    Method(partial(_top_k, balanced=flag), _plan_top_k, ("omega", "fairness"), uses_jury=True)
    for flag in (False, True)
)
