"""An audit's stages."""

from fairjudge.addresses import Place, place_of
from fairjudge.auditing.rows import store_audited_rows
from fairjudge.auditing.stage import record_audit
from fairjudge.connectors.orchestration.artifacts import emit_task_event, show_table
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.fitting.job import name_of
from fairjudge.settings.audit import AuditSettings
from fairjudge.tasks.stage import stage
from fairjudge.verdicts.findings import first_of

LIMIT_EVENT = "fairjudge.audit.limit-broken"


@stage
def read_answers(workspace: Workspace, settings: AuditSettings, folders: list[str]) -> TableRef:
    return store_audited_rows(workspace, settings, folders)


@stage
def measure_answers(
    workspace: Workspace, settings: AuditSettings, rows: TableRef, run_id: str
) -> Place:
    """Returns the path of `result.json`."""
    audit = record_audit(workspace, settings, rows, run_id)
    show_table("groups", audit["groups"])
    if audit["limit_broken"] and audit["confirmation"]:
        broken = first_of(audit["verdict"]["findings"], "segments_over_limit")
        segments = broken["figures"]["segments"] if broken else []
        payload = {**audit["confirmation"], "segments": segments, "out": audit["out"]}
        emit_task_event(LIMIT_EVENT, name_of(settings), payload)
    return place_of(audit["out"]) / "result.json"
