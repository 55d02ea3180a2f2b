"""A model whose scores are stored as they are made, and never computed twice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.store.files import digest
from fairjudge.connectors.store.vector_cache import VectorCache
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats
from fairjudge.core.cost import Cost


class StoredScorer:
    """Scores prompts from the store where it can, and counts what the rest cost."""

    def __init__(self, model: Model, labels: Sequence[str], cache: VectorCache) -> None:
        self._model = model
        self._labels = labels
        self._cache = cache
        self.asked = self._bounded = 0
        self.on_asked: Callable[[int], None] = lambda count: None
        self.batch_size = model.batch_size
        self.cost = Cost()

    def __call__(self, prompts: Sequence[str]) -> Floats:
        try:
            stored = self._cache.fetch(prompts, self._compute, batch_size=self.batch_size)
        except BaseException:
            if isinstance(self._model, ServerModel) and (done := self._model.finished):
                self._cache.fetch(
                    list(done), lambda some: np.array([done[p] for p in some]), batch_size=len(done)
                )
            raise
        self.asked += len(prompts)
        self.on_asked(len(prompts))
        self._bounded += int(stored[:, len(self._labels) :].sum())
        return stored[:, : len(self._labels)]

    def warnings(self, stage: str) -> list[str]:
        text = (
            f"For {self._bounded:,} of the {self.asked:,} prompts of the {stage}, a label was missing "
            "from the server's list of likeliest tokens. Their predictions stand; their "
            "probabilities are bounds."
        )
        return [text] if self._bounded else []

    def _compute(self, prompts: list[str]) -> Floats:
        before = self._model.tokens_computed
        scores = self._model(prompts, self._labels)
        self.cost += Cost(len(prompts), self._model.tokens_computed - before)
        return scores


@contextmanager
def stored_scorer(
    workspace: Workspace, model: Model, labels: Sequence[str]
) -> Iterator[StoredScorer]:
    """Open the scores that the workspace holds for this model and these label words."""
    folder = workspace.scores / digest(model.key, list(labels))
    with VectorCache(folder, np.float64) as cache:
        yield StoredScorer(model, labels, cache)
