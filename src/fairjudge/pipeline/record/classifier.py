"""The content of `classifier.json`."""

from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.prompts import RowFormat
from fairjudge.documents import Result
from fairjudge.model.file import Reading, SavedClassifier
from fairjudge.model.predictor import Predictor
from fairjudge.pipeline.record.result import Outcome
from fairjudge.pipeline.records import MetricsNote, RowsNote, SelectionNote
from fairjudge.pipeline.serialize.columns import columns_of
from fairjudge.settings import Settings


def classifier_from(
    workspace: Workspace, settings: Settings, outcome: Outcome, result: Result, usual: RowFormat
) -> SavedClassifier:
    """`usual` is how the job writes a row."""
    rows = workspace.read_note(outcome.data.rows, RowsNote)
    demonstrations = outcome.chosen[settings.method].demonstrations
    chosen = workspace.read_note(demonstrations, SelectionNote)
    shown = chosen.selection.row_format(usual)
    saved = SavedClassifier.of(
        Predictor(chosen.prompt, shown, result["offsets"], chosen.selection.head),
        labels=rows.labels,
        columns=columns_of(workspace, settings, outcome.data.rows),
        source=f"./{rows.name}" if rows.is_own_table else settings.source,
        reading=rows.reading or Reading(),
        model_settings=result["model_settings"],
        model_revision=result["model"]["revision"],
        embedder=settings.embedder,
        protected=rows.protected,
        samples=workspace.read_note(outcome.measured.metrics, MetricsNote).samples,
    )
    return saved.with_result(result)
