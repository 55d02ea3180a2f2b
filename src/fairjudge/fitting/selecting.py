"""A method's own steps: embed, seat a jury, prune the candidates, and select."""

from dataclasses import dataclass, field, replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.cost import Cost
from fairjudge.core.fairness.metrics import tally
from fairjudge.fitting.job import Job
from fairjudge.fitting.services import problem_for
from fairjudge.judge.sizes import Trial, best_omega, improves, jury_sizes_to_try
from fairjudge.methods import METHODS, calibration_prompts, choose
from fairjudge.model.problem import Method, Selection, Setup
from fairjudge.progress import progress
from fairjudge.verdicts.confirmation import measure

NO_ROWS: Ints = np.zeros(0, np.int64)
NO_VECTORS: Floats = np.zeros((0, 0))


@dataclass(frozen=True)
class Chosen:
    """What one method selected, and what that took."""

    selection: Selection
    cost: Cost
    prompts_asked: int
    """With those whose answers were already stored."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Tuned:
    """What `--tune` tried and chose."""

    best: Trial
    trials: list[Trial]
    cost: Cost
    prompts_asked: int

    def applied_to(self, job: Job) -> Job:
        return job.changed(omega=self.best.omega, jury_size=self.best.jury_size)


def texts_to_embed(method: Method, setup: Setup) -> list[str]:
    """Empty if the method has no such step, or needs none for this table."""
    return method.embed(setup)[1] if method.embed else []


def embed(job: Job, texts: list[str]) -> Floats:
    if not texts:
        return NO_VECTORS
    with progress("Embedding", len(texts)) as bar:
        return job.embedder.stored(job.cache, texts, bar.advance)


def shortlist(job: Job, method: Method, setup: Setup, vectors: Floats) -> tuple[Ints, Ints]:
    """The jury and the candidates, as positions among the training rows. Both are for a model."""
    if not (job.asks_model(method) and method.jury and method.prune):
        return NO_ROWS, NO_ROWS
    jury = method.jury(setup, vectors)
    return jury, method.prune(setup, vectors, jury)


def select(job: Job, name: str, setup: Setup, jury: Ints, candidates: Ints) -> Chosen:
    """Let the method of this name choose."""
    method = METHODS[name]
    expected = method.plan(setup).prompts + calibration_prompts(method, setup)
    with problem_for(job, method, setup, f"Choosing with {name}", expected) as (problem, models):
        selection = choose(method, replace(problem, jury=jury, candidates=candidates))
    selection = replace(
        selection,
        jurors=selection.jurors or jury.tolist(),
        candidates=selection.candidates or candidates.tolist(),
    )
    asked = models.asked + selection.other_prompts
    return Chosen(selection, models.cost, asked, models.warnings("search"))


def tune(job: Job, setup: Setup, vectors: Floats) -> Tuned:
    """Choose the jury size at the given ω, and then ω at that size, on the validation rows alone."""
    settings, method, validation = job.settings, job.method, setup.validation
    trials: dict[tuple[int, float], Trial] = {}
    shortlists: dict[int, tuple[Ints, Ints]] = {}
    costs: list[tuple[Cost, int]] = []

    def attempt(size: int, omega: float) -> Trial:
        if (size, omega) in trials:
            return trials[size, omega]
        tried = job.changed(jury_size=size, omega=omega)
        own_setup = replace(setup, settings=tried.settings)
        if size not in shortlists:
            shortlists[size] = shortlist(tried, method, own_setup, vectors)
        chosen = select(tried, settings.method, own_setup, *shortlists[size])
        title = f"Validating m={size}, ω={omega}"
        with problem_for(job, method, setup, title, len(validation)) as (problem, models):
            answers, _ = method.answers(problem, chosen.selection, validation)
        costs.append((chosen.cost + models.cost, chosen.prompts_asked + models.asked))
        found = measure(
            tally(validation.groups, validation.labels, answers, setup.shape), setup.gap
        )
        # `jury_sizes_to_try` has made sure of validation rows in every cell.
        assert found["accuracy"] is not None
        assert found["gap"] is not None
        trials[size, omega] = Trial(
            size, omega, found["accuracy"], found["gap"], found["collapsed"]
        )
        return trials[size, omega]

    size, *larger_sizes = jury_sizes_to_try(setup)
    for larger in larger_sizes:
        if not improves(attempt(size, settings.omega), attempt(larger, settings.omega)):
            break
        size = larger
    best = best_omega([attempt(size, omega) for omega in settings.tune_omegas])
    total = sum((cost for cost, _ in costs), Cost())
    return Tuned(best, list(trials.values()), total, sum(asked for _, asked in costs))
