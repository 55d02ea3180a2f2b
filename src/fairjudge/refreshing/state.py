"""A refresh's settings, and what the last one found, by which the next knows a change."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fairjudge.clock import now
from fairjudge.connectors.config.task_file import read_task
from fairjudge.connectors.store.files import read_json_if_whole, write_json
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.tracking.registry import Version
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.methods import METHODS, is_cross_validated
from fairjudge.settings import Settings
from fairjudge.settings.declaring import parse
from fairjudge.upgrade import established_name

FAILED = "failed"
_MOST_BATCHES = 2000


class Ungated(BaseModel):
    """A refresh's finished run, which the gate has yet to deal with."""

    result_file: str
    challenger: Version
    champion: Version | None


class Seen(BaseModel):
    """What a refresh found in its source."""

    fingerprint: str
    """Of the content and of the settings."""
    rows: int
    ends_line: bool
    unlabelled_rows: int | None = None
    unlabelled_ends_line: bool = False
    ungated: Ungated | None = None
    alarms: dict[int, str] = {}
    """What was wrong, by the version that was left as the champion."""


class TaskState:
    """What the workspace remembers of one task's refreshes and batches."""

    def __init__(self, paths: WorkspacePaths, name: str) -> None:
        self._seen_file = paths.refresh_states / f"{name}.json"
        self.lock_file = paths.refresh_states / f"{name}.lock"
        self.outcome_file = paths.refresh_states / "last" / f"{name}.json"
        self._batches_file = paths.refresh_states / "batches" / f"{name}.json"
        self.plot_file = self._batches_file.with_suffix(".png")

    def batches(self) -> list[Record]:
        """Return the latest batches that a champion was given, oldest first."""
        return read_json_if_whole(self._batches_file) or []

    def add_batch(self, batch: Record) -> list[Record]:
        """Enter a batch, in place of any entry with its `key`, and return the history."""
        with lock_at(self._batches_file.with_suffix(".lock")):
            kept = [old for old in self.batches() if not batch["key"] or old["key"] != batch["key"]]
            batches = [*kept, batch][-_MOST_BATCHES:]
            write_json(self._batches_file, batches)
        return batches

    def last_seen(self) -> Seen | None:
        stored = read_json_if_whole(self._seen_file)
        return Seen(**stored) if stored else None

    def remember(self, seen: Seen, ungated: Ungated | None = None) -> None:
        write_json(self._seen_file, seen.model_copy(update={"ungated": ungated}).model_dump())

    def note_outcome(self, decision: str, reason: str) -> None:
        """`fairjudge status` shows this."""
        write_json(self.outcome_file, {"when": now(), "decision": decision, "reason": reason})


def refresh_settings(task_file: Path, overrides: dict[str, Any]) -> Settings:
    """Read the task's settings as a refresh uses them. Refuse a task that cannot be refreshed."""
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
    split = "auto" if is_cross_validated(settings) else "stable"
    name = established_name(settings.name, task_file, settings.source, settings.workspace)
    # Without `out`, so that a refused challenger does not overwrite the champion's files.
    return settings.model_copy(update={"split": split, "name": name, "out": None})
