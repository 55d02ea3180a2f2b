"""The content of `result.json`."""

import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, cast

from fairjudge.clock import now
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.cost import Cost
from fairjudge.core.folds import FOLDS
from fairjudge.core.threshold import positive_threshold
from fairjudge.documents import Record, Result, RunCost
from fairjudge.judge.sizes import Sizes
from fairjudge.methods import METHODS
from fairjudge.model.head import Head
from fairjudge.pipeline.record.differences import differences_in
from fairjudge.pipeline.records import (
    Chosen,
    Data,
    EmbeddingsNote,
    Measured,
    MetricsNote,
    RowsNote,
    SearchTables,
    SelectionNote,
    Tuned,
)
from fairjudge.pipeline.serialize.columns import shown_columns
from fairjudge.pipeline.serialize.disclosures import disclosures
from fairjudge.report.advice import after_a_collapse
from fairjudge.report.cautions import about_shortfalls
from fairjudge.report.summary import rows_noun
from fairjudge.report.verdict import with_verdict
from fairjudge.settings import Settings
from fairjudge.table.sensitive import looks_like_age

RESULT_FORMAT = 1


@dataclass(frozen=True)
class Outcome:
    """All that the stages before `record` made."""

    run_id: str
    started: float
    data: Data
    sizes: Sizes
    tuned: Tuned | None
    search: SearchTables | None
    chosen: dict[str, Chosen]
    measured: Measured


def result_of(
    workspace: Workspace, settings: Settings, outcome: Outcome, of_input: list[str]
) -> Result:
    """`of_input` are the warnings about the rows and the user's prompt."""
    method, search, tuned = METHODS[settings.method], outcome.search, outcome.tuned
    measured = workspace.read_note(outcome.measured.metrics, MetricsNote)
    comparisons = {name: one.figures() for name, one in measured.methods.items()}
    own = comparisons.pop(settings.method)
    demonstrations = outcome.chosen[settings.method].demonstrations
    chosen = workspace.read_note(demonstrations, SelectionNote)

    warnings = list(measured.warnings)
    if own["collapsed"] and not chosen.selection.head:
        warnings.append(
            after_a_collapse(settings, not method.fits_threshold, own["metrics"]["auc"])
        )
    warnings += of_input + outcome.sizes.warnings + chosen.warnings
    if method.select_on_parts:
        warnings[:0] = _about_age(chosen.selection.head)
    embedder, used = chosen.embedder, settings.model_dump(mode="json")
    if search:
        embedded = workspace.read_note(search.embeddings, EmbeddingsNote)
        embedder = embedded.model_dump(exclude={"warnings"}, exclude_none=True)
        warnings += embedded.warnings
        if "candidates" not in method.depends_on:  # Else these are only a compared method's.
            used["jury_size"] = outcome.sizes.jury_size
            used["candidates"] = settings.candidates or outcome.sizes.candidates
    if measured.confirmation and method.keeps_to_limit:
        used["max_gap"] = measured.confirmation["max_gap"]

    rows, candidates = (
        workspace.read_note(outcome.data.rows, RowsNote),
        candidates_of(workspace, settings, outcome),
    )

    columns = chosen.selection.columns or list(
        shown_columns(workspace, settings, outcome.data.rows)
    )
    if head := chosen.selection.head:
        columns = list(dict.fromkeys([*head.columns, *(columns if head.reads_margins else ())]))
    proxies, disclosed = disclosures(workspace, outcome.data.rows, columns)
    compared = outcome.measured.metrics.sibling("comparisons")
    differences = differences_in(
        workspace, outcome.data, compared, settings.method, len(rows.labels)
    )

    def row_ids(table: TableRef) -> list[int]:
        ids: list[int] = workspace.read(table)["row_id"].to_pylist()
        return ids

    result: Any = {
        "format": RESULT_FORMAT,
        "version": version("fairjudge"),
        "finished": now(),
        "settings": used,
        "mlflow_run_id": outcome.run_id,
        "out": str(settings.out or workspace.runs / outcome.run_id),
        "confirmation": measured.confirmation,
        "data": rows.summary(),
        "order_digest": rows.digest,
        "held_out": _held_out(measured, settings.method),
        "person": rows.person,
        "shown_columns": columns,
        "proxies": proxies,
        "model": measured.model,
        "model_settings": measured.model_settings,
        "embedder": embedder,
        "tuning": [asdict(trial) for trial in tuned.trials] if tuned else [],
        "jury": row_ids(demonstrations.sibling("jury")),
        "candidates": row_ids(candidates) if candidates else [],
        "steps": workspace.read(demonstrations.sibling("steps")).to_pylist(),
        "demonstrations": workspace.read(demonstrations).drop_columns("position").to_pylist(),
        "cross_validation": _cross_validation(outcome.data, measured),
        "label_next": 0,
        "has_prompt": method.has_predictor(settings) and chosen.selection.asks_model,
        "has_classifier": method.has_predictor(settings),
        "offsets": chosen.selection.offsets,
        "threshold": positive_threshold(chosen.selection.offsets),
        "details": chosen.selection.details,
        **own,
        "flips": measured.flips,
        "comparisons": comparisons,
        "differences": differences,
        "registry": None,
        "cost": _cost(outcome, tuned.prompts_asked if tuned else chosen.prompts_asked),
    }
    judged = (measured.held_out or measured.methods)[settings.method]
    shortfalls = about_shortfalls(judged, rows_noun(result))
    result["warnings"] = shortfalls + warnings + disclosed
    return cast(Result, with_verdict(result))


def _held_out(measured: MetricsNote, method: str) -> Record | None:
    if not (found := measured.held_out):
        return None
    return {**found[method].figures(), "majority": found["majority"].figures()}


def _about_age(head: Head | None) -> list[str]:
    return [
        f"It reads {name}. The law protects age in many uses; --drop leaves it out."
        for name in (head.columns if head else ())
        if looks_like_age(name)
    ]


def _cross_validation(data: Data, measured: MetricsNote) -> Record | None:
    sources = measured.confirmation["rows_by_source"] if measured.confirmation else {}
    if "cross_validated" not in sources:
        return None
    return {"folds": FOLDS, "judged": sources["cross_validated"], "picked": len(data.picked)}


def candidates_of(workspace: Workspace, settings: Settings, outcome: Outcome) -> TableRef | None:
    """The rows among which the chosen method searched, if it did."""
    if outcome.search and METHODS[settings.method].uses_jury:
        return outcome.search.candidates
    own = outcome.chosen[settings.method].demonstrations.sibling("candidates")
    return own if workspace.has(own) else None


def _cost(outcome: Outcome, search_prompts: int) -> RunCost:
    stages = {"tune": outcome.tuned.cost} if outcome.tuned else {}
    stages["select"] = sum((chosen.cost for chosen in outcome.chosen.values()), Cost())
    stages["evaluate"] = outcome.measured.cost
    total = sum(stages.values(), Cost())
    return {
        "prompts_scored": total.prompts_scored,
        "tokens_computed": total.tokens_computed,
        "seconds": round(time.time() - outcome.started, 1),
        "search_prompts": search_prompts,
        "stages": {name: asdict(cost) for name, cost in stages.items()},
    }
