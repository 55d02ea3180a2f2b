"""One piece of work: its settings and its open models."""

from pathlib import Path
from typing import Any

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.config.names import distinct_name
from fairjudge.connectors.config.prompt_file import read_prompt
from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.entailment import Entailment
from fairjudge.connectors.models.interface import Model, NoModel
from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.sources import UserFunction
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.own_wording import EXAMPLES_SLOT
from fairjudge.methods import METHODS, methods_of
from fairjudge.model.problem import USUAL_LIMIT, Method
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.search import is_method

_USUAL_RIVALS = Settings.model_fields["compare"].default
_OF_ONE_MODEL = ("revision", "base_url", "server", "max_calls", "route")


class Job:
    """What every step is given. A plain class, so that Prefect neither copies nor records it.

    The models' answers are stored in `cache`. Without one, nothing touches the disk.
    """

    def __init__(
        self,
        settings: Settings,
        models: OpenModels,
        cache: Workspace | None = None,
        prompts: dict[Place, str] | None = None,
    ) -> None:
        self.cache = cache
        self.models = models
        self._prompts = {} if prompts is None else prompts
        self.settings = settings
        if self.own_prompt and EXAMPLES_SLOT not in self.own_prompt:
            self.settings = _as_it_stands(settings)
        if not (settings.model or self.method.needs_model) and settings.compare == _USUAL_RIVALS:
            self.settings = self.settings.model_copy(update={"compare": ()})  # They need a model.

    @property
    def workspace(self) -> Workspace:
        """Where a task stores its tables. Only a job with a cache has tasks."""
        assert self.cache
        return self.cache

    @property
    def own_prompt(self) -> str | None:
        """The text of `--prompt`, read once so that an edit in mid-run changes nothing."""
        if (path := self.settings.prompt) and path not in self._prompts:
            self._prompts[path] = read_prompt(path)
        return self._prompts[path] if path else None

    def with_settings(self, settings: Settings) -> "Job":
        """Make a job that shares this one's open models."""
        return Job(settings, self.models, self.cache, self._prompts)

    def changed(self, **values: Any) -> "Job":
        """Make the same job with some settings replaced by values that are already valid."""
        return self.with_settings(self.settings.model_copy(update=values))

    @property
    def model(self) -> Model:
        is_needed = any(method.needs_model for method in self.methods.values())
        if not (self.settings.model or self.settings.base_url or is_needed):
            return NoModel()
        return self.models.language_model(self.settings)

    @property
    def local_model(self) -> LocalModel | None:
        """None if there is no model, or if it is a function or on a server."""
        if not self.settings.model or self.settings.base_url:
            return None
        return self.model if isinstance(self.model, LocalModel) else None

    @property
    def embedder(self) -> Embedder:
        return self.models.embedder(self.settings)

    @property
    def entailment_model(self) -> Entailment:
        return self.models.entailment(self.settings)

    @property
    def method(self) -> Method:
        return METHODS[self.settings.method]

    @property
    def methods(self) -> dict[str, Method]:
        return methods_of(self.settings)

    def asks_model(self, method: Method) -> bool:
        return method.needs_model or (method.uses_model and self.settings.model is not None)

    @property
    def outside_rivals(self) -> dict[str, Place]:
        """The prompt files and earlier runs that it is compared with, by what to call them."""
        paths = [place_of(entry) for entry in self.settings.compare if not is_method(entry)]
        taken = [*METHODS, "majority", *(path.name for path in paths)]
        return {path.name if taken.count(path.name) == 1 else str(path): path for path in paths}

    def user_method(self, name: str) -> UserFunction:
        return self.models.function(name, "--method")

    @property
    def name(self) -> str:
        """What its prompt is called in MLflow's registry."""
        return name_of(self.settings)

    @property
    def title(self) -> str:
        return title_of(self.settings)

    @property
    def long_title(self) -> str:
        """The title, with what most often differs between two runs."""
        model = Path(self.settings.model or "no model").name
        return f"{self.title}, {model}, k={self.settings.k}, seed {self.settings.seed}"

    def model_to_train(self, method: Method) -> LocalModel:
        """The local model whose weights `method` needs."""
        assert method.weights_setting
        job, name = self, getattr(self.settings, method.weights_setting)
        if name not in (None, self.settings.model) or self.settings.base_url:
            defaults = {field: Settings.model_fields[field].default for field in _OF_ONE_MODEL}
            job = self.changed(model=name, **defaults | {"scoring": "logprobs"})
        assert isinstance(job.model, LocalModel)
        return job.model


def _as_it_stands(settings: Settings) -> Settings:
    """Drop the methods that would choose demonstrations, but keep a limit that they imply."""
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
