"""Give a method its data, its models and its store."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.store.files import digest, read_json_if_whole, write_json
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.cost import Cost
from fairjudge.core.prompts import Template
from fairjudge.core.rows import Rows
from fairjudge.countdown import countdown
from fairjudge.errors import InputError
from fairjudge.model.problem import Method, Problem, Setup
from fairjudge.pipeline.records import MARKS, Data, MarksNote, RowsNote, TextsNote
from fairjudge.pipeline.serialize.columns import columns_of
from fairjudge.pipeline.serialize.splits import halved, load_split, load_unlabelled
from fairjudge.pipeline.serialize.stage import row_format, template_for
from fairjudge.progress import Bar, progress
from fairjudge.settings import Settings
from fairjudge.tasks.job import Job

if TYPE_CHECKING:
    from fairjudge.engine.concepts import ConceptTokens

_VERSION = 1


def setup_for(job: Job, data: Data) -> Setup:
    """What a method may know of the data. Refuses data on which nothing could be measured."""
    settings, workspace = job.settings, job.workspace
    train, validation = (load_split(workspace, data, name) for name in ("train", "validation"))
    if len(train.group_names) < 2:
        raise InputError(
            f"Every row is in the group {train.group_names[0]}, so there is no gap to measure. "
            "Use data with at least two groups."
        )
    note = workspace.read_note(data.rows, RowsNote)
    if not len(train) or not (note.splits["test"] or job.is_cross_validated):
        raise InputError("There are too few rows for a training and a test split. Use more data.")
    dataset = DATASETS.get(settings.source)
    shown = replace(row_format(job, data.rows), template=template_for(job, data.rows))
    spare, unlabelled = None, load_unlabelled(workspace, data, train.group_names)
    if unlabelled and job.method.select_on_parts:
        spare, unlabelled = halved(unlabelled, shown.columns)
    return Setup(
        settings,
        shown,
        train,
        validation,
        stand_ins=workspace.read_note(data.texts, TextsNote).stand_ins,
        privileged=_privileged(settings, train),
        unlabelled=unlabelled if settings.fairness == "demographic-parity" else None,
        has_unlabelled_file=settings.unlabelled is not None,
        # Bare values in a user's prompt have no legend that could follow a change of columns.
        may_drop_columns=bool(settings.max_features)
        and (settings.template == "paper" or not settings.prompt),
        usual_proxies=dataset.proxies if dataset else (),
        spare=spare,
        is_cross_validated=job.is_cross_validated,
        copies=data.copies,
        unlabelled_copies=data.unlabelled_copies,
        has_given_split=settings.split_column is not None,
        newest_period=_newest_period(workspace, data.rows),
        label_names=note.labels,
        suggested=data.suggested,
        picked=data.picked,
        columns=columns_of(workspace, settings, data.rows),
    )


def _newest_period(workspace: Workspace, rows: TableRef) -> str:
    marks = rows.sibling(MARKS)
    return workspace.read_note(marks, MarksNote).newest_period if workspace.has_note(marks) else ""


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


class _Services(StoredModels):
    """The job's models and store, as one method sees them."""

    def __init__(self, job: Job, method: Method, data: Data, template: Template, bar: Bar) -> None:
        super().__init__(job.workspace, job, template.labels, self._advance)
        self.job, self.method, self.data, self.template, self.bar = job, method, data, template, bar

    def _advance(self, prompts: int) -> None:
        if self.method.select_on_parts:  # Each fold asks again what the others have asked.
            prompts = self.cost.prompts_scored - round(self.bar.done)
        countdown().note_prompts(prompts)
        self.bar.advance(prompts)

    @property
    def has_model(self) -> bool:
        return self.job.settings.model is not None

    @property
    def layer_count(self) -> int:
        return (
            model.checkpoint.layer_count if isinstance(model := self.job.model, LocalModel) else 0
        )

    def concept_tokens(self, count: int) -> "ConceptTokens":
        from fairjudge.engine.concepts import ConceptTokens

        model, seed = self.job.model_to_train(self.method), self.job.settings.seed
        encoder = model.checkpoint.encoder
        return ConceptTokens(model.engine.model, encoder, self.template.labels, count, seed)

    def remember(self, names: Sequence[str], compute: Callable[[], Any]) -> Any:
        trained = self.job.model_to_train(self.method)
        inputs = self.data.texts.key, asdict(self.template), trained.key
        key = digest(_VERSION, inputs, self.job.settings.model_dump(include=set(names)))
        path = self.job.workspace.rankings / f"{key}.json"
        if read_json_if_whole(path) is None:
            write_json(path, compute())
            if trained is not self.job.model:
                trained.unload()  # The evaluated model may need the whole device.
        return json.loads(path.read_bytes())

    def user_method(self, name: str) -> Callable[..., Any]:
        return self.job.user_method(name)

    def add_cost(self, cost: Cost) -> None:
        self.other_cost += cost

    def report(self, done: float, total: float) -> None:
        countdown().note_report(done - self.bar.done, total - self.bar.total)
        self.bar.update(done, total)


@contextmanager
def problem_for(
    job: Job, method: Method, setup: Setup, data: Data, title: str, prompts: int
) -> Iterator[tuple[Problem, StoredModels]]:
    """`setup` with the job's models, under a progress bar that expects this many prompts."""
    with (
        progress(title, prompts) as bar,
        _Services(job, method, data, setup.template, bar) as services,
    ):
        given = {field.name: getattr(setup, field.name) for field in fields(Setup)}
        yield Problem(**given, services=services), services
