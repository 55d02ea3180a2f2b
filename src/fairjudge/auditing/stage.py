"""An audit's settings, its workspace and its files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from fairjudge.auditing.impact_table import IMPACT_COLUMNS
from fairjudge.auditing.result import audit_of
from fairjudge.connectors.config.task_file import read_task
from fairjudge.connectors.orchestration.schedules import require_valid_schedule
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.bucket_faults import naming_bucket_faults
from fairjudge.connectors.store.catalog import publish
from fairjudge.connectors.store.files import write_text
from fairjudge.connectors.store.relocation import repair_paths
from fairjudge.connectors.store.run_folder import AUDIT_FILES, require_safe_to_write
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.export import write_table
from fairjudge.connectors.tracking.entries import audit_entry, audit_metrics, common_params
from fairjudge.documents import Audit
from fairjudge.errors import InputError
from fairjudge.report.page import render_audit
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.parsing import parse
from fairjudge.swaps.pairs import FLIPPED_PAIRS, PAIRS_FILE
from fairjudge.tasks.record import deliver


def audit_settings(task_file: Path | None, overrides: dict[str, Any]) -> AuditSettings:
    return parse(AuditSettings, (read_task(task_file) if task_file else {}) | overrides)


@contextmanager
def audit_workspace(settings: AuditSettings, sent: str | None = None) -> Iterator[Workspace]:
    require_valid_schedule(settings.schedule)
    if settings.out:
        inputs = [settings.source, settings.prompt, settings.swap]
        require_safe_to_write(settings.out, inputs, AUDIT_FILES)
        if (settings.out / "predictions.parquet").exists():
            raise InputError(f"{settings.out} holds a run, which this would replace. Change --out.")
    workspace = Workspace(settings.workspace)
    with naming_bucket_faults(workspace.root), opening_once(sent), holding(workspace):
        repair_paths(workspace)
        yield workspace


def record_audit(
    workspace: Workspace, settings: AuditSettings, rows: TableRef, run_id: str
) -> Audit:
    """Measure the rows, write the audit's files, and enter it in MLflow and in the catalog."""
    out = settings.out or workspace.runs / run_id
    audit = audit_of(workspace, settings, rows, run_id, out)
    ratios, flipped = TableRef.of("impact_ratios", run_id), rows.sibling(FLIPPED_PAIRS)
    table = pl.DataFrame(audit["impact_ratios"], IMPACT_COLUMNS).to_arrow()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_text(folder / "report.html", render_audit(audit))
        write_table(folder / "impact-ratios.csv", table)
        if audit["flips"]:
            write_table(folder / PAIRS_FILE, workspace.read(flipped))
        deliver(workspace, audit, folder, common_params(audit), audit_metrics(audit))
    workspace.write(ratios, table)
    publish(
        workspace, audit_entry(audit), [ratios, *filter(workspace.has, [flipped])], is_audit=True
    )
    return audit
