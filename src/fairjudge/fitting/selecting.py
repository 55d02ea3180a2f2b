"""A method's own steps: embed, seat a jury, prune the candidates, and select."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.store.files import digest, read_json_if_whole, write_json
from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.cost import Cost
from fairjudge.core.fairness.metrics import tally
from fairjudge.fitting.job import Job
from fairjudge.judge.sizes import Trial, best_omega, improves, jury_sizes_to_try
from fairjudge.methods import METHODS, calibration_prompts, choose
from fairjudge.model.problem import Method, Problem, Selection, Setup
from fairjudge.progress import Bar, progress
from fairjudge.verdicts.limits import measure

if TYPE_CHECKING:
    from fairjudge.engine.concepts import ConceptTokens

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
    """Return none if the method has no such step, or needs none for this table."""
    return method.embed(setup)[1] if method.embed else []


def embed(job: Job, texts: list[str]) -> Floats:
    if not texts:
        return NO_VECTORS
    with progress("Embedding", len(texts)) as bar:
        return job.embedder.stored(job.cache, texts, bar.advance)


def shortlist(job: Job, method: Method, setup: Setup, vectors: Floats) -> tuple[Ints, Ints]:
    """Return the jury and the candidates as positions among the training rows, if a model is asked."""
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
        trial_setup = replace(setup, settings=tried.settings)
        if size not in shortlists:
            shortlists[size] = shortlist(tried, method, trial_setup, vectors)
        chosen = select(tried, settings.method, trial_setup, *shortlists[size])
        title = f"Validating m={size}, ω={omega}"
        with problem_for(job, method, setup, title, len(validation)) as (problem, models):
            answers, _ = method.answers(problem, chosen.selection, validation)
        costs.append((chosen.cost + models.cost, chosen.prompts_asked + models.asked))
        counts = tally(validation.groups, validation.labels, answers, setup.shape)
        figures = measure(counts, setup.gap)
        # `jury_sizes_to_try` has made sure of validation rows in every cell.
        assert figures["accuracy"] is not None
        assert figures["gap"] is not None
        trial = Trial(size, omega, figures["accuracy"], figures["gap"], figures["collapsed"])
        return trials.setdefault((size, omega), trial)

    size, *larger_sizes = jury_sizes_to_try(setup)
    for larger in larger_sizes:
        if not improves(attempt(size, settings.omega), attempt(larger, settings.omega)):
            break
        size = larger
    best = best_omega([attempt(size, omega) for omega in settings.tune_omegas])
    total = sum((cost for cost, _ in costs), Cost())
    return Tuned(best, list(trials.values()), total, sum(asked for _, asked in costs))


class _Services(StoredModels):
    """The job's models and cache, as one method sees them."""

    def __init__(self, job: Job, method: Method, setup: Setup, bar: Bar) -> None:
        super().__init__(job.cache, job, setup.template.labels, self._advance, job.models.scores)
        self.job = job
        self.method = method
        self.setup = setup
        self.bar = bar

    def _advance(self, prompts: int) -> None:
        if self.method.is_blend:  # Each fold asks again what the others have asked.
            prompts = self.cost.prompts_scored - round(self.bar.done)
        self.bar.advance(prompts)

    def entail(self, texts: list[str], sentences: Sequence[str]) -> Floats:
        """The bar counts these texts while they are read, and then the prompts again."""
        before = self.bar.done, self.bar.total
        self.bar.update(0, len(texts))
        odds = self.job.entailment_model.stored(self.job.cache, texts, sentences, self.bar.advance)
        self.bar.update(*before)
        return odds

    @property
    def has_model(self) -> bool:
        return self.job.settings.model is not None

    @property
    def layer_count(self) -> int:
        model = self.job.model
        return model.checkpoint.layer_count if isinstance(model, LocalModel) else 0

    def concept_tokens(self, count: int) -> "ConceptTokens":
        from fairjudge.engine.concepts import ConceptTokens

        model, seed = self.job.model_to_train(self.method), self.job.settings.seed
        labels = self.setup.template.labels
        return ConceptTokens(model.engine.model, model.checkpoint.encoder, labels, count, seed)

    def remember(self, names: Sequence[str], compute: Callable[[], Any]) -> Any:
        job, train = self.job, self.setup.train
        trained = job.model_to_train(self.method)
        rows = train.texts, train.cells.tolist(), asdict(self.setup.template)
        key = digest(rows, trained.key, job.settings.model_dump(include=set(names)))
        path = job.cache and job.cache.rankings / f"{key}.json"
        if path and (stored := read_json_if_whole(path)) is not None:
            return stored
        computed = compute()
        if path:
            write_json(path, computed)
        if trained is not job.model:
            trained.unload()  # The evaluated model may need the whole device.
        return computed

    def user_method(self, name: str) -> Callable[..., Any]:
        return self.job.user_method(name)

    def add_cost(self, cost: Cost) -> None:
        self.other_cost += cost

    def report(self, done: float, total: float) -> None:
        self.bar.update(done, total)


@contextmanager
def problem_for(
    job: Job, method: Method, setup: Setup, title: str, prompts: int
) -> Iterator[tuple[Problem, StoredModels]]:
    """Give `setup` the job's models, under a progress bar that expects this many prompts."""
    with progress(title, prompts) as bar, _Services(job, method, setup, bar) as services:
        given = {field.name: getattr(setup, field.name) for field in fields(Setup)}
        yield Problem(**given, services=services), services
