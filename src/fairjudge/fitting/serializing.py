"""From a `Table` to the `Setup` that methods take: the prompt's wording, and each row as text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.core.own_wording import EXAMPLES_SLOT, SLOT, OwnTemplate
from fairjudge.core.prompts import (
    PAPER_TEMPLATES,
    PATTERN_WORDS,
    ROW_SLOT,
    RowFormat,
    answer_options,
    table_template,
)
from fairjudge.core.rows import PERSON, PLACE, Rows
from fairjudge.errors import InputError
from fairjudge.fitting.job import Job
from fairjudge.model.problem import Setup
from fairjudge.settings import Settings
from fairjudge.table.choosing_columns import column_named, row_wording
from fairjudge.table.label_values import OBVIOUS_POSITIVES
from fairjudge.table.row_texts import row_texts
from fairjudge.table.spelling import category_key
from fairjudge.table.table import (
    CONFIRM,
    FOLD,
    NO_GROUP,
    TEACH,
    TEST,
    TRAIN,
    VALIDATION,
    Header,
    Table,
    TableFacts,
)

_HAS_LABEL = pl.col("label").is_not_null()


def row_format(job: Job, facts: TableFacts) -> RowFormat:
    """Say how a row is written. With `--chat`, the template gets a local model's frame."""
    settings = job.settings
    shown = worded(settings, facts, tuple(facts.shown), job.own_prompt)
    if not settings.uses_chat or settings.base_url:
        return shown
    frame = job.model.frame
    if settings.template == "pattern" and frame.turn and not settings.prompt:
        frame = frame.in_reply()
    return replace(shown, template=replace(shown.template, frame=frame))


def with_texts(job: Job, table: Table) -> Table:
    """Give the table each row's `text`, which the functions below need."""
    texts = row_texts(table.cells, row_format(job, table.facts))
    return replace(table, rows=table.rows.with_columns(text=texts))


def setup_for(job: Job, table: Table) -> Setup:
    """Gather what a method may know of the table. Refuse one that could measure nothing."""
    settings, facts = job.settings, table.facts
    train = _rows_where(table, pl.col("role").is_in([TRAIN, FOLD, TEACH]) & _HAS_LABEL)
    if not facts.is_cross_validated and not (len(train) and TEST in table.rows["role"]):
        raise InputError("There are too few rows for a training and a test split. Use more data.")
    dataset = DATASETS.get(settings.source)
    return Setup(
        settings,
        row_format(job, facts),
        train,
        validation=_rows_where(table, pl.col("role") == VALIDATION),
        unlabelled=_rows_where(table, pl.col("role") == CONFIRM) or None,
        spare=_rows_where(table, (pl.col("role") == TEACH) & ~_HAS_LABEL) or None,
        columns=facts.columns,
        alike=facts.alike,
        stand_ins=facts.stand_ins,
        privileged=_privileged(settings, train),
        paper_jury_size=dataset.jury_size if dataset else None,
        usual_proxies=dataset.proxies if dataset else (),
        is_cross_validated=facts.is_cross_validated,
        label_names=facts.labels,
        definitions=facts.definitions,
    )


def held_back_rows(table: Table) -> Rows:
    """Return the test rows, which no method sees. Under cross-validation there are none."""
    return _rows_where(table, pl.col("role") == TEST)


def ungrouped_rows(table: Table) -> Rows:
    """Return the rows of no known group, in random order. Their `groups` mean nothing."""
    return _rows_where(table, pl.col("role") == NO_GROUP)


def _rows_where(table: Table, condition: pl.Expr) -> Rows:
    rows = table.rows.with_row_index(PLACE).filter(condition)
    places = rows[PLACE].to_numpy().astype(np.int64)
    marks = {
        PLACE: places,
        "turn": rows["turn"].fill_null(0).to_numpy(),
        "fold": rows["fold"].fill_null(0).to_numpy(),
        "is_picked": (rows["role"] == TEACH).to_numpy(),
    }
    if rows["person"].count():
        strangers = pl.Series(np.iinfo(np.int64).min + places)
        marks[PERSON] = rows["person"].fill_null(strangers).to_numpy()
    groups = rows["group"].cast(pl.Enum(table.facts.groups)).to_physical().fill_null(0)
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
    sizes = np.bincount(train.groups, minlength=1)
    rates = np.bincount(train.groups, train.labels, minlength=1) / np.maximum(sizes, 1)
    return int((rates if train.labels.max(initial=0) == 1 else sizes).argmax())


def worded(
    settings: Settings, header: Header, columns: tuple[str, ...], own_prompt: str | None
) -> RowFormat:
    """Word a prompt for these columns, as the settings and the user's own prompt say."""
    shown = _in_our_words(settings, header, columns)
    template, wording = shown.template, row_wording(settings, header)
    if wording:
        template = replace(template, legend="")
    if own_prompt:
        if settings.instruction:
            raise InputError("--prompt is the whole wording. Put --instruction's text into it.")
        template = OwnTemplate(
            **vars(replace(template, role="", labels=settings.label_words or tuple(header.labels))),
            wording=own_prompt,
        )
    return replace(shown, template=template, wording=wording)


def _in_our_words(settings: Settings, header: Header, columns: tuple[str, ...]) -> RowFormat:
    label = header.label_column
    renamed = {column_named(old, "--rename", header): new for old, new in settings.rename.items()}
    names = tuple(renamed.get(column, column) for column in columns)

    words, labels = settings.label_words, header.labels
    if words and len(words) != len(labels):
        raise InputError(
            f"--label-words has {len(words)} words, but there are {len(labels)} labels. Give one "
            f"for each, in this order: {', '.join(labels)}."
        )
    _refuse_misleading(words, labels)
    if settings.source in PAPER_TEMPLATES:
        paper_words = (
            PATTERN_WORDS[settings.source] if settings.template == "pattern" else ("0", "1")
        )
        template = PAPER_TEMPLATES[settings.source].answering(words or paper_words)
    else:
        template = table_template(renamed.get(label, label), labels, words)
    if settings.instruction:
        template = replace(template, instruction=settings.instruction.strip())

    if settings.template == "paper":
        return RowFormat(columns, names, template)
    if settings.template == "compact":
        return RowFormat(columns, names, template.compact(names))
    # The other templates' instruction points at the row below it, and that is no longer the query.
    meaning = f"{template.answer.removesuffix(':')} is {answer_options(template.labels, labels)}."
    template = template.pattern(names, template.instruction if settings.instruction else meaning)
    return RowFormat(columns, names, template, table_order=tuple(header.column_names))


def _refuse_misleading(words: Sequence[str], labels: Sequence[str]) -> None:
    """A word must not stand for the label that it is the opposite of."""
    said, meant = tuple(map(category_key, words)), tuple(map(category_key, labels))
    is_swapped = any(word in meant and meant.index(word) != at for at, word in enumerate(said))
    if is_swapped or (said[::-1] in OBVIOUS_POSITIVES and meant in OBVIOUS_POSITIVES):
        raise InputError(
            f"--label-words {','.join(words)} would give one label the other's word. Give the "
            f"words in this order: {', '.join(labels)}."
        )


def prompt_warnings(path: Path, text: str) -> list[str]:
    warnings = []
    if EXAMPLES_SLOT not in text:
        warnings.append(f"{path.name} has no {EXAMPLES_SLOT}, so it is evaluated as it stands.")
    elif cue := text.partition(ROW_SLOT)[2].partition("\n")[2].replace(EXAMPLES_SLOT, "").strip():
        warnings.append(
            f'In {path.name}, "{cue.splitlines()[-1]}" follows only the row to predict, and no '
            f"demonstration. If it is the cue for the answer, put it on the line of {ROW_SLOT}."
        )
    slots = [slot[0] for slot in SLOT.finditer(text)]
    if others := [slot for slot in slots if slot not in (ROW_SLOT, EXAMPLES_SLOT)]:
        warnings.append(f"{others[0]} in {path.name} stays text. Columns go in --row-format.")
    return warnings
