"""`status`, `promote` and `rollback`: what a team does with a task's versions."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from fairjudge.connectors.config.task_file import path_of_yaml
from fairjudge.connectors.store.files import read_json_if_whole
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking import registry
from fairjudge.connectors.tracking.comparing import mark_runs
from fairjudge.connectors.tracking.registry import DECISION, REASON, Release, Version
from fairjudge.connectors.tracking.runs import open_client
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.fitting.job import name_of
from fairjudge.progress import say
from fairjudge.refreshing.state import TaskState, refresh_settings
from fairjudge.tasks.opening import using_workspace
from fairjudge.verdicts.limits import MET

_File = str | os.PathLike[str]


@dataclass(frozen=True)
class _Task:
    name: str
    workspace: Workspace
    versions: dict[Version, dict[str, str]]

    def champion(self) -> Version | None:
        return registry.find_champion(self.workspace, self.name)

    def history(self) -> list[Release]:
        return registry.history_of(self.workspace, self.name) if self.versions else []

    def numbered(self, number: int) -> Version:
        for version in self.versions:
            if str(version.version) == str(number):
                return version
        known = ", ".join(str(version.version) for version in self.versions) or "none yet"
        raise InputError(f"{self.name} has no version {number}. Its versions are: {known}.")


@contextmanager
def _locked(task_file: _File, overrides: dict[str, Any]) -> Iterator[_Task]:
    """Yield the task's releases, which no one else can change until the block ends."""
    settings = refresh_settings(path_of_yaml(task_file, "task").resolve(), overrides)
    name = name_of(settings)
    root = settings.workspace
    if not (os.environ.get("MLFLOW_TRACKING_URI") or WorkspacePaths(root).format_file.exists()):
        raise InputError(f"{root} is not a workspace yet. Refresh the task, or give --workspace.")
    with using_workspace(root) as workspace, registry.release_lock(workspace):
        yield _Task(name, workspace, registry.versions_of(workspace, name))
        mark_runs(workspace, name)


def status(task_file: _File, **settings: Any) -> Record:
    """Give a task's `champion`, `versions`, `history` of releases, `last_refresh` and `batches`."""
    with _locked(task_file, settings) as task:
        versions = {version: _described(task, version) for version in task.versions}
        champion = task.champion()
        history = task.history()
        warnings = _alias_warnings(task, champion)
        state = TaskState(task.workspace, task.name)
        batches = state.batches()
        return {
            "name": task.name,
            "champion": champion and versions[champion],
            "versions": list(versions.values()),
            "held": registry.hold_in(history) is not None,
            "aliases_agree": not warnings,
            "history": [asdict(entry) for entry in history],
            "last_refresh": read_json_if_whole(state.outcome_file),
            "batches": batches,
            "plot": str(state.plot_file) if batches else None,
            "warnings": warnings,
        }


def _described(task: _Task, version: Version) -> Record:
    tags = task.versions[version]
    facts = tags
    if "verdict" not in tags:  # The first release kept the verdicts only with the run.
        facts = open_client(task.workspace).get_run(version.run_id).data.params
    limit = facts.get("gap_verdict")
    return asdict(version) | {
        "verdict": facts.get("verdict"),
        "gap_verdict": None if limit == "None" else limit,
        "decision": tags.get(DECISION),
        "reason": tags.get(REASON),
    }


def _alias_warnings(task: _Task, champion: Version | None) -> list[str]:
    of_model = champion.version if champion else None
    of_prompt = (
        registry.aliased_prompt_version(task.workspace, task.name) if task.versions else None
    )
    if of_prompt == of_model:
        return []
    return [
        f"The aliases disagree: the served model's champion is version {of_model or 'none'}, and the "
        f"prompt's is {of_prompt or 'none'}. `fairjudge promote` with the right version mends that."
    ]


def promote(
    task_file: _File,
    version: int,
    *,
    reason: str | None = None,
    by: str | None = None,
    **settings: Any,
) -> Record:
    """Make `version` the champion, and end the hold of any rollback. `by` is by default the login."""
    with _locked(task_file, settings) as task:
        chosen = task.numbered(version)
        warnings = _against(_described(task, chosen))
        for warning in warnings:
            say(f"Warning: {warning}")
        made = registry.finish_release(task.workspace, task.name)
        if not made or made.action != "promote" or made.version != chosen.version:
            made = _release(task, chosen, "promote", reason, by)
        return _outcome(task, made) | {"warnings": warnings}


def _against(version: Record) -> list[str]:
    number = version["version"]
    limit = version["gap_verdict"]
    if version["decision"] == "refused":
        return [f"the gate refused version {number}. {version['reason']}"]
    if version["verdict"] == "unusable":
        return [f"the run of version {number} found it unusable. See its report."]
    if limit not in (None, MET):
        return [f'the verdict on the limits of version {number} is "{limit}". See its report.']
    return []


def rollback(
    task_file: _File, *, reason: str | None = None, by: str | None = None, **settings: Any
) -> Record:
    """Go back to the champion before this one. No refresh promotes until the next `promote`."""
    with _locked(task_file, settings) as task:
        cut_short = registry.finish_release(task.workspace, task.name)
        if cut_short and cut_short.action == "rollback":
            return _outcome(task, cut_short)
        champion = task.champion()
        number = _replaced_by(task, champion.version) if champion else None
        if number is None:
            raise InputError(
                f"{task.name} has no earlier champion to go back to. `fairjudge promote` takes any "
                "version that `fairjudge status` lists."
            )
        return _outcome(task, _release(task, task.numbered(number), "rollback", reason, by))


def _replaced_by(task: _Task, number: int) -> int | None:
    """Return the champion whose place this version last took."""
    for entry in reversed(task.history()):
        if entry.action == "promote" and entry.version == number != entry.previous:
            return entry.previous
    # An earlier release recorded only the gate's decisions.
    promoted = [v.version for v, tags in task.versions.items() if tags.get(DECISION) == "promoted"]
    return max((other for other in promoted if other < number), default=None)


def _release(
    task: _Task, version: Version, action: str, reason: str | None, by: str | None
) -> Release:
    registry.classifier_of(task.workspace, version)  # Refuses a version whose files are lost.
    return registry.release(task.workspace, version, action, by or getpass.getuser(), reason or "")


def _outcome(task: _Task, made: Release) -> Record:
    return {"name": task.name, **asdict(made), "held": made.action == "rollback"}
