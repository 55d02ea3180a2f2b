"""A language model and an embedder, with all that they give kept in a workspace or in memory."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Protocol

from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.stored_scores import StoredScorer, stored_scorer
from fairjudge.connectors.store.vector_cache import Memory
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats
from fairjudge.core.cost import Cost


class ModelOwner(Protocol):
    """A job or a saved classifier. It opens each model only when that is asked for."""

    @property
    def model(self) -> Model: ...

    @property
    def embedder(self) -> Embedder: ...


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

    @property
    def asked(self) -> int:
        return sum(scorer.asked for scorer in self._scorers.values())

    @property
    def cost(self) -> Cost:
        return sum((scorer.cost for scorer in self._scorers.values()), self.other_cost)

    def warnings(self, stage: str) -> list[str]:
        return [text for scorer in self._scorers.values() for text in scorer.warnings(stage)]
