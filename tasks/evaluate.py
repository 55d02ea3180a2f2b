"""Stage 7: predict the test split with each method's prompt, and measure the result."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.store.workspace import TableRef
from fairjudge.core.cost import Cost
from fairjudge.methods.problem import Predictions
from fairjudge.pipeline.answer_columns import answer_columns
from fairjudge.pipeline.held_out import answer_held_out_rows
from fairjudge.pipeline.job import Job
from fairjudge.pipeline.problem import setup_for
from fairjudge.pipeline.records import Data, Measured, MetricsNote, SearchTables, SelectionNote
from fairjudge.pipeline.selection import seated_rows
from fairjudge.pipeline.splits import Split, load_split
from fairjudge.report.documents import Record
from fairjudge.report.evaluation import Evaluation, evaluate_answers
from fairjudge.report.verdict import cautions
from fairjudge.tasks.stage import stage

_VERSION = 1

_METRIC_COLUMNS = pa.schema(
    [(name, pa.string()) for name in ("method", "metric")]
    + [(name, pa.float64()) for name in ("value", "low", "high")]
)


@stage
def evaluate(
    job: Job, data: Data, demonstrations: dict[str, TableRef], search: SearchTables | None
) -> Measured:
    """`demonstrations` has a table for each method, the chosen one first."""
    settings, workspace, model = job.settings, job.workspace, job.model
    chosen = [(name, table.key) for name, table in demonstrations.items()]
    extras = settings.model_dump(include={"flip_rows", "fairness", "max_gap", "confidence", "tune"})
    if job.has_limit:
        extras |= settings.model_dump(include={"min_ratio", "answer_rate"})
        extras["unlabelled"] = data.unlabelled and data.unlabelled.key
    if data.copies > 1:
        extras["copies"] = data.copies
    table = TableRef.of("metrics", _VERSION, model.key, _model_settings(job), chosen, extras)
    if workspace.has_with_note(table, "predictions", "comparisons"):
        return Measured(table, Cost())

    setup, test = setup_for(job, data), load_split(workspace, data, "test")
    selections = {
        name: workspace.read_note(one, SelectionNote).selection
        for name, one in demonstrations.items()
    }
    jury, candidates = seated_rows(workspace, setup, search if job.method.uses_jury else None)
    setup = replace(setup, juror_count=len(jury), candidate_count=len(candidates))
    answered = answer_held_out_rows(
        job, data, setup, test, selections, np.union1d(jury, candidates)
    )
    commonest = np.full_like(test.labels, np.bincount(setup.train.labels).argmax())
    outputs = answered.test | {"majority": (commonest, np.eye(setup.shape[1])[commonest])}
    evaluations = {
        name: evaluate_answers(
            predictions,
            probabilities if _has_probabilities(job, name) else None,
            labels=test.labels,
            groups=test.groups,
            group_names=test.group_names,
            label_count=setup.shape[1],
        )
        for name, (predictions, probabilities) in outputs.items()
    }
    note = MetricsNote(
        methods=evaluations,
        confirmation=answered.confirmation,
        flips=answered.flips,
        model=model.description,
        model_settings=_model_settings(job),
        warnings=[*cautions(settings.method, evaluations), *answered.warnings, *model.warnings],
    )
    as_shown = replace(test, texts=selections[settings.method].texts(setup, test))
    _write_predictions(job, table, as_shown, answered.test)
    workspace.write_note(table, note)
    workspace.write(table, _metrics_table(evaluations))
    return Measured(table, answered.cost)


def _model_settings(job: Job) -> Record:
    """Settings that name this very model again, even after its hub name has moved on."""
    pinned = job.settings.model_dump(
        include={"model", "revision", "dtype", "chat", "base_url", "server"}
    )
    if isinstance(model := job.model, LocalModel):
        pinned |= {"revision": model.checkpoint.revision, "dtype": model.dtype}
    if isinstance(model, ServerModel):
        pinned["route"] = model.route
    if job.settings.system:
        pinned["system"] = job.settings.system
    if job.settings.scoring == "text":
        pinned["scoring"] = "text"
    return pinned


def _has_probabilities(job: Job, method: str) -> bool:
    uses_model = method in job.methods and job.methods[method].uses_model
    return job.settings.scoring != "text" or not uses_model


def _write_predictions(
    job: Job, table: TableRef, test: Split, outputs: dict[str, Predictions]
) -> None:
    workspace, rows = job.workspace, test.table(np.arange(len(test.texts)))
    parts = {}
    for name, answers in outputs.items():
        columns = answer_columns(answers, has_probabilities=_has_probabilities(job, name))
        parts[name] = pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)
    workspace.write(table.sibling("predictions"), next(iter(parts.values())))
    named = [
        part.drop_columns("text").add_column(0, "method", pa.array([name] * len(part)))
        for name, part in parts.items()
    ]
    workspace.write(table.sibling("comparisons"), pa.concat_tables(named))


def _metrics_table(evaluations: dict[str, Evaluation]) -> pa.Table:
    rows = []
    for method, evaluation in evaluations.items():
        for metric, value in evaluation.metrics.items():
            low, high = evaluation.intervals.get(metric) or (None, None)
            rows.append(
                {"method": method, "metric": metric, "value": value, "low": low, "high": high}
            )
    return pa.Table.from_pylist(rows, _METRIC_COLUMNS)
