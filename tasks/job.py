"""One piece of work: its settings, its workspace and its open models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.config.names import distinct_name
from fairjudge.connectors.config.prompt_file import read_prompt
from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.no_model import NoModel
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.sources import UserFunction
from fairjudge.connectors.orchestration.schedules import require_valid_schedule
from fairjudge.connectors.sources.snapshots import opening_once, sent_modules
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.bucket_faults import naming_bucket_faults
from fairjudge.connectors.store.relocation import repair_paths
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.own_wording import EXAMPLES_SLOT
from fairjudge.methods import METHODS, is_cross_validated, methods_of
from fairjudge.model.file import SavedClassifier
from fairjudge.model.problem import USUAL_LIMIT, Method
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.models import ModelSettings
from fairjudge.settings.search import is_method

_USUAL_RIVALS = Settings.model_fields["compare"].default


class Job:
    """What every stage is given. A plain class, so that Prefect neither copies nor records it."""

    def __init__(
        self, settings: Settings, models: OpenModels, prompts: dict[Place, str] | None = None
    ) -> None:
        self.models = models
        self._prompts = {} if prompts is None else prompts
        self.settings = settings
        if self.own_prompt and EXAMPLES_SLOT not in self.own_prompt:
            self.settings = _as_it_stands(settings)
        if not (settings.model or self.method.needs_model) and settings.compare == _USUAL_RIVALS:
            self.settings = self.settings.model_copy(update={"compare": ()})  # They need a model.
        self.workspace = Workspace(settings.workspace)

    @property
    def own_prompt(self) -> str | None:
        """The text of `--prompt`, read once so that an edit in mid-run changes nothing."""
        if (path := self.settings.prompt) and path not in self._prompts:
            self._prompts[path] = read_prompt(path)
        return self._prompts[path] if path else None

    def with_settings(self, settings: Settings) -> "Job":
        """A job that shares this one's open models."""
        return Job(settings, self.models, self._prompts)

    def changed(self, **values: Any) -> "Job":
        """The same, with some settings replaced by values that are already valid."""
        return self.with_settings(self.settings.model_copy(update=values))

    def with_model_of(self, saved: SavedClassifier) -> "Job":
        """The same, with the model that an earlier run measured."""
        kept = {"embedder", "device", "concurrency"}
        if saved.model_settings.get("base_url"):
            kept.add("max_calls")
        usual = ModelSettings().model_dump(exclude=kept)
        return self.changed(**usual | saved.model_settings)

    @property
    def model(self) -> Model:
        is_needed = any(method.needs_model for method in self.methods.values())
        if not (self.settings.model or self.settings.base_url or is_needed):
            return NoModel()
        return self.models.language_model(self.settings)

    @property
    def embedder(self) -> Embedder:
        return self.models.embedder(self.settings)

    @property
    def method(self) -> Method:
        return METHODS[self.settings.method]

    @property
    def methods(self) -> dict[str, Method]:
        return methods_of(self.settings)

    @property
    def outside_rivals(self) -> dict[str, Place]:
        """The prompt files and earlier runs that it is compared with, by what to call them."""
        paths = [place_of(entry) for entry in self.settings.compare if not is_method(entry)]
        taken = [*METHODS, "majority", *(path.name for path in paths)]
        return {path.name if taken.count(path.name) == 1 else str(path): path for path in paths}

    def user_method(self, name: str) -> UserFunction:
        return self.models.function(name, "--method")

    @property
    def uses_jury(self) -> bool:
        return any(method.uses_jury for method in self.methods.values())

    @property
    def is_cross_validated(self) -> bool:
        return is_cross_validated(self.settings)

    @property
    def name(self) -> str:
        """What its prompt is called in MLflow's registry."""
        return name_of(self.settings)

    @property
    def title(self) -> str:
        return title_of(self.settings)

    @property
    def long_title(self) -> str:
        """With what most often differs between two runs."""
        own = self.settings
        model = Path(own.model or "no model").name
        return f"{self.title}, {model}, k={own.k}, seed {own.seed}"

    def model_to_train(self, method: Method) -> LocalModel:
        """The local model whose weights `method` needs."""
        assert method.weights_setting
        job, name = self, getattr(self.settings, method.weights_setting)
        if name not in (None, self.settings.model) or self.settings.base_url:
            job = self.changed(
                model=name,
                revision=None,
                base_url=None,
                server="auto",
                max_calls=None,
                route="auto",
                scoring="logprobs",
            )
        assert isinstance(job.model, LocalModel)
        return job.model


def _as_it_stands(settings: Settings) -> Settings:
    """Without the methods that would choose demonstrations. A limit that they imply is kept."""
    idle = {
        name
        for name in (settings.method, *settings.compare)
        if name == "zero-shot" or (is_method(name) and METHODS[name].shots)
    }
    changes: dict[str, Any] = {"compare": tuple(n for n in settings.compare if n not in idle)}
    if settings.method in idle:
        changes |= {"method": "zero-shot", "tune": False}
        if METHODS[settings.method].keeps_to_limit:
            changes["max_gap"] = settings.max_gap or USUAL_LIMIT
    return settings.model_copy(update=changes)


def name_of(settings: Settings | AuditSettings) -> str:
    return settings.name or distinct_name(Path(settings.source_name).stem)


def title_of(settings: Settings) -> str:
    """What a run is called in Prefect and MLflow."""
    return f"{settings.method} on {settings.source_name}"


@contextmanager
def open_job(
    settings: Settings, module_folders: Sequence[str] = (), sent: str | None = None
) -> Iterator[Job]:
    """Keeps `fairjudge disk` off the job's workspace, and frees its models afterwards.

    `sent` is the folder with copies of the files that this machine cannot see.
    """
    require_valid_schedule(settings.schedule)
    with naming_bucket_faults(settings.workspace), opening_once(sent):
        job = Job(settings, OpenModels([*sent_modules(), *module_folders, str(Path.cwd())]))
        try:
            with holding(job.workspace):
                repair_paths(job.workspace)
                yield job
        finally:
            job.models.close_language_models()
            job.models.calls.close()
