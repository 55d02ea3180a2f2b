"""Language models behind one interface: prompts and labels in, log-probabilities out."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.models.sources import (
    PYTHON_PREFIX,
    folder_revision,
    hub_revision,
    import_function,
)
from fairjudge.connectors.store.files import digest
from fairjudge.core.arrays import Floats
from fairjudge.core.prompts import ChatFrame
from fairjudge.errors import InputError, ModelError
from fairjudge.progress import say
from fairjudge.settings.models import ModelSettings

if TYPE_CHECKING:
    from fairjudge.engine.engine import Engine

_SCORING_VERSION = 1
MODEL_SETTINGS = {
    *("model", "revision", "device", "dtype", "chat"),
    *("base_url", "server", "concurrency", "max_calls"),
}


class Model(Protocol):
    frame: ChatFrame
    tokens_computed: int
    warnings: list[str]

    @property
    def description(self) -> dict[str, str]:
        """Its name, its revision and, where they apply, its device and dtype."""

    @property
    def key(self) -> str:
        """Differs between any two models that may score a prompt differently."""

    @property
    def batch_size(self) -> int:
        """Prompts in a call. Their scores are stored together."""

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        """Shape (prompts, labels). A further column, if any, is 1 where a score is a bound."""


class FunctionModel:
    """`python:module:function`."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        if settings.chat:
            raise InputError(f"{name} has no chat template. Leave out --chat.")
        self._function = import_function(name, "--model")
        revision = digest(self._function.revision, settings.revision)
        self.description = {"name": name, "revision": revision}
        self.key = digest(_SCORING_VERSION, name, revision)
        self.batch_size = 128
        self.frame = ChatFrame()
        self.tokens_computed = 0
        self.warnings: list[str] = []

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        name, expected = self._function.name, (len(prompts), len(labels))
        returned = self._function(list(prompts), list(labels))
        try:
            scores = np.asarray(returned, np.float64)
        except (TypeError, ValueError, RuntimeError):
            scores = None
        if scores is None or scores.shape != expected:
            found = f"a {type(returned).__name__}" if scores is None else f"shape {scores.shape}"
            raise InputError(
                f"{name} returned {found}. It must return numbers of shape (prompts, labels), "
                f"here {expected}."
            )
        if not np.isfinite(scores.max(axis=1)).all():
            raise ModelError(
                f"{name} returned NaN, infinity, or no probability for any label. It must return "
                "log-probabilities, at least one of them finite for each prompt."
            )
        return scores


class LocalModel:
    """A Hugging Face model. Its weights load when the first prompt has to be scored.

    Its device is looked for only when needed, so that a CPU worker can plan a GPU worker's job.
    """

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._is_folder = Path(name).is_dir()
        if self._is_folder:
            self._revision = folder_revision(Path(name))
        else:
            self._revision = hub_revision(name, settings.revision, "--model")

        from fairjudge.engine.checkpoint import Checkpoint

        self._settings = settings
        self.checkpoint = Checkpoint(
            name, None if self._is_folder else self._revision, settings.chat
        )
        self.window = self.checkpoint.window
        self.frame = self.checkpoint.frame
        self.tokens_computed = 0
        self.warnings: list[str] = []

    @cached_property
    def device(self) -> str:
        from fairjudge.engine.devices import pick_device, why_the_gpu_is_unused

        if self._settings.device == "auto" and (warning := why_the_gpu_is_unused()):
            self._warn(warning)
        return pick_device(self._settings.device)

    @cached_property
    def dtype(self) -> str:
        from fairjudge.engine.devices import pick_dtype

        return pick_dtype(self.device, self._settings.dtype)

    @property
    def description(self) -> dict[str, str]:
        name = self.checkpoint.name
        return {
            "name": name,
            "revision": self._revision,
            "device": self.device,
            "dtype": self.dtype,
        }

    @property
    def key(self) -> str:
        name = None if self._is_folder else self.checkpoint.name
        # Version 1 scored these models wrongly, so what it stored for them must not be found.
        version = 2 if self.checkpoint.has_longrope_or_sinks else _SCORING_VERSION
        return digest(version, name, self._revision, self.dtype)

    @property
    def batch_size(self) -> int:
        from fairjudge.engine.devices import call_size

        return call_size(self.device)

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        scores = self.engine(prompts, labels)
        self.tokens_computed = self.engine.tokens_computed
        return scores

    def unload(self) -> None:
        """Free the weights. They load again if they are needed."""
        if vars(self).pop("engine", None):
            from fairjudge.engine.devices import release_memory

            self.tokens_computed = 0
            release_memory()

    @cached_property
    def engine(self) -> "Engine":
        from fairjudge.engine.devices import offloaded_parts

        name = self.checkpoint.name
        say(f"Loading {name} on {self.device} in {self.dtype}")
        engine = self.checkpoint.load(self.device, self.dtype)
        if engine.fallback_reason:
            self._warn(
                f"{name} cannot share prefixes ({engine.fallback_reason}), so every prompt is "
                "computed in full. The scores are right, but several times slower."
            )
        if parts := offloaded_parts(engine.model):
            self._warn(
                f"{name} does not fit on the GPUs: {len(parts)} of its parts are kept on the CPU or "
                "on disk, and copied for every pass. The scores are right, but much slower. Use a "
                "smaller model or more GPU memory."
            )
        return engine

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            say(text)


def make_model(settings: ModelSettings) -> Model:
    name = settings.model
    if name is None:
        raise InputError(
            "No model was given. Add --model with a hub name such as HuggingFaceTB/SmolLM2-135M, "
            "a folder, python:module:function, or its name on the server at --base-url."
        )
    if settings.base_url:
        return ServerModel(name, settings)
    if settings.max_calls or settings.server != "auto":
        raise InputError("--max-calls and --server are for a model server. Add --base-url.")
    return (FunctionModel if name.startswith(PYTHON_PREFIX) else LocalModel)(name, settings)


_open: dict[str, Model] = {}


def open_model(settings: ModelSettings) -> Model:
    """The model that these settings name, shared by stages and runs until `close_models`."""
    key = settings.model_dump_json(include=MODEL_SETTINGS)
    if key not in _open:
        _open[key] = make_model(settings)
    return _open[key]


def close_models() -> None:
    while _open:
        if isinstance(model := _open.popitem()[1], LocalModel):
            model.unload()
