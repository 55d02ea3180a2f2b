"""Sentence-transformers' models on the fast layers and the free cores."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from fairjudge.core.arrays import Floats
from fairjudge.engine.devices import keep_freed_memory, without_cudnn_attention
from fairjudge.engine.fast_layers import can_use_fast_layers, use_fast_layers
from fairjudge.engine.threads import FreeCores, on_free_cores


class SentenceEncoder:
    """`load` makes the model, and is called again if the fast layers break it."""

    _trial_texts: Sequence[str] = ("Person: Age: 39, Workclass: State-gov.", "A dress that fits.")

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
            return self._computed(texts, batch_size)

    def _computed(self, texts: list[str], batch_size: int) -> Floats:
        vectors: Floats = self._model.encode(texts, batch_size=batch_size, show_progress_bar=False)
        return vectors

    def pieces(self, texts: list[str], window: int | None = None) -> dict[str, list[str]]:
        """Halve each text until its pieces fit in the model's window, or in this one."""
        pieces_of = {text: [text] for text in texts}
        for text in self.too_long(list(pieces_of), window):
            middle = len(text) // 2
            space = text.find(" ", middle, middle + middle // 4)
            cut = max(space, middle)
            halves = [text[:cut], text[cut:]]
            if middle:
                smaller = self.pieces(halves, window)
                pieces_of[text] = [piece for half in halves for piece in smaller[half]]
        return pieces_of

    def too_long(self, texts: list[str], window: int | None = None) -> list[str]:
        """Return those of `texts` that are longer than the window."""
        window = window or self.window
        if window is None:
            return []
        # No token is shorter than a byte, and at most a few special ones are added.
        long = [text for text in texts if len(text.encode()) > window - 4]
        lengths: list[int] = []
        for start in range(0, len(long), 1024):
            ids = self._model.tokenizer(long[start : start + 1024], verbose=False)["input_ids"]
            lengths += map(len, ids)
        return [text for text, length in zip(long, lengths, strict=True) if length > window]

    def _survives_fast_layers(self, dtype: str) -> bool:
        if not can_use_fast_layers(self._model):
            return False
        expected = self(list(self._trial_texts))
        try:
            use_fast_layers(self._model, dtype)
            error = np.linalg.norm(self(list(self._trial_texts)) - expected) / np.linalg.norm(
                expected
            )
        except Exception:  # An architecture that reaches into its layers may fail in any way.
            return False
        return bool(error < (1e-3 if dtype == "float32" else 0.05))


class PairEncoder(SentenceEncoder):
    """Gives the log-odds of entailment. Each pair of a text and a sentence is written as JSON."""

    _trial_texts = ('["A dress that fits.", "It fits."]', '["It rains.", "The sun shines."]')

    def room_beside(self, sentences: Sequence[str]) -> int | None:
        """Say how many tokens of a text fit in the window with any of these sentences."""
        longest = max(map(len, self._model.tokenizer(list(sentences))["input_ids"]))
        return self.window and max(self.window - longest, self.window // 4)

    def _computed(self, texts: list[str], batch_size: int) -> Floats:
        pairs = [tuple(json.loads(pair)) for pair in texts]
        logits = self._model.predict(
            pairs, batch_size=batch_size // 2, show_progress_bar=False, activation_fn=nn.Identity()
        )
        names = self._model.config.id2label
        [place] = [place for place in names if names[place].lower() == "entailment"]
        odds: Floats = logits[:, place] - np.logaddexp.reduce(np.delete(logits, place, 1), axis=1)
        return odds
