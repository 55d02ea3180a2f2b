"""A Hugging Face model that runs in this process."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fairjudge.connectors.models.servers.http import TooLong
from fairjudge.connectors.models.sources import folder_revision, hub_revision
from fairjudge.connectors.store.files import digest
from fairjudge.core.arrays import Floats
from fairjudge.errors import InputError
from fairjudge.progress import say
from fairjudge.settings.models import ModelSettings

if TYPE_CHECKING:
    from fairjudge.engine.engine import Engine

_SCORING_VERSION = 1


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
            name, None if self._is_folder else self._revision, settings.uses_chat, settings.system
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
        version = 2 if self.checkpoint.was_scored_wrongly else _SCORING_VERSION
        return digest(version, name, self._revision, self.dtype)

    @property
    def batch_size(self) -> int:
        from fairjudge.engine.devices import call_size

        return call_size(self.device)

    def __call__(
        self, prompts: list[str], labels: Sequence[str], depths: Sequence[int] = ()
    ) -> Floats:
        """Further columns hold the hidden state after each of `depths` layers."""
        if depths and max(depths) > self.checkpoint.layer_count:
            raise InputError(
                f"This classifier's head reads layer {max(depths)}, which {self.checkpoint.name} "
                "does not have. Use the model that it was fitted with, or fit it again."
            )
        try:
            scores = self.engine(prompts, labels, depths)
        except InputError as error:
            if "context window" in str(error):
                raise TooLong(str(error)) from None
            raise
        self.tokens_computed = self.engine.tokens_computed
        if not self.engine.shares_prefixes:
            self._warn(
                f"{self.checkpoint.name} cannot share prefixes ({self.engine.fallback_reason}), so "
                "every prompt is computed in full. The scores are right, but several times slower."
            )
        return scores

    def is_same_as(self, other: "LocalModel") -> bool:
        """Tell whether both have the same weights and chat template, on the same device."""
        return self.key == other.key and self.frame == other.frame and self.device == other.device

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
