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
from fairjudge.verdicts.held_out import HAS_GROUP, IS_COMPARED, SOURCE_OF_ROLE, Judgement, weighted

SIBLINGS = ("predictions", "comparisons", "held_out", FLIPPED_PAIRS)
"""The tables that may lie beside the metrics. The first three show the held-out answers."""
_ANSWER = ("group", "label", "prediction")


@stage
def evaluate(job: Job, data: Data, demonstrations: dict[str, TableRef]) -> TableRef:
    """Return the table of metrics, with all that was measured as its note."""
    table, setup = load(job, data)
    chosen = load_chosen(job.workspace, demonstrations)
    selections = {name: choice.selection for name, choice in chosen.items()}
    evaluated = evaluating.evaluate(job, table, setup, selections)

    judgement = evaluated.measured.judgement
    answers = evaluated.answers.filter(classifier=job.settings.method)
    row_format = selections[job.settings.method].row_format(setup.row_format)
    is_listed = IS_COMPARED if setup.has_labels_to_judge else HAS_GROUP
    siblings = {
        "predictions": _predictions(table, answers.filter(is_listed), row_format),
        "comparisons": _comparisons(table, evaluated.answers.filter(is_listed)),
        "held_out": _held_out(table, answers) if judgement.confirmation else None,
        FLIPPED_PAIRS: evaluated.flipped_pairs,
    }
    metrics = TableRef.new("metrics")
    for name, content in siblings.items():
        if content is not None:
            job.workspace.write(metrics.sibling(name), content)
    job.workspace.write_note(metrics, evaluated.measured)
    job.workspace.write(metrics, _metrics(judgement))
    return metrics


def _reported(table: Table, answers: pl.DataFrame) -> pl.DataFrame:
    """One classifier's answers, with the columns that `predict` gives."""
    probabilities, scores = (
        None if column.has_nulls() else column.to_numpy()
        for column in answers.select("probabilities", "scores")
    )
    predictions = answers["prediction"].to_numpy()
    columns = answer_columns(table.facts.labels, predictions, probabilities, scores)
    reported = {name: pl.Series(cells) for name, cells in columns.items()}
    return answers.with_columns(pl.col("label").cast(pl.Int64), **reported)


def _predictions(table: Table, answers: pl.DataFrame, row_format: RowFormat) -> pa.Table:
    texts = row_texts(table.at(answers["place"]).cells, row_format)
    rows = _reported(table, answers).with_columns(text=texts)
    return rows.select("row_id", "text", *_ANSWER, "probability", "score").to_arrow()


def _comparisons(table: Table, answers: pl.DataFrame) -> pa.Table:
    rows = pl.concat(_reported(table, part) for part in answers.partition_by("classifier"))
    method = pl.col("classifier").alias("method")
    return rows.select(method, "row_id", *_ANSWER, "probability").to_arrow()


def _held_out(table: Table, answers: pl.DataFrame) -> pa.Table:
    source = pl.col("role").replace(SOURCE_OF_ROLE).alias("source")
    row_id = pl.col("row_id").replace(FROM_FILE, None)
    rows = _reported(table, weighted(table, answers))
    return rows.select(source, row_id, "role", *_ANSWER, "weight").to_arrow()


def _metrics(judgement: Judgement) -> pa.Table:
    """List the report's figures. Where they rest on more than the test rows, those get a prefix."""
    reported = judgement.compared | judgement.on_all_rows
    evaluations = [(method, "", evaluation) for method, evaluation in reported.items()]
    evaluations += [(name, "test/", judgement.compared[name]) for name in judgement.on_all_rows]
    rows = [
        (method, prefix + metric, value, *(evaluation.intervals.get(metric) or (None, None)))
        for method, prefix, evaluation in evaluations
        for metric, value in evaluation.metrics.items()
    ]
    schema = {"method": str, "metric": str, "value": float, "low": float, "high": float}
    return pl.DataFrame(rows, schema, orient="row").to_arrow()
