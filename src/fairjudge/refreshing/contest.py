"""After a refresh's run: judge the challenger and the champion by one rule, on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.registry import Version, classifier_of
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import PLACE
from fairjudge.documents import Record
from fairjudge.fitting.job import Job
from fairjudge.fitting.rivals import ask_saved
from fairjudge.methods import has_limit, limits_to_check
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.confirming import available_rows
from fairjudge.model.file import SavedClassifier
from fairjudge.model.problem import Setup
from fairjudge.report.limits import with_reason
from fairjudge.table.matching import matched, with_their_copies
from fairjudge.table.personal import with_masks
from fairjudge.table.storing import rows_of_run, table_of_run
from fairjudge.table.table import CONFIRM, NO_GROUP, TEST, TRAIN, Table
from fairjudge.verdicts.gate import expected_cost
from fairjudge.verdicts.held_out import answers_table, as_answers, confirm_limits, paired
from fairjudge.verdicts.limits import measure


@dataclass(frozen=True)
class Contest:
    """The figures of both sides."""

    challenger: Record
    champion: Record | None = None
    changed: int = 0
    """How many rows they answer differently."""
    is_within_noise: bool = False
    """Whether the difference between their balanced accuracies is."""


def contest_between(
    job: Job, table: Table, setup: Setup, challenger: Version, champion: Version | None
) -> Contest:
    """Judge each under its own model and threshold, on all current rows that chose neither."""
    versions = [challenger, champion] if champion else [challenger]
    classifiers = [classifier_of(job.workspace, version) for version in versions]
    pasts = [_past_of(job.workspace, table, version) for version in versions]
    labelled = _labelled_places(job, table, setup, pasts)
    unlabelled = _unlabelled_places(job.workspace, table, setup, challenger, classifiers)
    ungrouped = _ungrouped_places(job.workspace, table, challenger)
    places = np.concatenate([labelled, unlabelled, ungrouped])

    sides = []
    for version, classifier, past in zip(versions, classifiers, pasts, strict=True):
        predictions = np.full(len(places), -1)
        if setup.is_cross_validated:  # It has learned from these rows, so its run's answers stand.
            predictions[: len(labelled)] = past["answer"].fill_null(-1).gather(labelled)
        if len(new := np.flatnonzero(predictions < 0)):
            title = f"Scoring version {version.version}"
            answers = ask_saved(job, classifier, table.at(places[new]).values(), title)
            predictions[new] = answers.predictions
        sides.append(answers_table(table, str(version.version), places, predictions, None))
    figures = [_figures(job, table, setup, answers) for answers in sides]
    if not champion:
        return Contest(figures[0])
    changed = int((sides[0]["prediction"] != sides[1]["prediction"]).sum())
    gains = paired(
        table, sides[0][: len(labelled)], sides[1][: len(labelled)], ["balanced_accuracy"]
    )
    is_within_noise = any(low <= 0 <= high for _, low, high in gains.values())
    return Contest(figures[0], figures[1], changed, is_within_noise)


def _figures(job: Job, table: Table, setup: Setup, answers: pl.DataFrame) -> Record:
    given = as_answers(table, answers)
    if not has_limit(setup.settings):
        return {**measure(given.counts(), setup.gap), "rows": len(answers)}
    limits = limits_to_check(setup)
    has_given_split = job.settings.split_column is not None
    confirmation = confirm_limits(table, answers, limits, has_given_split=has_given_split)
    figures: Record = {**with_reason(confirmation)}
    if miss_cost := setup.settings.miss_cost:
        figures["expected_cost"] = expected_cost(given.labelled.counts(), miss_cost)
    return figures


def _past_of(workspace: Workspace, table: Table, version: Version) -> pl.DataFrame:
    """Say of each labelled row whether it `has_taught` the version, and its `answer` in that run.

    If the workspace has lost the run's tables, that `is_known` of no row, and any may have taught it.
    """
    rows = table.labelled.rows.select("row_id")
    earlier = rows_of_run(workspace, version.run_id)
    predictions = table_of_run(workspace, version.run_id, "predictions")
    if earlier is None or predictions is None:
        return rows.with_columns(has_taught=True, is_known=False, answer=pl.lit(None, pl.Int64))
    held_out = table_of_run(workspace, version.run_id, "held_out")
    confirming = [] if held_out is None else held_out["row_id"].drop_nulls().to_list()
    earlier = with_masks(earlier, table.facts.protected)
    pairs = matched(table.labelled, earlier, [*table.facts.shown, *table.facts.protected])
    rows = rows.join(pairs, on="row_id", how="left", maintain_order="left")
    answers = predictions.select(old_id="row_id", answer="prediction")
    rows = rows.join(answers, on="old_id", how="left", maintain_order="left")
    is_training = pl.col("split").eq_missing(TRAIN)
    has_taught = rows.select(is_training & ~pl.col("old_id").is_in(confirming)).to_series()
    return rows.with_columns(
        has_taught=with_their_copies(table.labelled, has_taught), is_known=True
    )


def _labelled_places(job: Job, table: Table, setup: Setup, pasts: list[pl.DataFrame]) -> Ints:
    """Take those that taught neither side, or that the side answered while they were held out."""
    is_spoilt = [past["has_taught"] & past["is_known"] for past in pasts]
    if setup.is_cross_validated:
        unanswered = is_spoilt[-1] & pasts[-1]["answer"].is_null()
        return np.flatnonzero(pasts[0]["answer"].is_not_null() & ~unanswered)
    roles = table.labelled.rows["role"]
    has_taught = np.any([past["has_taught"] for past in pasts], axis=0)
    validation = setup.validation.marks[PLACE][: available_rows(setup, job.method).validation]
    held_out = np.concatenate([np.flatnonzero(roles == TEST), validation])
    unseen = np.flatnonzero((roles == TRAIN).to_numpy() & ~has_taught)
    return np.concatenate([held_out[~np.any(is_spoilt, axis=0)[held_out]], unseen])


def _ungrouped_places(workspace: Workspace, table: Table, challenger: Version) -> Ints:
    """Take those rows of no known group that the challenger's run answered."""
    held_out = table_of_run(workspace, challenger.run_id, "held_out")
    count = 0 if held_out is None else len(held_out.filter(role=NO_GROUP))
    return np.flatnonzero(table.rows["role"] == NO_GROUP)[:count]


def _unlabelled_places(
    workspace: Workspace,
    table: Table,
    setup: Setup,
    challenger: Version,
    classifiers: Sequence[SavedClassifier],
) -> Ints:
    """Take as many as confirmed the challenger, or as the dearer of the two can afford."""
    held_out = table_of_run(workspace, challenger.run_id, "held_out")
    lacking = set(classifiers[-1].needed_columns) - set(table.facts.unlabelled_columns)
    if not setup.unlabelled or held_out is None or lacking:
        return np.zeros(0, np.int64)
    count = len(held_out.filter(role=CONFIRM))
    if setup.is_cross_validated:
        count = min(count, *(budget_of(setup).confirming(c.head) or count for c in classifiers))
    return setup.unlabelled.marks[PLACE][:count]
