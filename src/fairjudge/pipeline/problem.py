"""Give a method its data, its models and its store."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.connectors.models.embedders import open_embedder
from fairjudge.connectors.models.language_models import LocalModel, open_model
from fairjudge.connectors.models.stored_scores import StoredScorer, stored_scorer
from fairjudge.connectors.store.files import digest, write_json
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats
from fairjudge.core.cost import Cost
from fairjudge.core.rows import Rows
from fairjudge.errors import InputError
from fairjudge.methods.problem import Problem, Setup
from fairjudge.pipeline.wording import row_format, template_for
from fairjudge.progress import Bar, progress
from fairjudge.settings import Settings
from fairjudge.tasks.stage import Data, load_split

if TYPE_CHECKING:
    from fairjudge.engine.concepts import ConceptTokens

_VERSION = 1


def setup_for(settings: Settings, data: Data) -> Setup:
    workspace = Workspace(settings.workspace)
    note = workspace.read_note(data.rows)
    train, validation = (load_split(workspace, data, name) for name in ("train", "validation"))
    if len(train.group_names) < 2:
        raise InputError(
            f"Every row is in the group {train.group_names[0]}, so there is no gap to measure. "
            "Use data with at least two groups."
        )
    if not len(train) or not note["splits"]["test"]:
        raise InputError("There are too few rows for a training and a test split. Use more data.")
    shown = replace(row_format(settings, data.rows), template=template_for(settings, data.rows))
    stand_ins = workspace.read_note(data.texts)["stand_ins"]
    return Setup(settings, shown, train, validation, stand_ins, _privileged(settings, train))


def _privileged(settings: Settings, train: Rows) -> int:
    names, dataset = [name.casefold() for name in train.group_names], DATASETS.get(settings.source)
    wanted = (settings.privileged or (dataset.privileged if dataset else "")).casefold()
    if wanted in names:
        return names.index(wanted)
    if settings.privileged:
        raise InputError(
            f"--privileged {settings.privileged} is not a group. The groups are: "
            f"{', '.join(train.group_names)}."
        )
    sizes = np.bincount(train.groups)
    rates = np.bincount(train.groups, train.labels) / np.maximum(sizes, 1)
    return int((rates if train.labels.max() == 1 else sizes).argmax())


def concept_model(settings: Settings) -> LocalModel:
    if settings.fairicl_model not in (None, settings.model) or settings.base_url:
        local = {"revision": None, "base_url": None, "server": "auto", "max_calls": None}
        settings = settings.model_copy(update={"model": settings.fairicl_model, **local})
    model = open_model(settings)
    assert isinstance(model, LocalModel)
    return model


class Services:
    def __init__(self, setup: Setup, data: Data, score: StoredScorer, bar: Bar) -> None:
        self._setup, self._data, self._settings = setup, data, setup.settings
        self._workspace = Workspace(setup.settings.workspace)
        self.score, self.report = score, bar.update

    def embed(self, texts: list[str]) -> Floats:
        return open_embedder(self._settings).stored(self._workspace, texts)

    def concept_tokens(self) -> "ConceptTokens":
        from fairjudge.engine.concepts import ConceptTokens

        own, model = self._settings, concept_model(self._settings)
        encoder, labels = model.checkpoint.encoder, self._setup.template.labels
        return ConceptTokens(model.engine.model, encoder, labels, own.fairicl_tokens, own.seed)

    def remember(self, names: Sequence[str], compute: Callable[[], Any]) -> Any:
        inputs = (
            self._data.texts.key,
            asdict(self._setup.template),
            concept_model(self._settings).key,
        )
        key = digest(_VERSION, inputs, self._settings.model_dump(include=set(names)))
        path = self._workspace.rankings / f"{key}.json"
        if not path.exists():
            write_json(path, compute())
            if (learner := concept_model(self._settings)) is not open_model(self._settings):
                learner.unload()  # The evaluated model may need the whole device.
        return json.loads(path.read_bytes())

    def add_cost(self, cost: Cost) -> None:
        self.score.cost += cost


@contextmanager
def problem_for(
    setup: Setup, data: Data, title: str, prompts: int
) -> Iterator[tuple[Problem, StoredScorer]]:
    """Shows a progress bar that expects this many prompts."""
    settings = setup.settings
    with (
        stored_scorer(
            Workspace(settings.workspace), open_model(settings), setup.template.labels
        ) as score,
        progress(title, prompts) as bar,
    ):
        score.on_asked = bar.advance
        yield Problem(**vars(setup), services=Services(setup, data, score, bar)), score
