"""From an audit's rows to the content of its `result.json`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import cast

import numpy as np
import polars as pl

from fairjudge.addresses import Place
from fairjudge.auditing.impact_table import (
    answers_in,
    compared_groups,
    groupings,
    impact_table,
    ratios_by_cutoff,
)
from fairjudge.auditing.note import AuditedNote
from fairjudge.clock import now
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.fairness.limits import NO_GAP_LIMIT, Limits, answer_range
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.documents import Audit, Confirmation, Finding, Segment
from fairjudge.errors import InputError
from fairjudge.fitting.result import RESULT_FORMAT
from fairjudge.report.cautions import about_shortfalls
from fairjudge.report.limits import with_reason
from fairjudge.report.verdict import verdict_of
from fairjudge.settings.audit import AuditSettings
from fairjudge.table.grouping import listed
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.confirmation import confirm, evidence_of
from fairjudge.verdicts.evaluation import evaluate
from fairjudge.verdicts.findings import BAD, finding
from fairjudge.verdicts.judging import is_limit_broken
from fairjudge.verdicts.limits import limits_in_effect
from fairjudge.verdicts.shift import Part, disagreements, is_clearly_over

_NOT_DATA = {"warnings", "cutoff", "segments", "newest", "shifted_columns", "flips", "classifier"}


def audit_of(
    workspace: Workspace, settings: AuditSettings, table: TableRef, run_id: str, out: Place
) -> Audit:
    note, every = workspace.read_note(table, AuditedNote), pl.DataFrame(workspace.read(table))
    names, warnings = _compared(every, settings.min_share)
    rows = every.filter(pl.col("group").is_in(names))
    answers = answers_in(rows, note.labels)
    known = answers.labelled
    label_rows = np.bincount(known.labels, known.weights, len(note.labels))
    given, limits, confirmation = _limits(settings, label_rows), None, None
    if given:
        limits = limits_in_effect(evidence_of(answers), given)
        of_parts = list(_of_columns_alone(every, note, limits, settings.min_share))
        if note.newest:
            is_newest = (rows["segment"] == note.newest).to_numpy()
            newest = Part("period", is_newest, note.newest, lambda: note.shifted_columns)
            of_parts += disagreements(answers, [newest], limits)
        confirmation = _confirmed(answers, given, of_parts)
    own, comparisons = evaluate(answers, limits), {}
    if len(known):
        constant = replace(known, predictions=np.full_like(known.labels, label_rows.argmax()))
        comparisons["majority"] = evaluate(constant).figures()
    confidence = limits.confidence if limits and limits.min_ratio else None
    by_cutoff = ratios_by_cutoff(every, note, settings.min_share, confidence)
    audit = {
        "format": RESULT_FORMAT,
        "version": version("fairjudge"),
        "finished": now(),
        "settings": settings.model_dump(mode="json"),
        "mlflow_run_id": run_id,
        "out": str(out),
        "confirmation": confirmation,
        "data": note.model_dump(exclude=_NOT_DATA),
        **own.figures(),
        "comparisons": comparisons,
        "segments": list(_segments(rows, note, names, limits)),
        "impact_ratios": impact_table(every, note, settings.min_share, confidence),
        "cutoff": note.cutoff and note.cutoff | {"others": by_cutoff},
        "classifier": note.classifier,
        "flips": note.flips,
        "warnings": note.warnings + warnings + about_shortfalls(own, "rows"),
    }
    verdict = verdict_of(audit)
    return cast(
        Audit, audit | {"verdict": verdict, "limit_broken": is_limit_broken(verdict["findings"])}
    )


def _compared(rows: pl.DataFrame, min_share: float | None) -> tuple[list[str], list[str]]:
    """The groups that the verdict compares, and a warning if that is not all."""
    names = compared_groups(rows, min_share)
    if len(names) < 2:
        raise InputError(f"--min-share {min_share} leaves fewer than two groups. Lower it.")
    if left_out := sorted(set(rows["group"].drop_nulls()) - set(names)):
        return names, [
            f"The verdict says nothing of these groups, each under {min_share:.1%} of the people: "
            f"{listed(left_out)}. The table of impact ratios lists them."
        ]
    return names, []


def _limits(settings: AuditSettings, label_rows: np.ndarray) -> Limits | None:
    """How often an answer may be given is limited only if the user says so."""
    if not (settings.max_gap or settings.min_ratio or settings.answer_rate):
        return None
    shares = label_rows / max(label_rows.sum(), 1)
    rates = answer_range(shares, settings.answer_rate) if settings.answer_rate else None
    gap, limit = GAP_OF[settings.fairness], settings.max_gap or NO_GAP_LIMIT
    return Limits(gap, limit, settings.confidence, settings.min_ratio, rates)


def _confirmed(answers: Answers, limits: Limits, of_parts: Sequence[Finding] = ()) -> Confirmation:
    evidence, labelled = evidence_of(answers), answers.labelled.rows_by_group().sum()
    if limits.gap == "dp_gap" and not evidence.known.sum(axis=(0, 2)).all():
        evidence, labelled = (
            replace(evidence, known=0 * evidence.known),
            0,
        )  # One label says nothing.
    unlabelled = answers.rows_by_group().sum() - labelled if limits.gap == "dp_gap" else 0
    sources = {
        "validation": 0,
        "train": 0,
        "labelled": int(labelled),
        "unlabelled": int(unlabelled),
    }
    return with_reason(confirm(evidence, limits, sources, of_parts))


def _of_columns_alone(
    rows: pl.DataFrame, note: AuditedNote, limits: Limits, min_share: float | None
) -> Iterator[Finding]:
    """A column alone has larger groups than the intersections, and rows that those lack."""
    for column, grouped in list(groupings(rows, note.protected))[:-1]:
        answers = answers_in(grouped, note.labels, compared_groups(grouped, min_share))
        if is_clearly_over(evidence_of(answers), limits):
            yield finding("column_over_limit", BAD, column=column)


def _segments(
    rows: pl.DataFrame, note: AuditedNote, names: list[str], limits: Limits | None
) -> Iterator[Segment]:
    for name in note.segments:
        part = answers_in(rows.filter(segment=name), note.labels, names, "weight_in_segment")
        if len(part):
            yield {
                "segment": name,
                "rows": int(part.rows_by_group().sum()),
                **evaluate(part, limits).figures(),
                "confirmation": _confirmed(part, limits) if limits else None,
            }
