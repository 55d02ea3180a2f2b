"""A whole audit as one function. `tasks/audit.py` records what it gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.auditing import impact
from fairjudge.auditing.asking import ask, ask_swapped, open_classifier
from fairjudge.auditing.rows import AuditedRows, audited_rows
from fairjudge.auditing.source import Source, read_source
from fairjudge.clock import now
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.fairness.limits import NO_GAP_LIMIT, Limits, answer_range
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.documents import Audit, Confirmation, Finding, Record, Segment
from fairjudge.errors import InputError
from fairjudge.fitting.result import RESULT_FORMAT
from fairjudge.model.queries import queries_for
from fairjudge.report.advice import about_shortfalls
from fairjudge.report.limits import with_reason
from fairjudge.report.verdict import verdict_of
from fairjudge.settings.audit import AuditSettings
from fairjudge.table.grouping import listed
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.coverage import (
    about_each_column,
    about_unknown_groups,
    answers_in,
    groupings,
    groups_in,
)
from fairjudge.verdicts.evaluation import evaluate
from fairjudge.verdicts.findings import DOUBT, finding
from fairjudge.verdicts.judging import is_limit_broken
from fairjudge.verdicts.limits import confirm, evidence_of, limits_in_effect
from fairjudge.verdicts.shift import Part, disagreements, shifted_columns


@dataclass(frozen=True)
class Audited:
    result: Audit
    """The content of `result.json`, with `mlflow_run_id` and `out` left empty."""
    impact_ratios: pa.Table
    flipped_pairs: pa.Table | None


def audit_in_memory(
    settings: AuditSettings,
    grid: Grid | None = None,
    cache: Workspace | None = None,
    module_folders: Sequence[str] = (),
) -> Audited:
    """Measure a column of answers, or those that a classifier or a prompt gives.

    `grid` holds the rows, if they are not to be read from the settings' source. `cache` keeps a
    model's scores. `module_folders` are searched for `python:` models.
    """
    source = read_source(settings, grid)
    answers = source.cells(source.prediction) if source.prediction else None
    description = flips = flipped_pairs = None
    if answers is not None and not settings.asks:
        rows = audited_rows(source, answers, [])
    else:
        classifier = open_classifier(source, OpenModels(module_folders))
        queries = queries_for(classifier.saved, source.grid)
        for oddity, has_it in queries.oddities.items():
            source.spelled.warnings.append(f"In {has_it.sum():,} rows, {oddity}.")
        if answers is None:
            answers = ask(classifier, source, queries, cache)
        rows = audited_rows(source, answers, classifier.labels)
        flips, flipped_pairs = ask_swapped(classifier, source, queries, rows.person, cache)
        asks_model = classifier.saved.predictor.asks_model
        model = classifier.models.model.description if asks_model else None
        description = {"columns": classifier.saved.needed_columns, "model": model}
    result = {
        "format": RESULT_FORMAT,
        "version": version("fairjudge"),
        "finished": now(),
        "settings": settings.model_dump(mode="json"),
        "mlflow_run_id": "",
        "out": "",
        "data": _describe_data(source, rows),
        **_measure(source, rows),
        "classifier": description,
        "flips": flips,
    }
    verdict = verdict_of(result)
    result |= {"verdict": verdict, "limit_broken": is_limit_broken(verdict["findings"])}
    ratios = pl.DataFrame(result["impact_ratios"], impact.IMPACT_COLUMNS)
    return Audited(cast(Audit, result), ratios.to_arrow(), flipped_pairs)


def check_audit(settings: AuditSettings, module_folders: Sequence[str]) -> Audited | None:
    """Refuse what the audit would refuse. If it asks nothing, that is the whole audit, so return it."""
    if not settings.asks:
        return audit_in_memory(settings)
    source = read_source(settings)
    queries_for(open_classifier(source, OpenModels(module_folders)).saved, source.grid)
    return None


def _with_answers(rows: AuditedRows) -> pl.DataFrame:
    """Merge the rows that are alike, so that the table is small however large the file is."""
    amounts = pl.selectors.starts_with("rows", "weight")
    answered = rows.frame.drop_nulls("prediction").filter(pl.col("rows") > 0)
    return answered.group_by(~amounts, maintain_order=True).agg(amounts.sum())


def _compared_groups(source: Source, frame: pl.DataFrame) -> list[str]:
    """List the groups that the verdict compares, and warn if those are not all."""
    min_share = source.settings.min_share
    groups = groups_in(frame)
    compared = groups_in(frame, min_share)
    if len(groups) < 2:
        raise InputError(
            f"Fewer than two groups of {source.grid.source} have answers, so there is no gap to "
            "measure. Check --group and --prediction."
        )
    if len(compared) < 2:
        raise InputError(f"--min-share {min_share} leaves fewer than two groups. Lower it.")
    if left_out := [group for group in groups if group not in compared]:
        source.spelled.warnings.append(
            f"The verdict says nothing of these groups, each under {min_share:.1%} of the people: "
            f"{listed(left_out)}. The table of impact ratios lists them."
        )
    return compared


def _describe_data(source: Source, rows: AuditedRows) -> Record:
    answered = rows.frame.drop_nulls("prediction")
    kept = answered.drop_nulls("group")
    dropped = {
        "no prediction": rows.frame.filter(pl.col("prediction").is_null())["rows"].sum(),
        "no group": answered.filter(pl.col("group").is_null())["rows"].sum(),
    }
    return {
        "name": source.settings.source_name,
        "digest": source.grid.digest_in_any_order(),
        "prediction_column": source.prediction,
        "label_column": source.label,
        "labels": rows.labels,
        "protected": source.spelled.protected,
        "rows": kept["rows"].sum(),
        "labelled_rows": kept.drop_nulls("label")["rows"].sum(),
        "dropped": sum(dropped.values()),
        "dropped_by_reason": [{"reason": why, "rows": n} for why, n in dropped.items() if n],
        "person": rows.person,
        "notices": source.grid.notices,
    }


def _measure(source: Source, rows: AuditedRows) -> Record:
    """Give the figures of all rows, of each segment and of each category, and judge the limits."""
    settings = source.settings
    frame = _with_answers(rows)
    groups = _compared_groups(source, frame)
    answers = answers_in(frame, rows.labels, groups)
    by_columns = groupings(frame, source.spelled.protected)
    labelled = answers.labelled
    label_counts = np.bincount(labelled.labels, labelled.weights, len(rows.labels))

    uncovered = list(about_unknown_groups(by_columns, rows.labels, GAP_OF[settings.fairness]))
    if shifted_from_labels := _unlike_labelled(source, rows):
        uncovered.append(finding("labels_unlike", DOUBT, columns=shifted_from_labels))

    limits = confirmation = None
    if given_limits := _limits(settings, label_counts):
        limits = limits_in_effect(evidence_of(answers), given_limits)
        findings = [
            *uncovered,
            *about_each_column(by_columns, rows.labels, limits, settings.min_share),
        ]
        if rows.newest_period:
            is_newest = frame.filter(pl.col("group").is_in(groups))["segment"] == rows.newest_period
            shifted = partial(_shifted, source, rows, pl.col("segment") == rows.newest_period)
            period = Part("period", is_newest.to_numpy(), rows.newest_period, shifted)
            findings += disagreements(answers, [period], limits)
        confirmation = _confirm(answers, given_limits, findings)

    evaluation = evaluate(answers, limits)
    comparisons = {}
    if len(labelled):
        commonest = np.full_like(labelled.labels, label_counts.argmax())
        comparisons["majority"] = evaluate(replace(labelled, predictions=commonest)).figures()
    confidence = limits.confidence if limits and limits.min_ratio else None
    impact_ratios = [
        dict.fromkeys(impact.IMPACT_COLUMNS) | line | {"column": column}
        for column, grouped in by_columns.items()
        for line in impact.impact_ratios(grouped, rows.labels, settings.min_share, confidence)
    ]
    other_cutoffs = list(_at_other_cutoffs(source, rows, by_columns, confidence))
    return {
        "confirmation": confirmation,
        "uncovered": uncovered,
        **evaluation.figures(),
        "comparisons": comparisons,
        "segments": list(_segments(frame, rows, groups, limits)),
        "impact_ratios": impact_ratios,
        "cutoff": rows.cutoff and rows.cutoff | {"others": other_cutoffs},
        "warnings": source.spelled.warnings + about_shortfalls(evaluation, "rows"),
    }


def _compared(source: Source, rows: AuditedRows, grouped: pl.DataFrame) -> Answers:
    groups = groups_in(grouped, source.settings.min_share)
    return answers_in(grouped, rows.labels, groups)


def _limits(settings: AuditSettings, label_counts: np.ndarray) -> Limits | None:
    """Unlike a run, an audit limits how often an answer is given only if the user says so."""
    if not (settings.max_gap or settings.min_ratio or settings.answer_rate):
        return None
    shares = label_counts / max(label_counts.sum(), 1)
    rates = answer_range(shares, settings.answer_rate) if settings.answer_rate else None
    max_gap = settings.max_gap or NO_GAP_LIMIT
    return Limits(
        GAP_OF[settings.fairness], max_gap, settings.confidence, settings.min_ratio, rates
    )


def _confirm(answers: Answers, limits: Limits, findings: Sequence[Finding] = ()) -> Confirmation:
    evidence = evidence_of(answers)
    labelled = int(answers.labelled.rows_by_group().sum())
    unlabelled = 0
    if limits.gap == "dp_gap":
        if not evidence.known.sum(axis=(0, 2)).all():  # Labels that lack a class say nothing.
            evidence = replace(evidence, known=0 * evidence.known)
            labelled = 0
        unlabelled = int(answers.rows_by_group().sum()) - labelled
    sources = {"validation": 0, "train": 0, "labelled": labelled, "unlabelled": unlabelled}
    return with_reason(confirm(evidence, limits, sources, findings))


def _unlike_labelled(source: Source, rows: AuditedRows) -> list[str]:
    """Name the columns in which the rows without a label clearly differ from the others."""
    has_some = 0 < rows.frame["label"].count() < len(rows.frame)
    return _shifted(source, rows, pl.col("label").is_not_null()) if has_some else []


def _shifted(source: Source, rows: AuditedRows, is_inside: pl.Expr) -> list[str]:
    """Name the columns in which some rows clearly differ from the others."""
    if source.count:
        return []
    # Each row is drawn by its weight, so that a person counts about once.
    is_drawn = rows.frame["weight"] > pl.Series(np.random.default_rng(0).random(len(rows.frame)))
    frame = rows.frame.filter(is_drawn).select("group", is_inside=is_inside)
    taken = {source.label, *source.spelled.protected, source.by, rows.person}
    columns = {
        name: cells.filter(is_drawn)
        for name, cells in source.spelled.columns.items()
        if name not in taken
    }
    return shifted_columns(columns, frame["is_inside"].to_numpy(), frame["group"].hash().to_numpy())


def _segments(
    frame: pl.DataFrame, rows: AuditedRows, groups: list[str], limits: Limits | None
) -> Iterator[Segment]:
    for name in rows.segments:
        part = answers_in(frame.filter(segment=name), rows.labels, groups, "weight_in_segment")
        if len(part):
            yield {
                "segment": name,
                "rows": int(part.rows_by_group().sum()),
                **evaluate(part, limits).figures(),
                "confirmation": _confirm(part, limits) if limits else None,
            }


def _at_other_cutoffs(
    source: Source, rows: AuditedRows, by_columns: dict[str, pl.DataFrame], confidence: float | None
) -> Iterator[Record]:
    """Give the lowest impact ratio for each other cut-off and each grouping."""
    is_blank = pl.col("prediction") == len(rows.labels)
    for band, cutoff in enumerate(rows.cutoff["others"] if rows.cutoff else ()):
        selection = pl.when(is_blank).then("prediction").otherwise(pl.col("band") > band)
        for column, grouped in by_columns.items():
            cut = grouped.with_columns(prediction=selection.cast(pl.Int32))
            share = float(np.average(cut["prediction"] == 1, weights=cut["weight"]))
            ratio = impact.lowest_ratio(_compared(source, rows, cut), confidence)
            yield {"cutoff": cutoff, "selected_share": share, "column": column, **ratio}
