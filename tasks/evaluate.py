"""Stage 7: predict the test split with each method's prompt, and measure the result."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairjudge.connectors.models.language_models import LocalModel, open_model
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.cost import Cost
from fairjudge.core.fairness.bounds import wilson_interval
from fairjudge.core.fairness.evaluation import Evaluation, evaluate_answers
from fairjudge.core.fairness.metrics import tally
from fairjudge.core.scoring import reported_probability
from fairjudge.methods.problem import Problem, Selection
from fairjudge.methods.registry import METHODS
from fairjudge.pipeline.problem import problem_for, setup_for
from fairjudge.report.confirmation import confirm
from fairjudge.report.verdict import cautions, verdict
from fairjudge.settings import Settings
from fairjudge.tasks.select import selection_in
from fairjudge.tasks.stage import Data, Split, load_split, stage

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
    chosen = [(name, table.key) for name, table in demonstrations.items()]
    extras = settings.model_dump(include={"flip_rows", "fairness", "max_gap", "confidence", "tune"})
    table = TableRef.of("metrics", _VERSION, model.key, _model_settings(settings), chosen, extras)
    if workspace.has(table):
        return Measured(table, Cost())

    setup, test = setup_for(settings, data), load_split(workspace, data, "test")
    selections = {name: selection_in(workspace, table) for name, table in demonstrations.items()}
    flip_rows, flipped = rows_to_flip(settings, workspace, data)
    prompts = (
        len(test) * len(chosen) + len(flipped) + len(setup.validation) * is_confirmed(settings)
    )
    own, flips, confirmation = selections[settings.method], None, None
    with problem_for(setup, data, "Evaluating", prompts) as (problem, score):
        if is_confirmed(settings):
            counts = validation_counts(problem, own)
            confirmation = confirm(counts, setup.gap, setup.limit, settings.confidence)
        outputs = {name: METHODS[name].answers(problem, s, test) for name, s in selections.items()}
        if flipped:
            answers, _ = problem.classify(own.prompt(problem), flipped, own.offsets)
            flips = _flip_summary(answers != outputs[settings.method][0][flip_rows])

    _write_predictions(workspace, table, test, outputs)
    commonest = np.bincount(setup.train.labels).argmax()
    constant = np.full_like(test.labels, commonest)
    outputs["majority"] = constant, np.eye(setup.shape[1])[constant]
    evaluations = {
        name: evaluate_answers(
            *output, labels=test.labels, groups=test.groups, group_names=test.group_names
        )
        for name, output in outputs.items()
    }
    note = {
        "methods": {name: asdict(evaluation) for name, evaluation in evaluations.items()},
        "verdict": verdict(settings.method, evaluations, settings.fairness, confirmation),
        "confirmation": confirmation,
        "flips": flips,
        "model": model.description,
        "model_settings": _model_settings(settings),
        "warnings": [
            *cautions(settings.method, evaluations),
            *_reuse_of_validation(settings),
            *score.warnings("evaluation"),
            *model.warnings,
        ],
    }
    workspace.write_note(table, note)
    workspace.write(table, _metrics_table(evaluations))
    return Measured(table, score.cost)


def is_confirmed(settings: Settings) -> bool:
    """Whether the run has a limit on its gap to check."""
    return settings.max_gap is not None or settings.method == "judge-plus"


def validation_counts(problem: Problem, selection: Selection) -> Ints:
    """The chosen method's answers on the validation rows, as (groups, labels, predictions)."""
    rows, method = problem.validation, METHODS[problem.settings.method]
    answers = method.answers(problem, selection, rows)[0] if len(rows) else rows.labels
    return tally(rows.groups, rows.labels, answers, problem.shape)


def _reuse_of_validation(settings: Settings) -> list[str]:
    text = (
        "The validation rows helped to choose this prompt, so the verdict on its gap flatters it."
    )
    return [text] * (is_confirmed(settings) and (settings.tune or settings.method == "fcg"))


def _model_settings(settings: Settings) -> dict[str, Any]:
    """Settings that name this very model again, even after its hub name has moved on."""
    pinned = settings.model_dump(
        include={"model", "revision", "dtype", "chat", "base_url", "server"}
    )
    if isinstance(model := open_model(settings), LocalModel):
        pinned |= {"revision": model.checkpoint.revision, "dtype": model.dtype}
    return pinned


def rows_to_flip(settings: Settings, workspace: Workspace, data: Data) -> tuple[Ints, list[str]]:
    """A fixed random sample of test rows, and their flipped texts. None, if flipping shows nothing."""
    texts, flipped = (
        load_split(workspace, data, "test", text).texts for text in ("text", "flipped")
    )
    wanted = texts != flipped and METHODS[settings.method].has_prompt(settings)
    rows = np.random.default_rng(0).permutation(len(texts))[: settings.flip_rows * wanted]
    return rows, [flipped[row] for row in rows]


def _flip_summary(changed: Bools) -> dict[str, Any]:
    count, rows = int(changed.sum()), len(changed)
    interval = [float(end) for end in wilson_interval(count, rows, 1.959964)]
    return {"rows": rows, "changed": count, "rate": count / rows, "interval": interval}


def _write_predictions(
    workspace: Workspace, table: TableRef, test: Split, outputs: dict[str, tuple[Ints, Floats]]
) -> None:
    rows = test.table(np.arange(len(test.texts)))
    parts = {
        name: rows.append_column("prediction", pa.array(predictions)).append_column(
            "probability", pa.array(reported_probability(predictions, probabilities))
        )
        for name, (predictions, probabilities) in outputs.items()
    }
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
