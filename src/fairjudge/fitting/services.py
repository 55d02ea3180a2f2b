"""Give a method the job's models."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.store.files import digest, read_json_if_whole, write_json
from fairjudge.core.cost import Cost
from fairjudge.fitting.job import Job
from fairjudge.model.problem import Method, Problem, Setup
from fairjudge.progress import Bar, progress

if TYPE_CHECKING:
    from fairjudge.engine.concepts import ConceptTokens


class _Services(StoredModels):
    """The job's models and cache, as one method sees them."""

    def __init__(self, job: Job, method: Method, setup: Setup, bar: Bar) -> None:
        super().__init__(job.cache, job, setup.template.labels, self._advance, job.models.scores)
        self.job, self.method, self.setup, self.bar = job, method, setup, bar

    def _advance(self, prompts: int) -> None:
        if self.method.is_blend:  # Each fold asks again what the others have asked.
            prompts = self.cost.prompts_scored - round(self.bar.done)
        self.bar.advance(prompts)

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
    """`setup` with the job's models, under a progress bar that expects this many prompts."""
    with progress(title, prompts) as bar, _Services(job, method, setup, bar) as services:
        given = {field.name: getattr(setup, field.name) for field in fields(Setup)}
        yield Problem(**given, services=services), services
