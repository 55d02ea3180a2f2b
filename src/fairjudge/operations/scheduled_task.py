"""A task file, checked and put where the workers will find it at each scheduled run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fairjudge.addresses import MASK, is_web
from fairjudge.auditing.audit import check_audit
from fairjudge.connectors.config.task_file import SCORING, has_scoring, read_scoring, read_task
from fairjudge.connectors.orchestration.schedules import require_valid_schedule
from fairjudge.connectors.outputs.output import Output
from fairjudge.connectors.sources.source import Source
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError
from fairjudge.fitting.defaults import for_any_machine, with_fit_defaults
from fairjudge.fitting.inspection import inspect_job
from fairjudge.fitting.job import name_of
from fairjudge.progress import say
from fairjudge.refreshing.state import refresh_settings
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditSettings, is_audit
from fairjudge.settings.scoring import ScoringSettings
from fairjudge.tasks.audit import audit_settings, audit_workspace
from fairjudge.tasks.ingest import table_unstored
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.sending import Parcel


@dataclass(frozen=True)
class ScheduledTask:
    name: str
    schedules: dict[str, str | None]
    """For each of its deployments, by its entry in `pools.yaml`."""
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
    scoring = read_scoring(file) if has_scoring(file) else None
    with open_job(task, [str(file.parent)]) as job:
        table = table_unstored(job)
        inspect_job(with_fit_defaults(job, table.facts, for_any_machine), table, with_model=False)
        if scoring:
            require_valid_schedule(scoring.schedule)
            Output.at(scoring.out).require_safe(scoring.rows)
        return _sent("refresh", file, task, job.workspace, scoring)


def _sent(
    kind: str,
    file: Path,
    settings: Settings | AuditSettings,
    workspace: Workspace,
    scoring: ScoringSettings | None = None,
) -> ScheduledTask:
    name = name_of(settings)
    is_in_bucket = not isinstance(workspace.root, Path)
    places = [scoring.rows, scoring.out] if scoring else []
    if is_in_bucket:
        _tell_of_secrets([settings.source, str(getattr(settings, "unlabelled", "")), *places])
        for place in places:
            if not Source(place).is_remote:
                say(f"Warning: each worker takes {place} to be on its own disk.")
    parcel = Parcel(workspace, f"{kind}-{name}")
    for source in parcel.add_sources(settings, with_addresses=False):
        say(
            f"Warning: workers get a copy of {source} as it is now, and see no change until the next "
            "deploy. Keep data that changes in a database or a bucket."
        )
    parcel.add_files(settings, [str(file.parent)])
    # Written anew from the settings, which hold absolute paths and no secret.
    values = settings.model_dump(mode="json", include=set(read_task(file)))
    schedules = {kind: settings.schedule}
    if scoring:
        values[SCORING] = scoring.model_dump(exclude_defaults=True)
        schedules[SCORING] = scoring.schedule
    parcel.add_text(file, yaml.safe_dump(values, allow_unicode=True))
    # Workers start in a throwaway folder, so the workspace is settled here.
    given = {"task_file": str(file), "overrides": {"workspace": str(workspace.root)}}
    return ScheduledTask(name, schedules, given | parcel.parameter, is_in_bucket)


def _tell_of_secrets(addresses: list[str]) -> None:
    for address in addresses:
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
