"""After a refresh: judge the challenger and the champion by one rule, on the same rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fairjudge.connectors.store.catalog import read_record
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tracking.registry import Version, classifier_of
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import Rows
from fairjudge.documents import Confirmation, Figures
from fairjudge.methods import has_limit
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.confirming import available_rows
from fairjudge.model.file import SavedClassifier
from fairjudge.model.problem import Setup
from fairjudge.pipeline.evaluate.earlier_rows import earlier_splits, rows_of_run
from fairjudge.pipeline.evaluate.judging_rows import WITHOUT_LABELS, Answered, confirm_sets, pooled
from fairjudge.pipeline.predict.stage import apply_saved
from fairjudge.pipeline.records import HELD_OUT, Contest, Data
from fairjudge.pipeline.select.problem import setup_for
from fairjudge.pipeline.serialize.splits import load_split
from fairjudge.report.limits import with_reason
from fairjudge.tasks.job import Job
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.confirmation import measure
from fairjudge.verdicts.paired import RunAnswers, paired_differences

_IN_FOLDS = "cross_validated"


def contest_between(job: Job, data: Data, versions: list[Version]) -> Contest:
    """On all current rows that chose neither, each under its own model and threshold.

    Under cross-validation a version has learned from the labelled rows, so for those its own run's
    answers stand.
    """
    setup = setup_for(job, data)
    saved = [classifier_of(job.workspace, version) for version in versions]
    shared = _shared_rows(job, data, setup, versions)
    if unlabelled := _unlabelled_rows(job.workspace, setup, versions[0], saved):
        shared[WITHOUT_LABELS] = unlabelled
    figures: list[Confirmation | Figures] = []
    given = []
    for version, classifier in zip(versions, saved, strict=True):
        sets = {}
        for source, rows in shared.items():
            known = _answers_of(job, data, version) if source == _IN_FOLDS else {}
            answers = np.array([known.get(row_id, -1) for row_id in rows.row_ids.tolist()])
            if len(new := np.flatnonzero(answers < 0)):
                title = f"Scoring version {version.version}"
                (answers[new], _), _ = apply_saved(job, classifier, rows.at(new).features(), title)
            sets[source] = Answered(rows, answers)
        given.append(pooled(setup, sets))
        if has_limit(job.settings):
            figures.append(with_reason(confirm_sets(setup, sets)))
        else:
            figures.append(measure(given[-1].counts(), setup.gap) | {"rows": len(given[-1])})
    if len(given) == 1:
        return Contest(figures, None)
    changed = int((given[0].predictions != given[1].predictions).sum())
    return Contest(figures, changed, _is_within_noise(*(one.labelled for one in given)))


def _shared_rows(job: Job, data: Data, setup: Setup, versions: list[Version]) -> dict[str, Rows]:
    """Those with a label."""
    train, own = setup.train, _held_out(job.workspace, versions[0])
    if job.is_cross_validated:
        return {_IN_FOLDS: train.at(train.positions(own.filter(source=_IN_FOLDS)["row_id"]))}
    unseen = own.filter(source="train")["row_id"].to_numpy()
    if len(unseen) and len(versions) > 1:
        unseen = _unknown_to(job, data, versions[1], unseen)
    sets = {
        "test": load_split(job.workspace, data, "test"),
        "validation": setup.validation.at(np.arange(available_rows(setup, job.method).validation)),
        "train": train.at(train.positions(unseen)),
    }
    return {source: rows for source, rows in sets.items() if len(rows)}


def _unknown_to(job: Job, data: Data, champion: Version, row_ids: Ints) -> Ints:
    """Those of them that were no training rows of its run, or confirmed its limits."""
    workspace = job.workspace
    if not (earlier := rows_of_run(workspace, champion.run_id)):
        return row_ids[:0]
    pairs = earlier_splits(workspace, job.settings, data.rows, workspace, earlier)
    confirmed = _held_out(workspace, champion).filter(source="train").select(old_id="row_id")
    learned = pairs.filter(split="train").join(confirmed, on="old_id", how="anti")
    return np.setdiff1d(row_ids, learned["row_id"].to_numpy())


def _unlabelled_rows(
    workspace: Workspace, setup: Setup, challenger: Version, saved: Sequence[SavedClassifier]
) -> Rows | None:
    """As many as confirmed the challenger, or as the dearer of the two can afford."""
    count = len(_held_out(workspace, challenger).filter(source=WITHOUT_LABELS))
    if not (setup.unlabelled and count):
        return None
    if setup.is_cross_validated:
        count = min(count, *(budget_of(setup).confirming(one.head) or count for one in saved))
    rows = setup.unlabelled.at(np.arange(count))
    return rows if set(saved[-1].needed_columns) <= rows.features()[0].keys() else None


def _held_out(workspace: Workspace, version: Version) -> pl.DataFrame:
    """Empty for a run without a limit, or of an earlier release."""
    stored = _table_of(workspace, version, HELD_OUT)
    return (
        pl.DataFrame(schema={"source": pl.String, "row_id": pl.Int64}) if stored is None else stored
    )


def _table_of(workspace: Workspace, version: Version, name: str) -> pl.DataFrame | None:
    file = (read_record(workspace, version.run_id) or {"tables": {}})["tables"].get(name)
    if not (file and workspace.has(table := TableRef.from_file(file))):
        return None
    return pl.DataFrame(workspace.read(table))


def _answers_of(job: Job, data: Data, version: Version) -> dict[int, int]:
    """By the rows' current ids. Empty if the workspace no longer has that run's tables."""
    workspace = job.workspace
    stored = _table_of(workspace, version, "predictions")
    earlier = rows_of_run(workspace, version.run_id)
    if stored is None or not earlier:
        return {}
    answers = stored.select(old_id="row_id", prediction="prediction").drop_nulls()
    if earlier == data.rows:
        return dict(answers.rows())
    pairs = earlier_splits(workspace, job.settings, data.rows, workspace, earlier)
    return dict(pairs.join(answers, on="old_id").select("row_id", "prediction").rows())


def _is_within_noise(own: Answers, other: Answers) -> bool:
    first = RunAnswers(np.arange(len(own)), own.groups, own.labels, own.predictions, own.weights)
    pair = first, replace(first, predictions=other.predictions)
    found = paired_differences([pair], ["balanced_accuracy"])
    return any(low <= 0 <= high for _, low, high in found.values())
