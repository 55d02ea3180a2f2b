"""A sentence-transformers model on the fast layers and the free cores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fairjudge.core.arrays import Floats
from fairjudge.engine.devices import keep_freed_memory, without_cudnn_attention
from fairjudge.engine.fast_layers import can_use_fast_layers, use_fast_layers
from fairjudge.engine.threads import FreeCores, on_free_cores

_TRIAL_TEXTS = ["Person: Age: 39, Workclass: State-gov.", "A dress that fits well."]


class SentenceEncoder:
    """`load` makes the model, and is called again if the fast layers break it."""

    def __init__(self, load: Callable[[], Any], dtype: str) -> None:
        self._cores = FreeCores()
        self._model = load()
        if not self._survives_fast_layers(dtype):
            self._model = load() if dtype == "float32" else load().to(getattr(torch, dtype))
        self.window: int | None = self._model.max_seq_length
        """How many tokens of a text it reads."""
        keep_freed_memory()

    def __call__(self, texts: list[str]) -> Floats:
        # On a CPU, a small batch stays in the cache and needs less padding.
        batch_size = 16 if self._model.device.type == "cpu" else 256
        with on_free_cores(self._model, self._cores), without_cudnn_attention():
            vectors: Floats = self._model.encode(
                texts, batch_size=batch_size, show_progress_bar=False
            )
        return vectors

    def pieces(self, texts: list[str]) -> dict[str, list[str]]:
        """Halve each text until its pieces fit in the window."""
        pieces_of = {text: [text] for text in texts}
        for text in self.too_long(list(pieces_of)):
            middle = len(text) // 2
            space = text.find(" ", middle, middle + middle // 4)
            cut = max(space, middle)
            halves = [text[:cut], text[cut:]]
            if middle:
                smaller = self.pieces(halves)
                pieces_of[text] = [piece for half in halves for piece in smaller[half]]
        return pieces_of

    def too_long(self, texts: list[str]) -> list[str]:
        """Return those of `texts` that are longer than the window."""
        if self.window is None:
            return []
        # No token is shorter than a byte, and at most a few special ones are added.
        long = [text for text in texts if len(text.encode()) > self.window - 4]
        lengths: list[int] = []
        for start in range(0, len(long), 1024):
            ids = self._model.tokenizer(long[start : start + 1024], verbose=False)["input_ids"]
            lengths += map(len, ids)
        return [text for text, length in zip(long, lengths, strict=True) if length > self.window]

    def _survives_fast_layers(self, dtype: str) -> bool:
        if not can_use_fast_layers(self._model):
            return False
        expected = self(_TRIAL_TEXTS)
        try:
            use_fast_layers(self._model, dtype)
            error = np.linalg.norm(self(_TRIAL_TEXTS) - expected) / np.linalg.norm(expected)
        except Exception:  # An architecture that reaches into its layers may fail in any way.
            return False
        return bool(error < (1e-3 if dtype == "float32" else 0.05))
