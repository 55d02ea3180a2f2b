"""From settings to a model or an embedder, and keeping those that a job has open."""

from collections.abc import Sequence

from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.entailment import Entailment
from fairjudge.connectors.models.function import FunctionModel
from fairjudge.connectors.models.interface import NO_MODEL, Model
from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.servers.http import CallCount
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.models.sources import PYTHON_PREFIX, UserFunction, import_function
from fairjudge.connectors.store.vector_cache import Memory
from fairjudge.errors import InputError
from fairjudge.model.head import EMBEDDER, ENTAILMENT
from fairjudge.settings import Options
from fairjudge.settings.models import ModelSettings

READERS = {EMBEDDER, ENTAILMENT}
"""The settings that name the models besides the language model."""


def make_model(
    settings: ModelSettings, module_folders: Sequence[str] = (), calls: CallCount | None = None
) -> Model:
    """Make the kind of model that `--model` names. No weights are loaded yet."""
    name = settings.model
    if name is None:
        raise InputError(NO_MODEL)
    if settings.base_url:
        return ServerModel(name, settings, calls or CallCount())
    if settings.max_calls or settings.server != "auto" or settings.route != "auto":
        raise InputError(
            "--max-calls, --server and --route are for a model server. Add --base-url."
        )
    if name.startswith(PYTHON_PREFIX):
        return FunctionModel(name, settings, module_folders)
    if settings.scoring == "text":
        raise InputError("A local model gives log-probabilities. Leave out --scoring text.")
    return LocalModel(name, settings)


def model_identity(settings: ModelSettings) -> str:
    """Give a text that is equal for settings that name the same language model."""
    return settings.model_dump_json(include=ModelSettings.model_fields.keys() - READERS)


class OpenModels:
    """Opens each model and embedder once, for all the stages and runs that share this object."""

    def __init__(self, module_folders: Sequence[str] = ()) -> None:
        self.module_folders = list(module_folders)
        """Where `python:` modules are looked for."""
        self.calls = CallCount()
        self.scores: Memory = {}
        """Those of a job that has no workspace."""
        self._functions: dict[str, UserFunction] = {}
        self._models: dict[str, Model] = {}
        self._embedders: dict[tuple[str, str, bool, bool], Embedder] = {}
        self._entailments: dict[tuple[str, str, bool], Entailment] = {}

    def language_model(self, settings: ModelSettings) -> Model:
        key = model_identity(settings)
        if key not in self._models:
            self._models[key] = make_model(settings, self.module_folders, self.calls)
        return self._models[key]

    def sole_language_model(self, settings: ModelSettings) -> Model:
        """Open a model so that memory holds only one set of weights, as two may not fit.

        Settings that differ only in spelling, such as `auto` for `float32`, get the open model.
        """
        model = self.language_model(settings)
        if not isinstance(model, LocalModel):
            return model
        local = [other for other in self._models.values() if isinstance(other, LocalModel)]
        model = next(filter(model.is_same_as, local))
        for other in local:
            if other is not model:
                other.unload()
        return model

    def embedder(self, settings: ModelSettings, reads_whole: bool | None = None) -> Embedder:
        """Open the embedder. Blend's reads whole texts, and the paper's methods cut them."""
        if reads_whole is None:
            reads_whole = isinstance(settings, Options) and settings.method == "blend"
        fastest = settings.dtype == "fastest"
        key = (settings.embedder, settings.device, fastest, reads_whole)
        if key not in self._embedders:
            self._embedders[key] = Embedder(
                settings.embedder,
                settings.device,
                fastest=fastest,
                reads_whole=reads_whole,
                module_folders=self.module_folders,
            )
        return self._embedders[key]

    def entailment(self, settings: ModelSettings) -> Entailment:
        """Open the entailment model, in the fastest precision unless float32 was asked for."""
        name, fastest = settings.entailment_model, settings.dtype != "float32"
        key = (name, settings.device, fastest)
        if key not in self._entailments:
            self._entailments[key] = Entailment(
                name, settings.device, fastest=fastest, module_folders=self.module_folders
            )
        return self._entailments[key]

    def function(self, name: str, flag: str) -> UserFunction:
        if name not in self._functions:
            self._functions[name] = import_function(name, flag, self.module_folders)
        return self._functions[name]

    def close_language_models(self) -> None:
        """Free their memory. They are opened again if they are asked for."""
        for model in self._models.values():
            if isinstance(model, LocalModel):
                model.unload()
        self._models.clear()
