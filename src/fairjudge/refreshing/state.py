"""A refresh's settings, and what the last one found, by which the next knows a change."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairjudge.addresses import place_of
from fairjudge.clock import now
from fairjudge.connectors.config.names import distinct_name, plain_name
from fairjudge.connectors.config.task_file import read_task
from fairjudge.connectors.store.catalog import read_records
from fairjudge.connectors.store.files import read_json_if_whole, write_json
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.errors import InputError
from fairjudge.methods import METHODS, is_cross_validated
from fairjudge.settings import Settings
from fairjudge.settings.parsing import parse


@dataclass(frozen=True)
class Seen:
    """What a refresh found in its source."""

    fingerprint: str
    """Of the content and of the settings."""
    rows: int
    ends_line: bool
    unlabelled_rows: int | None = None
    unlabelled_ends_line: bool = False


@dataclass(frozen=True)
class Ungated:
    """A refresh's finished run, until the gate has dealt with it."""

    fingerprint: str
    result: str
    champion: int | None
    """The version that it challenges."""


class TaskState:
    """What the workspace remembers of one task's refreshes."""

    def __init__(self, paths: WorkspacePaths, name: str) -> None:
        self.seen_file = paths.refresh_states / f"{name}.json"
        self._ungated_file = paths.refresh_states / "ungated" / f"{name}.json"
        self.outcome_file = paths.refresh_states / "last" / f"{name}.json"

    def last_seen(self) -> Seen | None:
        """At the last refresh that ran to its end."""
        stored = read_json_if_whole(self.seen_file)
        return Seen(**stored) if stored else None

    def remember(self, seen: Seen) -> None:
        write_json(self.seen_file, asdict(seen))
        self._ungated_file.unlink(missing_ok=True)

    def note_ungated(self, run: Ungated) -> None:
        write_json(self._ungated_file, asdict(run))

    def ungated(self, seen: Seen) -> Ungated | None:
        """That of a refresh of the same content, which was cut short."""
        stored = read_json_if_whole(self._ungated_file)
        is_same = stored and stored["fingerprint"] == seen.fingerprint
        return Ungated(**stored) if is_same and place_of(stored["result"]).is_file() else None

    def note_outcome(self, decision: str, reason: str) -> None:
        """For `fairjudge status`."""
        write_json(self.outcome_file, {"when": now(), "decision": decision, "reason": reason})


def refresh_settings(task_file: Path, overrides: dict[str, Any]) -> Settings:
    """The task's settings as a refresh uses them. Refuses a task that cannot be refreshed."""
    settings = parse(Settings, read_task(task_file) | overrides)
    if settings.split == "stratified":
        raise InputError(
            "A refresh needs rows to keep their split as the file changes. Remove `split: stratified`."
        )
    if not METHODS[settings.method].has_predictor(settings):
        raise InputError(
            f"{settings.method} gives no single prompt to promote. Choose another method."
        )
    if not settings.model and settings.defaults != "fit" and METHODS[settings.method].needs_model:
        raise InputError(f"The task file {task_file} names no model. Add a line `model: ...`.")
    # A refused challenger must not overwrite the files of the live prompt.
    split = "auto" if is_cross_validated(settings) else "stable"
    changes = {"split": split, "out": None, "name": _established_name(task_file, settings)}
    return settings.model_copy(update=changes)


def _established_name(task_file: Path, settings: Settings) -> str | None:
    """A task that was first refreshed under a name without its own letters keeps that name."""
    old, paths = plain_name(task_file.stem), WorkspacePaths(settings.workspace)
    if settings.name != distinct_name(task_file.stem) or settings.name == old:
        return settings.name
    runs = [json.loads(record["run"]["settings"]) for record in read_records(paths)]
    sources = {Path(run["source"]).name for run in runs if run["name"] == old}
    was_refreshed = TaskState(paths, old).seen_file.exists()
    return old if was_refreshed and sources == {Path(settings.source).name} else settings.name
