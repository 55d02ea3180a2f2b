"""Vectors remembered by the text that gave them, for work that has no workspace."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats


class MemoryCache:
    """A `VectorCache` that writes nothing."""

    def __init__(self, dtype: type[np.floating[Any]]) -> None:
        self._dtype = dtype
        self._vectors: dict[bytes, Floats] = {}

    def fetch(
        self,
        texts: Sequence[str],
        compute: Callable[[list[str]], Floats],
        *,
        batch_size: int,
        on_progress: Callable[[int], None] = lambda count: None,
    ) -> Floats:
        """Return one vector for each text. `compute` is given each new text once."""
        keys = {text: hashlib.sha256(text.encode()).digest() for text in texts}
        missing = [text for text, key in keys.items() if key not in self._vectors]
        on_progress(len(texts) - len(missing))
        for start in range(0, len(missing), batch_size):
            batch = missing[start : start + batch_size]
            for text, vector in zip(batch, np.array(compute(batch), self._dtype), strict=True):
                self._vectors[keys[text]] = vector
            on_progress(len(batch))
        return np.array([self._vectors[keys[text]] for text in texts])


Memory = dict[str, MemoryCache]
"""Scores that are kept in place of a workspace's, by the same keys."""
