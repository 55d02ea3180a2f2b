"""From a `Table` to the `Setup` that methods take, in which each row is one line of text."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.core.prompts import RowFormat
from fairjudge.core.rows import PERSON, PLACE, Rows
from fairjudge.errors import InputError
from fairjudge.fitting.job import Job
from fairjudge.fitting.wording import worded
from fairjudge.model.problem import Setup
from fairjudge.settings import Settings
from fairjudge.table.row_texts import row_texts
from fairjudge.table.table import (
    CONFIRM,
    FOLD,
    TEACH,
    TEST,
    TRAIN,
    VALIDATION,
    Table,
    TableFacts,
)

_HAS_LABEL = pl.col("label").is_not_null()


def row_format(job: Job, facts: TableFacts) -> RowFormat:
    """How a row is written. With `--chat` on a local model, the template has that model's frame."""
    settings = job.settings
    shown = worded(settings, facts, tuple(facts.shown), job.own_prompt)
    if not settings.uses_chat or settings.base_url:
        return shown
    frame = job.model.frame
    if settings.template == "pattern" and frame.turn and not settings.prompt:
        frame = frame.in_reply()
    return replace(shown, template=replace(shown.template, frame=frame))


def with_texts(job: Job, table: Table) -> Table:
    """The table with each row's `text`, which the functions below need."""
    texts = row_texts(table.cells, row_format(job, table.facts))
    return replace(table, rows=table.rows.with_columns(text=texts))


def setup_for(job: Job, table: Table) -> Setup:
    """What a method may know of the table. Refuses one on which nothing could be measured."""
    settings, facts = job.settings, table.facts
    train = rows_where(table, pl.col("role").is_in([TRAIN, FOLD, TEACH]) & _HAS_LABEL)
    if not len(train) or not (facts.is_cross_validated or TEST in table.rows["role"]):
        raise InputError("There are too few rows for a training and a test split. Use more data.")
    dataset = DATASETS.get(settings.source)
    return Setup(
        settings,
        row_format(job, facts),
        train,
        validation=rows_where(table, pl.col("role") == VALIDATION),
        unlabelled=rows_where(table, pl.col("role") == CONFIRM) or None,
        spare=rows_where(table, (pl.col("role") == TEACH) & ~_HAS_LABEL) or None,
        columns=facts.columns,
        stand_ins=facts.stand_ins,
        privileged=_privileged(settings, train),
        paper_jury_size=dataset.jury_size if dataset else None,
        usual_proxies=dataset.proxies if dataset else (),
        is_cross_validated=facts.is_cross_validated,
        copies=facts.copies,
        unlabelled_copies=facts.unlabelled_copies,
        label_names=facts.labels,
    )


def held_back_rows(table: Table) -> Rows:
    """No method sees these. Under cross-validation there are none."""
    return rows_where(table, pl.col("role") == TEST)


def rows_where(table: Table, condition: pl.Expr) -> Rows:
    rows = table.rows.with_row_index(PLACE).filter(condition)
    places = rows[PLACE].to_numpy().astype(np.int64)
    marks = {
        PLACE: places,
        "turn": rows["turn"].fill_null(0).to_numpy(),
        "fold": rows["fold"].fill_null(0).to_numpy(),
        "is_requested": rows["is_requested"].fill_null(False).to_numpy(),
        "is_picked": (rows["role"] == TEACH).to_numpy(),
    }
    if rows["person"].count():
        strangers = pl.Series(np.iinfo(np.int64).min + places)
        marks[PERSON] = rows["person"].fill_null(strangers).to_numpy()
    groups = rows["group"].cast(pl.Enum(table.facts.groups)).to_physical()
    return Rows(
        row_ids=rows["row_id"].to_numpy(),
        texts=rows["text"].to_list(),
        labels=rows["label"].fill_null(0).to_numpy().astype(np.int64),
        groups=groups.to_numpy().astype(np.int64),
        group_names=table.facts.groups,
        features=cache(lambda: table.at(places).values()),
        marks=marks,
    )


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
