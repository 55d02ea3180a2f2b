"""Stage 7: answer the held-out rows with each classifier, and judge the answers."""

import polars as pl
import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.core.prompts import RowFormat
from fairjudge.fitting import evaluating
from fairjudge.fitting.job import Job
from fairjudge.model.answer_table import answer_columns
from fairjudge.swaps.pairs import FLIPPED_PAIRS
from fairjudge.table.row_texts import row_texts
from fairjudge.table.table import FROM_FILE, Table
from fairjudge.tasks.select import load_chosen
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage
from fairjudge.verdicts.held_out import IS_COMPARED, SOURCE_OF_ROLE, Judgement, weighted

SIBLINGS = ("predictions", "comparisons", "held_out", FLIPPED_PAIRS)
"""The tables that may lie beside the metrics. The first three show the held-out answers."""


@stage
def evaluate(job: Job, data: Data, demonstrations: dict[str, TableRef]) -> TableRef:
    """Returns the table of metrics, with all that was measured as its note."""
    workspace, (table, setup) = job.workspace, load(job, data)
    chosen = load_chosen(workspace, demonstrations)
    selections = {name: one.selection for name, one in chosen.items()}
    evaluated = evaluating.evaluate(job, table, setup, selections)

    method, judgement = job.settings.method, evaluated.measured.judgement
    own = evaluated.answers.filter(classifier=method)
    shown = selections[method].row_format(setup.row_format)
    siblings = {
        "predictions": _predictions(table, own.filter(IS_COMPARED), shown),
        "comparisons": _comparisons(table, evaluated.answers.filter(IS_COMPARED)),
        "held_out": _held_out(table, own) if judgement.confirmation else None,
        FLIPPED_PAIRS: evaluated.flipped_pairs,
    }
    metrics = TableRef.new("metrics")
    for name, content in siblings.items():
        if content is not None:
            workspace.write(metrics.sibling(name), content)
    workspace.write_note(metrics, evaluated.measured)
    workspace.write(metrics, _metrics(judgement))
    return metrics


def _reported(table: Table, answers: pl.DataFrame) -> pl.DataFrame:
    """One classifier's answers, with `prediction` and `probability` as `predict` gives them."""
    chances = None if answers["probabilities"].has_nulls() else answers["probabilities"].to_numpy()
    columns = answer_columns(answers["prediction"].to_numpy(), chances, len(table.facts.labels))
    reported = {name: pl.Series(cells) for name, cells in columns.items()}
    return answers.with_columns(pl.col("label").cast(pl.Int64), **reported)


def _predictions(table: Table, own: pl.DataFrame, shown: RowFormat) -> pa.Table:
    rows = _reported(table, own).with_columns(text=row_texts(table.at(own["place"]).cells, shown))
    return rows.select("row_id", "text", "group", "label", "prediction", "probability").to_arrow()


def _comparisons(table: Table, answers: pl.DataFrame) -> pa.Table:
    rows = pl.concat(_reported(table, own) for own in answers.partition_by("classifier"))
    named = rows.rename({"classifier": "method"})
    return named.select(
        "method", "row_id", "group", "label", "prediction", "probability"
    ).to_arrow()


def _held_out(table: Table, own: pl.DataFrame) -> pa.Table:
    """A row of `--unlabelled` has no `row_id`."""
    rows = _reported(table, weighted(table, own)).with_columns(
        pl.col("row_id").replace(FROM_FILE, None), source=pl.col("role").replace(SOURCE_OF_ROLE)
    )
    return rows.select(
        "source", "row_id", "role", "group", "label", "prediction", "weight"
    ).to_arrow()


def _metrics(judgement: Judgement) -> pa.Table:
    rows = [
        (method, metric, value, *(evaluation.intervals.get(metric) or (None, None)))
        for method, evaluation in judgement.compared.items()
        for metric, value in evaluation.metrics.items()
    ]
    schema = {"method": str, "metric": str, "value": float, "low": float, "high": float}
    return pl.DataFrame(rows, schema, orient="row").to_arrow()
