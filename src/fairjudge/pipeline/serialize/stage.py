"""Each row as one line of text."""

from dataclasses import replace

import polars as pl

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.core.prompts import RowFormat, Template
from fairjudge.fitting.wording import prompt_warnings, worded
from fairjudge.pipeline.records import Data, RowsNote, TextsNote, UnlabelledNote
from fairjudge.pipeline.serialize.columns import shown_columns
from fairjudge.pipeline.serialize.few_labels import for_cross_validation
from fairjudge.pipeline.serialize.unlabelled import store_unlabelled
from fairjudge.report.column_warnings import about_copies, column_warning
from fairjudge.swaps.groups import of_another_group, stand_ins_of
from fairjudge.table.repeats import copies_in_table
from fairjudge.table.row_texts import Columns, feature_columns, row_texts
from fairjudge.tasks.job import Job

_VERSION = 1


def store_texts(job: Job, rows: TableRef) -> Data:
    """`text` goes into prompts. `description` is embedded, and is the same under any template.

    For test rows, `flipped` is the text with another group's values in the protected columns.
    """
    settings, workspace = job.settings, job.workspace
    note, shown = workspace.read_note(rows, RowsNote), row_format(job, rows)
    layout = shown.wording or settings.template
    table = TableRef.of("texts", _VERSION, rows, shown.columns, shown.names, layout)
    data = Data(rows, table, copies=copies_in_table(job.workspace, job.settings, rows))
    if job.is_cross_validated:
        data = for_cross_validation(job.workspace, data)
    if unlabelled := store_unlabelled(job.workspace, job.settings, data, shown):
        # Rows without a label cannot show that they repeat as much as the labelled ones do.
        copies = data.copies * workspace.read_note(unlabelled, UnlabelledNote).copies
        data = replace(data, unlabelled=unlabelled, unlabelled_copies=copies)
    if workspace.has_with_note(table):
        return data

    stored = workspace.read(rows)
    columns = feature_columns(stored, note.columns)
    frame = pl.DataFrame(stored.select(["row_id", "split", "group", "label"]))
    stand_ins = stand_ins_of(frame["group"], {name: columns[name] for name in note.protected})
    flipped = row_texts(columns | of_another_group(frame, stand_ins), shown)
    frame = frame.with_columns(
        text=row_texts(columns, shown),
        description=row_texts(columns, shown.spelled_out()),
        flipped=pl.when(pl.col("split") == "test").then(flipped),
    )
    warnings = list(note.warnings)
    if note.is_own_table:
        warnings += _doubts(frame, {name: columns[name] for name in shown.columns})
    workspace.write_note(table, TextsNote(warnings=warnings, stand_ins=stand_ins))
    workspace.write(table, frame.select("row_id", "text", "description", "flipped").to_arrow())
    return data


def row_format(job: Job, rows: TableRef) -> RowFormat:
    """The columns that the model is shown, and the template without any chat frame."""
    note = job.workspace.read_note(rows, RowsNote)
    return worded(
        job.settings, note, shown_columns(job.workspace, job.settings, rows), job.own_prompt
    )


def template_for(job: Job, rows: TableRef) -> Template:
    """With `--chat` on a local model, inside that model's frame."""
    settings, template = job.settings, row_format(job, rows).template
    if not settings.uses_chat or settings.base_url:
        return template
    frame = job.model.frame
    is_in_reply = settings.template == "pattern" and frame.turn and not settings.prompt
    return replace(template, frame=frame.in_reply() if is_in_reply else frame)


def input_warnings(job: Job, data: Data) -> list[str]:
    """About the rows, and about the user's prompt."""
    workspace = job.workspace
    warnings = list(workspace.read_note(data.texts, TextsNote).warnings)
    if data.unlabelled:
        warnings += workspace.read_note(data.unlabelled, UnlabelledNote).warnings
    if (copies := max(data.copies, data.unlabelled_copies)) > 1:
        warnings.insert(0, about_copies(copies))
    if job.settings.prompt and job.own_prompt:
        warnings += prompt_warnings(job.settings.prompt, job.own_prompt)
    return warnings


def _doubts(frame: pl.DataFrame, shown: Columns) -> list[str]:
    """Warnings of columns that should not be shown, and of test rows that training rows repeat."""
    is_train = frame["split"] == "train"
    train, test = frame.filter(is_train), frame.filter(split="test")
    found = [
        column_warning(name, values.filter(is_train).to_list(), train["label"].to_numpy())
        for name, values in shown.items()
    ]
    if repeats := len(test.join(train, on="text", how="semi")):
        found.append(
            f"{repeats:,} of the {len(test):,} test rows are duplicates of a training row, as "
            "the model sees them. If they are the same cases, remove the repeats, or the test flatters."
        )
    return [warning for warning in found if warning]
