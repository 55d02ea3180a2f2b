"""Stage 7: predict the test split with each method's prompt, and measure the result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.cost import Cost
from fairjudge.pipeline.answer_columns import answer_columns
from fairjudge.pipeline.held_out import answer_held_out_rows
from fairjudge.pipeline.job import Job
from fairjudge.pipeline.outside_rivals import outside_rivals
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


class _Output(NamedTuple):
    """One method's answers to the test rows at `positions`."""

    positions: Ints
    predictions: Ints
    probabilities: Floats | None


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
    test = load_split(workspace, data, "test")
    if rivals := outside_rivals(job, data, test):
        extras["rivals"] = {title: rival.key for title, rival in rivals.items()}
    if data.copies > 1:
        extras["copies"] = data.copies
    model_settings = _model_settings(job)
    table = TableRef.of("metrics", _VERSION, model.key, model_settings, chosen, extras)
    if workspace.has_with_note(table, "predictions", "comparisons"):
        return Measured(table, Cost())

    setup = setup_for(job, data)
    selections = {
        name: workspace.read_note(one, SelectionNote).selection
        for name, one in demonstrations.items()
    }
    jury, candidates = seated_rows(workspace, setup, search if job.method.uses_jury else None)
    setup = replace(setup, juror_count=len(jury), candidate_count=len(candidates))
    answered = answer_held_out_rows(
        job, data, setup, test, selections, np.union1d(jury, candidates)
    )
    own, label_count, cost = selections[settings.method], setup.shape[1], answered.cost
    every, outputs = np.arange(len(test)), {}
    for name, (predictions, probabilities) in answered.test.items():
        is_text = settings.scoring == "text" and job.methods[name].uses_model
        outputs[name] = _Output(every, predictions, None if is_text else probabilities)
    for title, rival in rivals.items():
        theirs = rival.answers(setup.train.at(np.array(own.rows, np.int64)))
        outputs[title] = _Output(rival.positions, theirs.predictions, theirs.probabilities)
        cost += theirs.cost
    commonest = np.full_like(test.labels, np.bincount(setup.train.labels).argmax())
    majority = _Output(every, commonest, np.eye(label_count)[commonest])
    evaluations = {
        name: evaluate_answers(
            output.predictions,
            output.probabilities,
            labels=test.labels[output.positions],
            groups=test.groups[output.positions],
            group_names=test.group_names,
            label_count=label_count,
        )
        for name, output in (outputs | {"majority": majority}).items()
    }
    note = MetricsNote(
        methods=evaluations,
        confirmation=answered.confirmation,
        flips=answered.flips,
        model=model.description,
        model_settings=model_settings,
        warnings=[*cautions(settings.method, evaluations), *answered.warnings, *model.warnings],
    )
    as_shown = replace(test, texts=own.texts(setup, test))
    _write_predictions(workspace, table, as_shown, outputs, label_count)
    workspace.write_note(table, note)
    workspace.write(table, _metrics_table(evaluations))
    return Measured(table, cost)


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


def _write_predictions(
    workspace: Workspace, table: TableRef, test: Split, outputs: dict[str, _Output], labels: int
) -> None:
    parts = {}
    for name, (positions, predictions, probabilities) in outputs.items():
        parts[name] = test.table(positions)
        for column, cells in answer_columns(predictions, probabilities, labels).items():
            parts[name] = parts[name].append_column(column, cells)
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
