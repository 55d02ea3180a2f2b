"""A model whose scores are stored as they are made, and never computed twice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from fairjudge.connectors._cache import VectorCache
from fairjudge.connectors._files import digest
from fairjudge.connectors._models import Model
from fairjudge.connectors._workspace import Workspace
from fairjudge.core._arrays import Floats
from fairjudge.core._cost import Cost


class StoredScorer:
    def __init__(self, model: Model, labels: Sequence[str], cache: VectorCache) -> None:
        self._model = model
        self._labels = labels
        self._cache = cache
        self.batch_size = model.batch_size
        self.cost = Cost()

    def __call__(self, prompts: Sequence[str]) -> Floats:
        return self._cache.fetch(prompts, self._compute, batch_size=self.batch_size)

    def _compute(self, prompts: list[str]) -> Floats:
        before = self._model.tokens_computed
        scores = self._model(prompts, self._labels)
        self.cost += Cost(len(prompts), self._model.tokens_computed - before)
        return scores


@contextmanager
def stored_scorer(
    workspace: Workspace, model: Model, labels: Sequence[str]
) -> Iterator[StoredScorer]:
    folder = workspace.root / "cache" / "scores" / digest(model.key, list(labels))
    with VectorCache(folder, np.float64) as cache:
        yield StoredScorer(model, labels, cache)
