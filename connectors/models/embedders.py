"""Sentence embedders: texts in, one vector for each out."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fairjudge.connectors.models.readers import Reader
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats

if TYPE_CHECKING:
    from fairjudge.engine.sentences import SentenceEncoder


class Embedder(Reader):
    """With `reads_whole`, a text that is longer than the model's window is read in pieces."""

    flag = "--embedder"
    kind = "a sentence-transformers model, such as all-MiniLM-L6-v2"

    def __init__(
        self,
        name: str,
        device: str,
        *,
        fastest: bool = False,
        reads_whole: bool = False,
        module_folders: Sequence[str] = (),
    ) -> None:
        super().__init__(name, device, fastest=fastest, module_folders=module_folders)
        self._reads_whole = reads_whole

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
        """Embed the texts that are not stored yet.

        A text that is read whole is stored as its pieces, because the vector under its own name may
        be of a cut.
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

    def _read(self, texts: list[str]) -> Any:
        return self._function(texts) if self._function else self._encoder(texts)

    @cached_property
    def _encoder(self) -> "SentenceEncoder":
        from sentence_transformers import SentenceTransformer

        from fairjudge.engine.sentences import SentenceEncoder

        return SentenceEncoder(partial(self._load, SentenceTransformer), self._dtype)


def _averaged(vectors: Floats, pieces: list[str]) -> Any:
    """Weight the pieces by length. The mean keeps their norm, so as to be like a short text's."""
    if len(pieces) == 1:
        return vectors[0]
    lengths = [len(piece) for piece in pieces]
    mean = np.average(vectors, axis=0, weights=lengths)
    norm = np.average(np.linalg.norm(vectors, axis=1), weights=lengths)
    return mean * norm / (np.linalg.norm(mean) or 1)
