"""Models whose answers are stored as they come, and never computed twice."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Protocol

import numpy as np

from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.entailment import Entailment
from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.store.files import digest
from fairjudge.connectors.store.vector_cache import Memory, VectorCache
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats
from fairjudge.core.cost import Cost
from fairjudge.errors import InputError

_ALMOST_NOTHING = np.log(0.001)
_BOUNDED = (
    "a label was missing from the server's list of likeliest tokens. Their predictions stand; their "
    "probabilities are bounds."
)
_UNANSWERED = "the answer was no label. It counts as wrong, and as not the positive answer."
_UNLIKELY = (
    "the labels held almost no probability: the model would rather write something else. Change "
    "--label-words or --instruction, or add or leave out --chat."
)


class StoredScorer:
    """Scores prompts from the store where it can, and counts what the rest cost."""

    def __init__(
        self,
        model: Model,
        labels: Sequence[str],
        cache: VectorCache,
        depths: Sequence[int] = (),
    ) -> None:
        """With `depths`, further columns hold a local model's hidden states after those layers."""
        self._model = model
        self._depths = depths
        self._labels = labels
        self._cache = cache
        self.asked = 0
        self._fault_counts: Counter[str] = Counter()
        self.on_asked: Callable[[int], None] = lambda count: None
        self.batch_size = model.batch_size
        self.cost = Cost()

    def __call__(self, prompts: Sequence[str]) -> Floats:
        try:
            stored = self._cache.fetch(prompts, self._compute, batch_size=self.batch_size)
        except BaseException:
            if isinstance(self._model, ServerModel) and self._model.finished:
                self._store(self._model.finished)
            raise
        self.asked += len(prompts)
        self.on_asked(len(prompts))
        scores = stored[:, : len(self._labels)]
        if not self._depths:
            self._fault_counts[_BOUNDED] += int(stored[:, len(self._labels) :].sum())
        likeliest = scores.max(axis=1)
        self._fault_counts[_UNANSWERED] += int(np.isneginf(likeliest).sum())
        is_unlikely = np.isfinite(likeliest) & (likeliest < _ALMOST_NOTHING)
        self._fault_counts[_UNLIKELY] += int(is_unlikely.sum())
        return stored if self._depths else scores

    def warnings(self, stage: str) -> list[str]:
        """Name what was wrong with the replies. Unlikely labels count only if they mostly were."""
        return [
            f"For {count:,} of the {self.asked:,} prompts of the {stage}, {fault}"
            for fault, count in self._fault_counts.items()
            if count > (self.asked / 2 if fault == _UNLIKELY else 0)
        ]

    def _store(self, scores: dict[str, list[float]]) -> None:
        def look_up(prompts: list[str]) -> Floats:
            return np.array([scores[prompt] for prompt in prompts])

        self._cache.fetch(list(scores), look_up, batch_size=len(scores))

    def _compute(self, prompts: list[str]) -> Floats:
        before = self._model.tokens_computed
        if not self._depths:
            scores = self._model(prompts, self._labels)
        elif isinstance(self._model, LocalModel):
            scores = self._model(prompts, self._labels, self._depths)
        else:
            raise InputError(
                "This classifier's head reads a model's hidden states, which a server or a python: "
                "model does not give. Use the local model that it was fitted with, or fit it again."
            )
        self.cost += Cost(len(prompts), self._model.tokens_computed - before)
        return scores


@contextmanager
def stored_scorer(
    store: Workspace | Memory, model: Model, labels: Sequence[str], depths: Sequence[int] = ()
) -> Iterator[StoredScorer]:
    """Open the scores that `store` holds for this model and these label words."""
    key = digest(model.key, list(labels), *depths)
    dtype = np.float32 if depths else np.float64
    if isinstance(store, Workspace):
        with VectorCache(store.scores / key, dtype) as cache:
            yield StoredScorer(model, labels, cache, depths)
    else:
        yield StoredScorer(model, labels, store.setdefault(key, VectorCache(None, dtype)), depths)


class ModelOwner(Protocol):
    """A job or a saved classifier. It opens each model only when that is asked for."""

    @property
    def model(self) -> Model: ...

    @property
    def embedder(self) -> Embedder: ...

    @property
    def entailment_model(self) -> Entailment: ...


class StoredModels(ExitStack):
    """What a `Predictor` asks. Use it in a `with` block. `on_asked` is told of each batch's size."""

    def __init__(
        self,
        workspace: Workspace | None,
        owner: ModelOwner,
        labels: Sequence[str],
        on_asked: Callable[[int], None] = lambda count: None,
        memory: Memory | None = None,
    ) -> None:
        """Without a workspace, scores go to `memory`, which may outlive this object."""
        super().__init__()
        self._store = workspace or ({} if memory is None else memory)
        self._workspace = workspace
        self._owner = owner
        self._labels = labels
        self._on_asked = on_asked
        self.other_cost = Cost()
        """Model work that went through no scorer."""
        self._scorers: dict[tuple[int, ...], StoredScorer] = {}

    @property
    def score(self) -> StoredScorer:
        return self.score_with_states(())

    def score_with_states(self, depths: Sequence[int]) -> StoredScorer:
        key = tuple(depths)
        if key not in self._scorers:
            opened = stored_scorer(self._store, self._owner.model, self._labels, key)
            self._scorers[key] = self.enter_context(opened)
            self._scorers[key].on_asked = self._on_asked
        return self._scorers[key]

    def embed(self, texts: list[str]) -> Floats:
        return self._owner.embedder.stored(self._workspace, texts)

    def entail(self, texts: list[str], sentences: Sequence[str]) -> Floats:
        return self._owner.entailment_model.stored(
            self._workspace, texts, sentences, self._on_asked
        )

    @property
    def asked(self) -> int:
        return sum(scorer.asked for scorer in self._scorers.values())

    @property
    def cost(self) -> Cost:
        return sum((scorer.cost for scorer in self._scorers.values()), self.other_cost)

    def warnings(self, stage: str) -> list[str]:
        return [text for scorer in self._scorers.values() for text in scorer.warnings(stage)]
