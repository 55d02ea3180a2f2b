"""Stage 7: predict the test split with each method's prompt, and measure the result."""

from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from fairjudge._progress import progress
from fairjudge.connectors._models import open_model
from fairjudge.connectors._scores import stored_scorer
from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.core import _evaluation
from fairjudge.core._arrays import Floats, Ints
from fairjudge.core._cost import Cost
from fairjudge.core._metrics import softmax
from fairjudge.core._objective import vote
from fairjudge.settings import Settings
from fairjudge.tasks._select import prompt_of
from fairjudge.tasks._serialize import template_for
from fairjudge.tasks._stage import Data, Split, load_split, stage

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
    template = template_for(settings, data)
    prompts = {name: prompt_of(workspace, template, ref) for name, ref in demonstrations.items()}
    wording = [(name, asdict(prompt)) for name, prompt in prompts.items()]
    table = TableRef.of("metrics", _VERSION, data.texts, model.key, wording, template.labels)
    if workspace.has(table):
        return Measured(table, Cost())

    test = load_split(workspace, data, "test")
    outputs: dict[str, tuple[Ints, Floats]] = {}
    with (
        stored_scorer(workspace, model, template.labels) as score,
        progress("Evaluating", len(prompts) * len(test.texts)) as bar,
    ):
        for name, prompt in prompts.items():
            # In sorted order, rows that begin alike are scored together and share those tokens.
            texts = sorted(set(test.texts))
            scored: dict[str, Floats] = {}
            for start in range(0, len(texts), score.batch_size):
                batch = texts[start : start + score.batch_size]
                scored |= dict(zip(batch, score([prompt.fill(t) for t in batch]), strict=True))
                bar.advance(len(batch) * len(test.texts) / len(texts))
            log_probs = np.array([scored[text] for text in test.texts])
            outputs[name] = vote(log_probs), softmax(log_probs)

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
        "warnings": _evaluation.cautions(settings.method, evaluations),
    }
    workspace.write_note(table, note)
    workspace.write(table, _metrics_table(evaluations))
    return Measured(table, score.cost)


def _write_predictions(
    workspace: Workspace, table: TableRef, test: Split, outputs: dict[str, tuple[Ints, Floats]]
) -> None:
    rows = test.table(np.arange(len(test.texts)))
    parts = {
        name: rows.append_column("prediction", pa.array(predictions)).append_column(
            "probability", pa.array(probabilities[:, 1])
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
            low, high = evaluation.intervals[metric] or (None, None)
            rows.append(
                dict(zip(_METRIC_COLUMNS.names, (method, metric, value, low, high), strict=True))
            )
    return pa.Table.from_pylist(rows, _METRIC_COLUMNS)
