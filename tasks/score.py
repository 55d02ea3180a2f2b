"""The stage of a task's scheduled scoring."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from fairjudge.connectors.config.task_file import read_scoring
from fairjudge.connectors.orchestration.artifacts import show_image, show_table
from fairjudge.connectors.orchestration.faults import withholding_refusals
from fairjudge.connectors.outputs.output import Output
from fairjudge.connectors.tables.grid import NoRowsError
from fairjudge.documents import Record
from fairjudge.predicting import answering
from fairjudge.refreshing.watching import BrokenFeedError, watching
from fairjudge.tasks.champion import open_champion, prediction_by
from fairjudge.tasks.stage import stage


@stage
def score(task_file: Path, overrides: dict[str, Any], pooled: bool) -> Record:
    """Return the batch's entry in the task's history. With `pooled`, the GPU pool runs any model."""
    scoring = read_scoring(task_file)
    with open_champion(task_file, scoring.reading | overrides) as champion:
        output = Output.at(scoring.out)
        deployed = pooled and bool(champion.classifier.saved.roles)
        prediction = prediction_by(champion, scoring.rows, output, scoring.reasons, deployed)
        with (
            answering(prediction) as batches,
            withholding_refusals(),
            suppress(BrokenFeedError, NoRowsError),
            watching(champion) as watch,
        ):
            output.write(batches, watch.check)
    if not watch.batch:
        return watch.entry("nothing new", "There is no row that lacks an answer.", rows=0)
    show_table("batch", [watch.batch], ("outcome", "version", "rows", "gap", "low", "high"))
    show_table("drift", [{"column": name, "drift": d} for name, d in watch.batch["drift"].items()])
    show_image("batches", watch.state.plot_file.read_bytes())
    return watch.batch
