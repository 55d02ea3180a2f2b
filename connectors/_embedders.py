"""Sentence embedders: texts in, one vector for each out."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from fairjudge.connectors._cache import VectorCache
from fairjudge.connectors._files import digest
from fairjudge.connectors._sources import (
    PYTHON_PREFIX,
    folder_revision,
    hub_revision,
    import_function,
)
from fairjudge.connectors._workspace import Workspace
from fairjudge.core._arrays import Floats
from fairjudge.errors import InputError, ModelError

_BATCH_SIZE = 256


class Embedder:
    """Checks the name at once; loads weights when the first text has to be embedded."""

    def __init__(self, name: str, device: str) -> None:
        self._device = device
        self._function = None
        self._commit = None
        if name.startswith(PYTHON_PREFIX):
            self._function = import_function(name, "--embedder")
            revision = self._function.revision
        elif Path(name).is_dir():
            revision = folder_revision(Path(name))
        else:
            name = name if "/" in name else f"sentence-transformers/{name}"
            revision = self._commit = hub_revision(name, None, "--embedder")
        self._name = name
        self.description = {"name": name, "revision": revision}
        self.key = digest(name if self._function or self._commit else None, revision)

    def stored(
        self,
        workspace: Workspace,
        texts: list[str],
        on_progress: Callable[[int], None] = lambda n: None,
    ) -> Floats:
        """Embeds only texts that are not stored. A second worker waits, and finds them there."""
        folder = workspace.root / "cache" / "embeddings" / self.key
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")), VectorCache(folder, np.float32) as cache:
            return cache.fetch(texts, self, batch_size=_BATCH_SIZE, on_progress=on_progress)

    def __call__(self, texts: list[str]) -> Floats:
        if self._function:
            returned = self._function(texts)
        else:
            returned = self._model.encode(texts, show_progress_bar=False)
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
            raise ModelError(f"{self._name} returned NaN or infinity. Use another --embedder.")
        return vectors

    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        from fairjudge.engine._checkpoint import without_progress_bars
        from fairjudge.engine._devices import pick_device

        device = pick_device(self._device)
        try:
            with without_progress_bars():
                return SentenceTransformer(self._name, revision=self._commit, device=device)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load --embedder {self._name}: {str(error).splitlines()[0]} "
                "Give a sentence-transformers model, such as all-MiniLM-L6-v2."
            ) from error


_open: dict[tuple[str, str], Embedder] = {}


def open_embedder(name: str, device: str) -> Embedder:
    """Shared by stages and runs until `close_embedders`."""
    if (name, device) not in _open:
        _open[name, device] = Embedder(name, device)
    return _open[name, device]


def close_embedders() -> None:
    _open.clear()
