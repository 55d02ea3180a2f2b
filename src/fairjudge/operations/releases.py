"""`status`, `promote` and `rollback`: what a team does with a task's versions."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.bucket_faults import naming_bucket_faults
from fairjudge.connectors.store.files import read_json_if_whole
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.relocation import repair_paths
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.registry import (
    DECISION,
    REASON,
    Version,
    aliased_model_version,
    classifier_of,
    find_champion,
    versions_of,
)
from fairjudge.connectors.tracking.releases import (
    Release,
    acknowledge,
    finish_release,
    history_of,
    hold_in,
    release,
    release_lock,
)
from fairjudge.connectors.tracking.runs import open_client
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.progress import say
from fairjudge.refreshing.state import TaskState, refresh_settings
from fairjudge.tasks.job import name_of
from fairjudge.verdicts.limits import MET


@dataclass(frozen=True)
class _Task:
    name: str
    workspace: Workspace
    versions: dict[Version, dict[str, str]]
    champion: Version | None
    history: list[Release]
    cut_short: Release | None
    """The last release, if its command was stopped. It has been carried out by now."""

    def numbered(self, number: int) -> Version:
        for version in self.versions:
            if str(version.version) == str(number):
                return version
        known = ", ".join(str(version.version) for version in self.versions) or "none yet"
        raise InputError(f"{self.name} has no version {number}. Its versions are: {known}.")


@contextmanager
def _opened(task_file: Path, overrides: dict[str, Any]) -> Iterator[_Task]:
    settings = refresh_settings(task_file, overrides)
    name, root = name_of(settings), settings.workspace
    if not (os.environ.get("MLFLOW_TRACKING_URI") or WorkspacePaths(root).format_file.exists()):
        raise InputError(f"{root} is not a workspace yet. Refresh the task, or give --workspace.")
    workspace = Workspace(root)
    with naming_bucket_faults(root), holding(workspace), release_lock(workspace):
        repair_paths(workspace)
        cut_short, versions = finish_release(workspace, name), versions_of(workspace, name)
        history = history_of(workspace, name) if versions else []
        yield _Task(name, workspace, versions, find_champion(workspace, name), history, cut_short)


def status(task_file: Path, overrides: dict[str, Any]) -> Record:
    with _opened(task_file, overrides) as task:
        versions = {version: _described(task, version) for version in task.versions}
        hold, warnings = hold_in(task.history), _alias_warnings(task)
        return {
            "name": task.name,
            "champion": task.champion and versions[task.champion],
            "versions": list(versions.values()),
            "held": hold is not None,
            "aliases_agree": not warnings,
            "history": [asdict(entry) for entry in task.history],
            "last_refresh": read_json_if_whole(TaskState(task.workspace, task.name).outcome_file),
            "warnings": warnings,
        }


def _described(task: _Task, version: Version) -> Record:
    tags = task.versions[version]
    # An earlier release kept the verdicts only with the run.
    facts = (
        tags
        if "verdict" in tags
        else open_client(task.workspace).get_run(version.run_id).data.params
    )
    limit = facts.get("gap_verdict")
    return asdict(version) | {
        "verdict": facts.get("verdict"),
        "gap_verdict": None if limit == "None" else limit,
        "decision": tags.get(DECISION),
        "reason": tags.get(REASON),
    }


def _alias_warnings(task: _Task) -> list[str]:
    served = aliased_model_version(task.workspace, task.name) if task.versions else None
    if served == (task.champion.model_version if task.champion else None):
        return []
    of_model = next((v.version for v in task.versions if v.model_version == served), "none")
    of_prompt = task.champion.version if task.champion else "none"
    return [
        f"The aliases disagree: the prompt's champion is version {of_prompt}, and the served model's "
        f"is {of_model}. `fairjudge promote` with the right version mends that."
    ]


def promote(
    task_file: Path, overrides: dict[str, Any], number: int, reason: str | None, by: str | None
) -> Record:
    with _opened(task_file, overrides) as task:
        version = task.numbered(number)
        warnings = _against(_described(task, version))
        for warning in warnings:
            say(f"Warning: {warning}")
        if (last := task.cut_short) and (last.action, last.version) == ("promote", version.version):
            return _outcome(task, last) | {"warnings": warnings}
        return _release(task, version, "promote", reason, by) | {"warnings": warnings}


def _against(version: Record) -> list[str]:
    number, limit = version["version"], version["gap_verdict"]
    if version["decision"] == "refused":
        return [f"the gate refused version {number}. {version['reason']}"]
    if version["verdict"] == "unusable":
        return [f"the run of version {number} found it unusable. See its report."]
    if limit not in (None, MET):
        return [f'the verdict on the limits of version {number} is "{limit}". See its report.']
    return []


def rollback(
    task_file: Path, overrides: dict[str, Any], reason: str | None, by: str | None
) -> Record:
    with _opened(task_file, overrides) as task:
        if task.cut_short and task.cut_short.action == "rollback":
            return _outcome(task, task.cut_short)
        if not task.champion or (number := _replaced_by(task, task.champion.version)) is None:
            raise InputError(
                f"{task.name} has no earlier champion to go back to. `fairjudge promote` takes any "
                "version that `fairjudge status` lists."
            )
        return _release(task, task.numbered(number), "rollback", reason, by)


def _replaced_by(task: _Task, number: int) -> int | None:
    """The champion whose place this version last took."""
    for entry in reversed(task.history):
        if entry.action == "promote" and entry.version == number != entry.previous:
            return entry.previous
    # An earlier release recorded only the gate's decisions.
    promoted = [v.version for v, tags in task.versions.items() if tags.get(DECISION) == "promoted"]
    return max((other for other in promoted if other < number), default=None)


def _release(
    task: _Task, version: Version, action: str, reason: str | None, by: str | None
) -> Record:
    classifier_of(task.workspace, version)  # Refuses a version whose files are lost.
    made = release(task.workspace, version, action, by or getpass.getuser(), reason or "")
    return _outcome(task, made)


def _outcome(task: _Task, made: Release) -> Record:
    acknowledge(task.workspace, task.name)
    return {"name": task.name, **asdict(made), "held": made.action == "rollback"}
