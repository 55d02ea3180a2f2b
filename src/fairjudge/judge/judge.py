"""JUDGE, and its two ablations that rank candidates without the greedy loop (section 5.6)."""

from dataclasses import replace
from functools import partial

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.rows import round_robin
from fairjudge.core.scoring import Step
from fairjudge.judge.search.diversity import choose_candidates, choose_jurors
from fairjudge.judge.search.greedy import expected_prompts, search_in_effect, select_greedily
from fairjudge.judge.search.matrix import VoteMatrix, poll_of
from fairjudge.judge.search.objective import Objective
from fairjudge.judge.sizes import choose_sizes
from fairjudge.model.problem import Method, Problem, Selection, Setup, ToEmbed, Work
from fairjudge.progress import progress


def _training_rows(setup: Setup) -> ToEmbed:
    return setup.train.row_ids, setup.descriptions(setup.train)


def _seat_jury(setup: Setup, vectors: Floats) -> Ints:
    """Diverse jurors from each cell of the training rows (Eq. 13)."""
    sizes = choose_sizes(setup)
    return choose_jurors(
        vectors,
        groups=setup.train.groups,
        labels=setup.train.labels,
        per_cell=sizes.jury_size,
        seated=sizes.jury_groups,
        seed=setup.settings.seed,
        sampling=setup.settings.jury_sampling,
    )


def _prune(setup: Setup, vectors: Floats, jury: Ints) -> Ints:
    """Diverse training rows outside the jury (Eq. 14)."""
    count, seed = choose_sizes(setup).candidates, setup.settings.seed
    with progress("Pruning", count) as bar:
        return choose_candidates(vectors, jury=jury, count=count, seed=seed, on_pick=bar.advance)


def _objective(problem: Problem) -> Objective:
    return Objective(
        groups=problem.train.groups[problem.jury],
        labels=problem.train.labels[problem.jury],
        label_count=problem.shape[1],
        omega=problem.settings.omega,
        fairness=problem.settings.fairness,
    )


def _selection(problem: Problem, steps: list[Step]) -> Selection:
    """Its details say how many rows of each cell became jurors, and how many candidates."""
    train = problem.train
    every = np.arange(len(train))
    parts: dict[str, Ints] = {
        "rows": every,
        "jurors": problem.jury,
        "candidates": problem.candidates,
    }
    cells = [
        {"group": train.group_names[group], "label": label}
        | {
            name: int(np.sum((train.groups[rows] == group) & (train.labels[rows] == label)))
            for name, rows in parts.items()
        }
        for group, label in np.ndindex(problem.shape)
    ]
    rows = [int(problem.candidates[step.candidate]) for step in steps]
    return Selection(rows, steps, details={"cells": cells})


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
    sizes, settings = choose_sizes(setup), setup.settings
    search = search_in_effect(settings.search, settings.calibrate, setup.shape)
    likely = expected_prompts(search, sizes.candidates, sizes.jurors, settings.k)
    most = expected_prompts("exhaustive", sizes.candidates, sizes.jurors, settings.k)
    stems = sizes.candidates * settings.k
    return Work(
        prompts=likely,
        at_most=most,
        other_rows=1.5 * stems,
        # The searches that save prompts ask a candidate's jurors in several visits.
        together=sizes.jurors if likely == most else max(1, likely // stems // 3),
        jurors=sizes.jurors,
        candidates=sizes.candidates,
        warnings=sizes.warnings,
    )


def _top_k(problem: Problem, *, balanced: bool) -> Selection:
    """Score each candidate alone, and take the best, or the best of each cell."""
    objective, jurors = _objective(problem), problem.train.texts_at(problem.jury)
    prompts = [problem.prompt([row]) for row in problem.candidates]
    poll = poll_of(problem.services.score, prompts, jurors)
    matrix = VoteMatrix(objective, poll, len(prompts), is_centred=problem.settings.calibrate)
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
    """It costs what the first step of an exhaustive search does."""
    choose_sizes(setup)  # Refuses a -k that the candidates cannot fill.
    first_step = setup.settings.model_copy(update={"k": 1, "search": "exhaustive"})
    return _plan_judge(replace(setup, settings=first_step))


JUDGE = Method(_judge, _plan_judge, _training_rows, _seat_jury, _prune, takes_omega=True)
TOP_K = replace(JUDGE, select=partial(_top_k, balanced=False), plan=_plan_top_k)
TOP_K_BALANCED = replace(TOP_K, select=partial(_top_k, balanced=True))
