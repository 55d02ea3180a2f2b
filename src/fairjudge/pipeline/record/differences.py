"""How the chosen method differs from each that it is compared with, row by row."""

import numpy as np
import polars as pl

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Floats
from fairjudge.core.rows import PERSON
from fairjudge.documents import Difference
from fairjudge.pipeline.records import Data
from fairjudge.table.row_texts import marks_of
from fairjudge.verdicts.answers import weights_of
from fairjudge.verdicts.paired import PAIRED_METRICS, RunAnswers, paired_differences


def differences_in(
    workspace: Workspace, data: Data, comparisons: TableRef, method: str, label_count: int
) -> dict[str, Difference]:
    answers = pl.DataFrame(workspace.read(comparisons))
    answers = answers.with_columns(pl.col("prediction").fill_null(label_count))  # No label.
    found: dict[str, Difference] = {}
    for (name,), theirs in answers.group_by("method", maintain_order=True):
        if name == method:
            continue
        own = answers.filter(method=method).join(theirs, "row_id", "semi", maintain_order="left")
        people = marks_of(workspace, data.rows, own["row_id"].to_numpy()).get(PERSON)
        weights = np.full(len(own), 1 / data.copies) if people is None else weights_of(people)
        pair = _run_answers(own, weights), _run_answers(theirs, weights)
        paired = paired_differences([pair], [*PAIRED_METRICS, "opportunity_gap"])
        changed = int((own["prediction"] != theirs["prediction"]).sum())
        found[name] = {
            "rows": len(own),
            "changed": changed,
            "changed_share": changed / len(own),
            "metrics": {metric: value for metric, (value, _, _) in paired.items()},
            "intervals": {metric: [low, high] for metric, (_, low, high) in paired.items()},
        }
    return found


def _run_answers(rows: pl.DataFrame, weights: Floats) -> RunAnswers:
    row_ids, groups, labels, answers = (
        rows[name].to_numpy() for name in ("row_id", "group", "label", "prediction")
    )
    return RunAnswers(row_ids, groups, labels, answers, weights)
