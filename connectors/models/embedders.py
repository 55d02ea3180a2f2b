"""Sentence embedders: texts in, one vector for each out."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from fairjudge.engine.sentences import SentenceEncoder

_BATCH_SIZE = 256


class Embedder:
    """Checks the name at once; loads weights when the first text has to be embedded."""

    def __init__(
        self,
        name: str,
        device: str,
        *,
        fastest: bool = False,
        reads_whole: bool = False,
        module_folders: Sequence[str] = (),
    ) -> None:
        self._wanted_device = device
        self._fastest = fastest
        self._reads_whole = reads_whole
        self._function = None
        self._commit = None
        self._memory = VectorCache(None, np.float32)
        if name.startswith(PYTHON_PREFIX):
            self._function = import_function(name, "--embedder", module_folders)
            self._revision = self._function.revision
        elif Path(name).is_dir():
            self._revision = folder_revision(Path(name))
        else:
            name = name if "/" in name else f"sentence-transformers/{name}"
            self._commit = hub_revision(name, None, "--embedder")
            self._revision = self._commit
        self._name = name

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

    def warnings(self, texts: list[str]) -> list[str]:
        """Warn if any of `texts` is longer than the model reads."""
        cut_off = 0 if self._function else len(self._encoder.too_long(texts))
        if not cut_off:
            return []
        return [
            f"{cut_off:,} of {len(texts):,} rows are longer than the {self._encoder.window} tokens "
            f"that {self._name} reads, so their last columns do not count when rows are compared. "
            "The language model still sees them. Show fewer columns, or choose an --embedder that "
            "reads more."
        ]

    def stored(
        self,
        workspace: Workspace | None,
        texts: list[str],
        on_progress: Callable[[int], None] = lambda count: None,
    ) -> Floats:
        """Embeds only texts that are not stored. A second worker waits, and finds them there.

        Without a workspace, the vectors stay in this object until `forget` is called. A text that is
        read whole is stored as its pieces, because the vector under its own name may be of a cut.
        """
        if self._function or not self._reads_whole or not texts:
            return self._fetched(workspace, texts, on_progress)
        pieces_of = self._encoder.pieces(texts)
        pieces = [piece for text in texts for piece in pieces_of[text]]
        share = len(texts) / len(pieces)
        vectors = self._fetched(workspace, pieces, lambda count: on_progress(int(share * count)))
        ends = np.cumsum([len(pieces_of[text]) for text in texts])
        by_text = zip(texts, np.split(vectors, ends[:-1]), strict=True)
        return np.array([_averaged(rows, pieces_of[text]) for text, rows in by_text], np.float32)

    def _fetched(
        self, workspace: Workspace | None, texts: list[str], on_progress: Callable[[int], None]
    ) -> Floats:
        if workspace is None:
            return self._memory.fetch(texts, self, batch_size=_BATCH_SIZE, on_progress=on_progress)
        folder = workspace.embeddings / self.key
        with lock_at(folder.with_suffix(".lock")), VectorCache(folder, np.float32) as cache:
            return cache.fetch(texts, self, batch_size=_BATCH_SIZE, on_progress=on_progress)

    def forget(self) -> None:
        """Free the vectors that are kept in memory."""
        self._memory = VectorCache(None, np.float32)

    def __call__(self, texts: list[str]) -> Floats:
        returned = self._function(texts) if self._function else self._encoder(texts)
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
    def _encoder(self) -> "SentenceEncoder":
        from fairjudge.engine.sentences import SentenceEncoder

        return SentenceEncoder(self._load, self._dtype)

    def _load(self) -> Any:
        from sentence_transformers import SentenceTransformer

        from fairjudge.engine.checkpoint import without_progress_bars
        from fairjudge.engine.devices import pick_device

        device = pick_device(self._wanted_device)
        try:
            with without_progress_bars():
                return SentenceTransformer(self._name, revision=self._commit, device=device)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load --embedder {self._name}: {str(error).splitlines()[0]} "
                "Give a sentence-transformers model, such as all-MiniLM-L6-v2."
            ) from error


def _averaged(vectors: Floats, pieces: list[str]) -> Any:
    """Weight the pieces by length. The mean keeps their norm, so as to be like a short text's."""
    if len(pieces) == 1:
        return vectors[0]
    lengths = [len(piece) for piece in pieces]
    mean = np.average(vectors, axis=0, weights=lengths)
    norm = np.average(np.linalg.norm(vectors, axis=1), weights=lengths)
    return mean * norm / (np.linalg.norm(mean) or 1)
