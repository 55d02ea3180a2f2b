"""The content of `classifier.json`."""

from dataclasses import replace
from typing import Any

from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.prompts import Prompt, RowFormat
from fairjudge.documents import Result
from fairjudge.model.file import (
    HEAD_FORMAT,
    PROMPT_FORMAT,
    Reading,
    SavedClassifier,
    SavedRow,
    copied_from,
)
from fairjudge.pipeline.predict.column_facts import facts_of
from fairjudge.pipeline.record.result import Outcome
from fairjudge.pipeline.records import MetricsNote, RowsNote, SelectionNote
from fairjudge.pipeline.serialize.columns import column_named
from fairjudge.settings import Settings
from fairjudge.table.new_rows import NewRows
from fairjudge.table.row_texts import Columns, every_row, feature_columns


def classifier_from(
    workspace: Workspace, settings: Settings, outcome: Outcome, result: Result, usual: RowFormat
) -> SavedClassifier:
    """`usual` is how the job writes a row."""
    rows = workspace.read_note(outcome.data.rows, RowsNote)
    demonstrations = outcome.chosen[settings.method].demonstrations
    chosen = workspace.read_note(demonstrations, SelectionNote)
    shown = chosen.selection.row_format(usual)
    template, prompt, head = shown.template, chosen.prompt, chosen.selection.head
    model_settings = result["model_settings"]
    with_head: dict[str, Any] = {}
    if head:
        samples = workspace.read_note(outcome.measured.metrics, MetricsNote).samples
        with_head = {"head": head, "samples": samples}
        if not head.reads_margins:
            shown = replace(shown, wording=()).showing(head.columns)
            prompt, model_settings = Prompt("", ""), {"model": None}
        if head.embedded:
            model_settings = model_settings | {"embedder": settings.embedder}
    stored = feature_columns(every_row(workspace, outcome.data.rows, ["features"]), rows.columns)
    return SavedClassifier(
        format=HEAD_FORMAT if head else PROMPT_FORMAT,
        prompt=prompt,
        row=SavedRow.of(shown),
        labels=rows.labels,
        offsets=result["offsets"],
        label_words=template.labels,
        model_settings=model_settings,
        model_revision=result["model"]["revision"],
        **how_to_read(settings, rows, stored, result["shown_columns"]),
        **copied_from(result),
        **with_head,
    )


def how_to_read(
    settings: Settings, note: RowsNote, stored: Columns, shown: list[str]
) -> dict[str, Any]:
    """The fields of a classifier by which it spells new rows as the `stored` ones."""
    source = f"./{note.name}" if note.is_own_table else settings.source
    binned = {column_named(name, "--bins", note) for name in settings.bins}
    grouping = [name for name in note.protected if name not in binned]
    new_rows = NewRows(source, note.reading or Reading(), shown)
    typed = new_rows.with_types_of({name: stored[name] for name in shown if name not in grouping})
    return {
        "source": source,
        "reading": new_rows.reading,
        "columns": facts_of({name: stored[name] for name in (*shown, *note.protected)}, grouping),
        "types": typed.types,
    }
