"""After a refresh: judge the challenger and the champion by one rule, on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.registry import Version, classifier_of
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import PLACE
from fairjudge.documents import Confirmation, Figures
from fairjudge.fitting.job import Job
from fairjudge.fitting.rivals import ask_saved
from fairjudge.fitting.serializing import held_back_rows
from fairjudge.methods import has_limit, limits_to_check
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.confirming import available_rows
from fairjudge.model.file import SavedClassifier
from fairjudge.model.problem import Setup
from fairjudge.report.limits import with_reason
from fairjudge.table.matching import matched
from fairjudge.table.storing import rows_of_run, table_of_run
from fairjudge.table.table import CONFIRM, FOLD, TRAIN, Table
from fairjudge.verdicts.held_out import (
    SOURCE_OF_ROLE,
    answers_table,
    as_answers,
    confirm_limits,
    paired,
)
from fairjudge.verdicts.limits import measure


@dataclass(frozen=True)
class Contest:
    """The challenger, and then the champion if there is one, on the same held-out rows."""

    figures: list[Confirmation | Figures]
    changed: int | None
    """How many of those rows they answer differently."""
    is_within_noise: bool = False
    """Whether the difference between their balanced accuracies is."""


def contest_between(job: Job, table: Table, setup: Setup, versions: list[Version]) -> Contest:
    """On all current rows that chose neither, each under its own model and threshold."""
    settings = job.settings
    saved = [classifier_of(job.workspace, version) for version in versions]
    labelled = _labelled_places(job, table, setup, versions)
    unlabelled = _unlabelled_places(job.workspace, table, setup, versions[0], saved)
    places = np.concatenate([labelled, unlabelled])
    sides = [
        _answers_of(job, table, version, classifier, places)
        for version, classifier in zip(versions, saved, strict=True)
    ]
    figures: list[Confirmation | Figures] = []
    for answers in sides:
        if has_limit(settings):
            limits, is_given = limits_to_check(setup), bool(settings.split_column)
            figures.append(
                with_reason(confirm_limits(table, answers, limits, has_given_split=is_given))
            )
        else:
            counts = as_answers(table, answers).counts()
            figures.append(measure(counts, setup.gap) | {"rows": len(answers)})
    if len(sides) == 1:
        return Contest(figures, None)
    challenger, champion = sides
    changed = int((challenger["prediction"] != champion["prediction"]).sum())
    found = paired(
        table, challenger[: len(labelled)], champion[: len(labelled)], ["balanced_accuracy"]
    )
    return Contest(figures, changed, any(low <= 0 <= high for _, low, high in found.values()))


def _answers_of(
    job: Job, table: Table, version: Version, saved: SavedClassifier, places: Ints
) -> pl.DataFrame:
    """A cross-validated version has learned from its labelled rows, so its run's answers stand."""
    known = _stored_answers(job.workspace, table, version) if table.facts.is_cross_validated else {}
    predictions = np.array([known.get(row, -1) for row in table.rows["row_id"].gather(places)])
    if len(new := np.flatnonzero(predictions < 0)):
        rows, title = table.at(places[new]).values(), f"Scoring version {version.version}"
        predictions[new] = ask_saved(job, saved, rows, title).predictions
    return answers_table(table, str(version.version), places, predictions, None)


def _stored_answers(workspace: Workspace, table: Table, version: Version) -> dict[int, int]:
    """By the rows' current ids. Empty if the workspace no longer has that run's tables."""
    stored = table_of_run(workspace, version.run_id, "predictions")
    pairs = _pairs_with(workspace, table, version)
    if stored is None or pairs is None:
        return {}
    answers = pl.DataFrame(workspace.read(stored)).select(old_id="row_id", answer="prediction")
    return dict(pairs.join(answers.drop_nulls(), on="old_id").select("row_id", "answer").rows())


def _labelled_places(job: Job, table: Table, setup: Setup, versions: list[Version]) -> Ints:
    workspace, train = job.workspace, setup.train
    if setup.is_cross_validated:
        return train.marks[PLACE][train.positions(_held_out(workspace, versions[0], FOLD))]
    unseen = _held_out(workspace, versions[0], TRAIN)
    if len(unseen) and len(versions) > 1:
        unseen = _unknown_to(workspace, table, versions[1], unseen)
    validation = setup.validation.marks[PLACE][: available_rows(setup, job.method).validation]
    test = held_back_rows(table).marks[PLACE]
    return np.concatenate([test, validation, train.marks[PLACE][train.positions(unseen)]])


def _unknown_to(workspace: Workspace, table: Table, champion: Version, row_ids: Ints) -> Ints:
    """Those of them that were no training rows of its run, or confirmed its limits."""
    pairs = _pairs_with(workspace, table, champion)
    if pairs is None:
        return row_ids[:0]
    has_confirmed = pl.col("old_id").is_in(_held_out(workspace, champion, TRAIN).tolist())
    return np.setdiff1d(row_ids, pairs.filter(~has_confirmed, split=TRAIN)["row_id"].to_numpy())


def _unlabelled_places(
    workspace: Workspace,
    table: Table,
    setup: Setup,
    challenger: Version,
    saved: Sequence[SavedClassifier],
) -> Ints:
    """As many as confirmed the challenger, or as the dearer of the two can afford."""
    if not setup.unlabelled or set(saved[-1].needed_columns) - set(table.facts.unlabelled_columns):
        return np.zeros(0, np.int64)
    count = len(_held_out(workspace, challenger, CONFIRM))
    if setup.is_cross_validated:
        count = min(count, *(budget_of(setup).confirming(one.head) or count for one in saved))
    return setup.unlabelled.marks[PLACE][:count]


def _pairs_with(workspace: Workspace, table: Table, version: Version) -> pl.DataFrame | None:
    """The table's labelled rows, each with its `old_id` and `split` in that version's run."""
    earlier = rows_of_run(workspace, version.run_id)
    visible = [*table.facts.shown, *table.facts.protected]
    return matched(table.labelled, earlier, visible) if earlier else None


def _held_out(workspace: Workspace, version: Version, role: str) -> Ints:
    """The ids of the rows of this role that confirmed its limits, if its run stored them."""
    stored = table_of_run(workspace, version.run_id, "held_out")
    if stored is None:
        return np.zeros(0, np.int64)
    rows = pl.DataFrame(workspace.read(stored)).filter(source=SOURCE_OF_ROLE.get(role, role))
    return rows["row_id"].fill_null(-1).to_numpy()
