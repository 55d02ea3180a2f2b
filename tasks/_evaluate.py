"""Stage 7: predict the test split with each method's prompt, and measure the result."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairjudge._progress import progress
from fairjudge.connectors._models import open_model
from fairjudge.connectors._scores import stored_scorer
from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.core import _evaluation, _verdict
from fairjudge.core._arrays import Bools, Floats, Ints
from fairjudge.core._cost import Cost
from fairjudge.core._scoring import classify, reported_probability
from fairjudge.settings import Settings
from fairjudge.tasks._select import prompt_of
from fairjudge.tasks._stage import Data, Split, load_split, stage
from fairjudge.tasks._wording import template_for

_VERSION = 1

_METRIC_COLUMNS = pa.schema(
    [(name, pa.string()) for name in ("method", "metric")]
    + [(name, pa.float64()) for name in ("value", "low", "high")]
)


@dataclass(frozen=True)
class Measured:
    metrics: TableRef
    """Its siblings are `predictions` and `comparisons`; its note has each method's evaluation."""
    cost: Cost


@stage
def evaluate(settings: Settings, data: Data, demonstrations: dict[str, TableRef]) -> Measured:
    """`demonstrations` has a table for each method, the chosen one first."""
    workspace, model = Workspace(settings.workspace), open_model(settings)
    template = template_for(settings, data.rows)
    prompts = {name: prompt_of(workspace, template, ref) for name, ref in demonstrations.items()}
    inputs = [(name, asdict(prompt)) for name, prompt in prompts.items()], template.labels
    extras = settings.flip_rows, settings.fairness
    table = TableRef.of("metrics", _VERSION, data.texts, model.key, inputs, extras)
    if workspace.has(table):
        return Measured(table, Cost())

    test = load_split(workspace, data, "test")
    flip_rows, flipped = rows_to_flip(settings, workspace, data)
    with (
        stored_scorer(workspace, model, template.labels) as score,
        progress("Evaluating", len(prompts) * len(test.texts) + len(flipped)) as bar,
    ):
        outputs = {name: classify(score, p, test.texts, bar.advance) for name, p in prompts.items()}
        flips = None
        if flipped:
            answers, _ = classify(score, prompts[settings.method], flipped, bar.advance)
            flips = _flip_summary(answers != outputs[settings.method][0][flip_rows])

    _write_predictions(workspace, table, test, outputs)
    commonest = np.bincount(load_split(workspace, data, "train").labels).argmax()
    constant = np.full_like(test.labels, commonest)
    outputs["majority"] = constant, np.eye(len(template.labels))[constant]
    evaluations = {
        name: _evaluation.evaluate(
            *output, labels=test.labels, groups=test.groups, group_names=test.group_names
        )
        for name, output in outputs.items()
    }
    note = {
        "methods": {name: asdict(evaluation) for name, evaluation in evaluations.items()},
        "verdict": _verdict.verdict(settings.method, evaluations, settings.fairness),
        "flips": flips,
        "warnings": _verdict.cautions(settings.method, evaluations) + score.warnings("evaluation"),
    }
    workspace.write_note(table, note)
    workspace.write(table, _metrics_table(evaluations))
    return Measured(table, score.cost)


def rows_to_flip(settings: Settings, workspace: Workspace, data: Data) -> tuple[Ints, list[str]]:
    """A fixed random sample of test rows, and their flipped texts. None, if flipping shows nothing."""
    texts, flipped = (
        load_split(workspace, data, "test", text).texts for text in ("text", "flipped")
    )
    rows = np.random.default_rng(0).permutation(len(texts))[
        : settings.flip_rows * (texts != flipped)
    ]
    return rows, [flipped[row] for row in rows]


def _flip_summary(changed: Bools) -> dict[str, Any]:
    count, rows = int(changed.sum()), len(changed)
    interval = _evaluation.wilson_interval(count, rows)
    return {"rows": rows, "changed": count, "rate": count / rows, "interval": interval}


def _write_predictions(
    workspace: Workspace, table: TableRef, test: Split, outputs: dict[str, tuple[Ints, Floats]]
) -> None:
    rows = test.table(np.arange(len(test.texts)))
    parts = {
        name: rows.append_column("prediction", pa.array(predictions)).append_column(
            "probability", pa.array(reported_probability(probabilities))
        )
        for name, (predictions, probabilities) in outputs.items()
    }
    workspace.write(table.sibling("predictions"), next(iter(parts.values())))
    named = [
        part.drop_columns("text").add_column(0, "method", pa.array([name] * len(part)))
        for name, part in parts.items()
    ]
    workspace.write(table.sibling("comparisons"), pa.concat_tables(named))


def _metrics_table(evaluations: dict[str, _evaluation.Evaluation]) -> pa.Table:
    rows = []
    for method, evaluation in evaluations.items():
        for metric, value in evaluation.metrics.items():
            low, high = evaluation.intervals.get(metric) or (None, None)
            rows.append(
                {"method": method, "metric": metric, "value": value, "low": low, "high": high}
            )
    return pa.Table.from_pylist(rows, _METRIC_COLUMNS)
