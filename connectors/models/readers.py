"""What embedders and entailment models share: each turns a text into numbers, which are stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fairjudge.connectors.models.sources import (
    PYTHON_PREFIX,
    folder_revision,
    hub_revision,
    import_function,
)
from fairjudge.connectors.store.files import digest
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.store.vector_cache import VectorCache
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats
from fairjudge.errors import InputError, ModelError

_BATCH_SIZE = 256


class Reader(ABC):
    """Checks the name at once, and loads weights when the first text has to be read."""

    flag: ClassVar[str]
    """The flag that names it."""
    kind: ClassVar[str]
    """What that flag takes, for a message."""

    def __init__(
        self, name: str, device: str, *, fastest: bool = False, module_folders: Sequence[str] = ()
    ) -> None:
        self._wanted_device = device
        self._fastest = fastest
        self._function = None
        self._commit = None
        self._memory = VectorCache(None, np.float32)
        if name.startswith(PYTHON_PREFIX):
            self._function = import_function(name, self.flag, module_folders)
            self._revision = self._function.revision
        elif Path(name).is_dir():
            self._revision = folder_revision(Path(name))
        else:
            name = name if "/" in name else f"sentence-transformers/{name}"
            self._commit = hub_revision(name, None, self.flag)
            self._revision = self._commit
        self._name = name

    @abstractmethod
    def _read(self, texts: list[str]) -> Any:
        """Give a vector for each text."""

    @cached_property
    def _dtype(self) -> str:
        if self._function or not self._fastest:
            return "float32"
        from fairjudge.engine.devices import pick_device, pick_dtype

        has_bfloat16 = pick_dtype(pick_device(self._wanted_device), "fastest") == "bfloat16"
        return "bfloat16" if has_bfloat16 else "float32"

    @property
    def _precision(self) -> dict[str, str]:
        return {} if self._dtype == "float32" else {"dtype": self._dtype}

    @property
    def description(self) -> dict[str, str]:
        """Its name, its revision, and its dtype unless that is float32."""
        return {"name": self._name, "revision": self._revision, **self._precision}

    @property
    def key(self) -> str:
        name = self._name if self._function or self._commit else None
        return digest(name, self._revision, *self._precision.values())

    def _fetched(
        self, workspace: Workspace | None, texts: list[str], on_progress: Callable[[int], None]
    ) -> Floats:
        """Read only the texts that are not stored. A second worker waits, and finds them there.

        Without a workspace, the vectors stay in this object until `forget` is called.
        """
        if workspace is None:
            return self._memory.fetch(texts, self, batch_size=_BATCH_SIZE, on_progress=on_progress)
        folder = workspace.embeddings / self.key
        with lock_at(folder.with_suffix(".lock")), VectorCache(folder, np.float32) as cache:
            return cache.fetch(texts, self, batch_size=_BATCH_SIZE, on_progress=on_progress)

    def forget(self) -> None:
        """Free the vectors that are kept in memory."""
        self._memory = VectorCache(None, np.float32)

    def __call__(self, texts: list[str]) -> Floats:
        returned = self._read(texts)
        try:
            vectors = np.asarray(returned, np.float32)
        except (TypeError, ValueError, RuntimeError):
            vectors = np.empty(0, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
            raise InputError(
                f"{self._name} did not return numbers of shape (texts, dimensions) for "
                f"{len(texts)} texts. Make it return one vector for each."
            )
        if not np.isfinite(vectors).all():
            raise ModelError(f"{self._name} returned NaN or infinity. Use another {self.flag}.")
        return vectors

    def _load(self, model_class: Any, **options: Any) -> Any:
        """Load it as one of sentence-transformers' kinds of model."""
        from fairjudge.engine.checkpoint import without_progress_bars
        from fairjudge.engine.devices import pick_device

        device = pick_device(self._wanted_device)
        try:
            with without_progress_bars():
                return model_class(self._name, revision=self._commit, device=device, **options)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load {self.flag} {self._name}: {str(error).splitlines()[0]} "
                f"Check the network, or give {self.kind}."
            ) from error
