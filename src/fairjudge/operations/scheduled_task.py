"""A task file, checked and put where the workers will find it at each scheduled run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fairjudge.addresses import MASK, is_web
from fairjudge.auditing.audit import check_audit
from fairjudge.connectors.config.task_file import read_task
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError
from fairjudge.fitting.defaults import for_any_machine, with_fit_defaults
from fairjudge.fitting.inspection import inspect_job
from fairjudge.fitting.job import name_of
from fairjudge.progress import say
from fairjudge.refreshing.state import refresh_settings
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditSettings, is_audit
from fairjudge.tasks.audit import audit_settings, audit_workspace
from fairjudge.tasks.ingest import table_unstored
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.sending import Parcel


@dataclass(frozen=True)
class ScheduledTask:
    kind: str
    """Its entry in `pools.yaml`."""
    name: str
    schedule: str | None
    parameters: dict[str, Any]
    is_in_bucket: bool


def checked_task(file: Path, overrides: dict[str, Any]) -> ScheduledTask:
    """Check a task and send its files, so that a fault shows now and not at night."""
    if is_audit(read_task(file)):
        audit = audit_settings(file, overrides)
        with audit_workspace(audit) as workspace:
            check_audit(audit, [str(file.parent)])
            return _sent("audit", file, audit, workspace)
    task = refresh_settings(file, overrides)
    with open_job(task, [str(file.parent)]) as job:
        table = table_unstored(job)
        inspect_job(with_fit_defaults(job, table.facts, for_any_machine), table, with_model=False)
        return _sent("refresh", file, task, job.workspace)


def _sent(
    kind: str, file: Path, settings: Settings | AuditSettings, workspace: Workspace
) -> ScheduledTask:
    name = name_of(settings)
    is_in_bucket = not isinstance(workspace.root, Path)
    if is_in_bucket:
        _tell_of_secrets(settings)
    parcel = Parcel(workspace, f"{kind}-{name}")
    for source in parcel.add_sources(settings, with_addresses=False):
        say(
            f"Warning: workers get a copy of {source} as it is now, and see no change until the next "
            "deploy. Keep data that changes in a database or a bucket."
        )
    parcel.add_files(settings, [str(file.parent)])
    # Written anew from the settings, which hold absolute paths and no secret.
    values = settings.model_dump(mode="json", include=set(read_task(file)))
    parcel.add_text(file, yaml.safe_dump(values, allow_unicode=True))
    # Workers start in a throwaway folder, so the workspace is settled here.
    given = {"task_file": str(file), "overrides": {"workspace": str(workspace.root)}}
    return ScheduledTask(kind, name, settings.schedule, given | parcel.parameter, is_in_bucket)


def _tell_of_secrets(settings: Settings | AuditSettings) -> None:
    for address in (settings.source, str(getattr(settings, "unlabelled", ""))):
        if MASK in address and is_web(address):
            raise InputError(
                f"{address} has a secret, which is never sent to workers. Write that part as "
                "${NAME} in the task file, and set the variable NAME here and for the workers."
            )
        if MASK in address:
            say(
                f"Warning: the password of {address} is not sent to workers. Give it to them as the "
                "driver takes it, such as in PGPASSWORD, or write it as ${NAME} and set that variable."
            )
