"""Measure answers that already exist, or that a classifier gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import Failed

from fairjudge.addresses import short_name
from fairjudge.clock import now
from fairjudge.connectors.orchestration.artifacts import flow_run_tags, show_link
from fairjudge.connectors.orchestration.faults import AlarmError
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.sources.snapshots import opening_once, sent_modules
from fairjudge.connectors.tracking.runs import run_page, tracked_run
from fairjudge.tasks.audit import audit_settings, audit_workspace, measure_answers, record_audit


def _run_name() -> str:
    given = flow_run.parameters
    name = short_name(str(given["task_file"] or given["overrides"]["source"]))
    return run_name(f"audit {Path(name).stem}")


@flow(name="fairjudge-audit", flow_run_name=_run_name, persist_result=False)
def audit_flow(
    task_file: Path | None,
    overrides: dict[str, Any],
    module_folders: Sequence[str] = (),
    sent: str | None = None,
) -> Any:
    """Return the path of `result.json`, in a failed state if the answers fail the audit.

    A task file is read each time.
    """
    with opening_once(sent):
        settings = audit_settings(task_file, overrides)
    with audit_workspace(settings, sent) as workspace:
        folders = [*sent_modules(), *module_folders]
        if task_file:
            folders.append(str(task_file.parent))
        audited = measure_answers(workspace, settings, folders)
        subject = settings.prediction or Path(str(settings.classifier or settings.prompt)).name
        title = f"audit of {subject} in {settings.source_name}, {now()[:16]}"
        with tracked_run(workspace, title, flow_run_tags()) as run_id:
            show_link("mlflow-run", "Open this audit in MLflow", run_page(workspace, run_id))
            path = record_audit(workspace, settings, audited, run_id)
    verdict = audited.result["verdict"]
    if audited.result["limit_broken"] or verdict["level"] == "unusable":
        name = "Limit broken" if audited.result["limit_broken"] else "Unusable"
        return Failed(
            name=name, message=verdict["headline"], data=AlarmError(verdict["headline"], path)
        )
    return path
