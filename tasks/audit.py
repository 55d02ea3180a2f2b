"""An audit's two tasks: measure the answers, and record the result."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from fairjudge.addresses import Place
from fairjudge.auditing.audit import Audited, audit_in_memory, check_audit
from fairjudge.connectors.config.task_file import read_task
from fairjudge.connectors.orchestration.artifacts import emit_task_event, show_table
from fairjudge.connectors.orchestration.faults import withholding_refusals
from fairjudge.connectors.orchestration.schedules import require_valid_schedule
from fairjudge.connectors.store.catalog import publish
from fairjudge.connectors.store.files import write_text
from fairjudge.connectors.store.run_folder import AUDIT_FILES, require_safe_to_write
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.export import write_table
from fairjudge.connectors.tracking.entries import audit_metrics, common_entry, common_params
from fairjudge.errors import InputError
from fairjudge.fitting.job import name_of
from fairjudge.report.page import render_audit
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.declaring import parse
from fairjudge.swaps.pairs import FLIPPED_PAIRS, PAIRS_FILE
from fairjudge.tasks.opening import reading_privately, using_workspace
from fairjudge.tasks.record import deliver
from fairjudge.tasks.stage import stage
from fairjudge.verdicts.findings import first_of

LIMIT_EVENT = "fairjudge.audit.limit-broken"

_MEASURED_AHEAD: ContextVar[Audited | None] = ContextVar("measured_ahead", default=None)


def audit_settings(task_file: Path | None, overrides: dict[str, Any]) -> AuditSettings:
    return parse(AuditSettings, (read_task(task_file) if task_file else {}) | overrides)


@contextmanager
def audit_workspace(settings: AuditSettings, sent: str | None = None) -> Iterator[Workspace]:
    """Check where the audit will write, and hold its workspace. Within, the source is read once."""
    require_valid_schedule(settings.schedule)
    with reading_privately(settings, sent=sent):
        if out := settings.out:
            require_safe_to_write(
                out, [settings.source, settings.prompt, settings.swap], AUDIT_FILES
            )
            if (out / "predictions.parquet").exists():
                raise InputError(f"{out} holds a run, which this would replace. Change --out.")
        with using_workspace(settings.workspace) as workspace:
            yield workspace


@contextmanager
def checked_ahead(settings: AuditSettings, module_folders: Sequence[str]) -> Iterator[None]:
    """Show a fault before a flow starts. A flow in this block does not repeat the work."""
    token = _MEASURED_AHEAD.set(check_audit(settings, module_folders))
    try:
        yield
    finally:
        _MEASURED_AHEAD.reset(token)


@stage
@withholding_refusals()
def measure_answers(
    workspace: Workspace, settings: AuditSettings, module_folders: Sequence[str]
) -> Audited:
    return _MEASURED_AHEAD.get() or audit_in_memory(settings, None, workspace, module_folders)


@stage
def record_audit(
    workspace: Workspace, settings: AuditSettings, audited: Audited, run_id: str
) -> Place:
    """Write the files, enter the audit in MLflow and DuckDB, and return the path of `result.json`."""
    out = settings.out or workspace.runs / run_id
    result = audited.result.copy()
    result.update({"mlflow_run_id": run_id, "out": str(out)})
    tables = {TableRef.of("impact_ratios", run_id): audited.impact_ratios}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_text(folder / "report.html", render_audit(result))
        write_table(folder / "impact-ratios.csv", audited.impact_ratios)
        if audited.flipped_pairs is not None:
            write_table(folder / PAIRS_FILE, audited.flipped_pairs)
            tables[TableRef.of(FLIPPED_PAIRS, run_id)] = audited.flipped_pairs
        deliver(workspace, result, folder, common_params(result), audit_metrics(result))
    for name, table in tables.items():
        workspace.write(name, table)
    publish(workspace, common_entry(result), list(tables), is_audit=True)

    show_table("groups", result["groups"])
    if result["limit_broken"] and result["confirmation"]:
        broken = first_of(result["verdict"]["findings"], "segments_over_limit")
        segments = broken["figures"]["segments"] if broken else []
        payload = {**result["confirmation"], "segments": segments, "out": result["out"]}
        emit_task_event(LIMIT_EVENT, name_of(settings), payload)
    return out / "result.json"
