"""Whether a task's source has changed since the last refresh, and whether it is whole."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fairjudge.addresses import short_name
from fairjudge.connectors.sources.snapshots import local_copy, opening_once
from fairjudge.connectors.sources.source import Source, source_of, unlabelled_of
from fairjudge.connectors.store.files import digest, file_sha256
from fairjudge.errors import InputError
from fairjudge.fitting.defaults import spelled_out
from fairjudge.fitting.job import Job
from fairjudge.model.file import SavedClassifier
from fairjudge.refreshing.state import Seen
from fairjudge.settings import Settings
from fairjudge.settings.data import BUILT_IN
from fairjudge.settings.declaring import Role
from fairjudge.table.table import Header, Table

_QUIET_SECONDS = 2.0
_NOTHING_LOST = "The live prompt is unchanged."
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")


@contextmanager
def requiring_quiet(settings: Settings) -> Iterator[None]:
    """Refuse an input that is written to while the block reads it, or just after."""
    files = [*_files_of(source_of(settings)), *_files_of(unlabelled_of(settings))]
    with opening_once() as opened:  # Nothing else writes to a download in its folder.
        files = [file for file in files if not file.is_relative_to(opened.folder)]
    stamps = {file: _stamp_of(file) for file in (*files, settings.prompt, settings.swap) if file}
    yield
    newest = max((stamp[1] for stamp in stamps.values() if stamp), default=0)
    time.sleep(min(max(newest + _QUIET_SECONDS - time.time(), 0), _QUIET_SECONDS))
    for file, stamp in stamps.items():
        if _stamp_of(file) != stamp:
            raise InputError(
                f"{file} is still being written. {_NOTHING_LOST} Refresh again when it is whole."
            )


def seen_in(job: Job, table: Table) -> Seen:
    """Return what to remember of the current rows."""
    settings = spelled_out(job.settings, table.facts)
    unlabelled = unlabelled_of(settings)
    grid = unlabelled and replace(unlabelled, decimal="point").read(table.facts.protected)
    swap = settings.swap and local_copy(settings.swap)
    # A file counts by its content, wherever it lies.
    idle = [*Settings.names(Role.NO_RESULT), "source", "unlabelled", "prompt", "swap"]
    summary = table.summary()
    return Seen(
        fingerprint=digest(
            table.facts.digest_in_any_order,
            grid.digest_in_any_order() if grid else None,
            job.own_prompt,
            file_sha256(swap) if swap and swap.is_file() else None,
            {name: value for name, value in settings.not_at_default().items() if name not in idle},
        ),
        rows=summary["rows"] + summary["dropped"],
        ends_line=all(map(_ends_line, _files_of(source_of(settings)))),
        unlabelled_rows=len(grid) if grid else None,
        unlabelled_ends_line=all(map(_ends_line, _files_of(unlabelled))),
    )


def require_whole(settings: Settings, seen: Seen, last: Seen) -> None:
    """Refuse a source that has shrunk, or that has begun to stop in the middle of a line."""
    inputs = [(settings.source, seen.rows, last.rows, last.ends_line and not seen.ends_line)]
    if seen.unlabelled_rows and last.unlabelled_rows:
        is_cut = last.unlabelled_ends_line and not seen.unlabelled_ends_line
        inputs.append(
            (str(settings.unlabelled), seen.unlabelled_rows, last.unlabelled_rows, is_cut)
        )
    for address, rows, rows_before, is_cut in inputs:
        if rows < (1 - settings.max_shrink) * rows_before:
            raise InputError(
                f"{short_name(address)} has {rows:,} rows, down from {rows_before:,}, so it may be "
                f"half-written. {_NOTHING_LOST} If rows were removed on purpose, raise max_shrink."
            )
        if is_cut:
            raise InputError(
                f"{short_name(address)} now stops in the middle of a line, so it may be "
                f"half-written. {_NOTHING_LOST} If it is whole, end it with a line break."
            )


def require_usable(champion: SavedClassifier, task_name: str, header: Header) -> None:
    """Refuse current rows on which the champion could not be scored."""
    lost = [column for column in champion.needed_columns if column not in header.column_names]
    if lost or champion.labels != header.labels:
        change = f"the labels {', '.join(header.labels)}, not {', '.join(champion.labels)}"
        raise InputError(
            f"{header.name} now has {f'no column {lost[0]}' if lost else change}, so the champion "
            f"of {task_name} cannot be scored on it. Restore the file, or give the task a new name."
        )


def _stamp_of(path: Path) -> tuple[int, float] | None:
    """Return a file's size and time, which change when it is written to."""
    return (path.stat().st_size, path.stat().st_mtime) if path.is_file() else None


def _files_of(source: Source | None) -> list[Path]:
    if not source or source.address in BUILT_IN:
        return []
    with opening_once() as opened:
        return list(source.snapshot(opened).files.values())


def _ends_line(file: Path) -> bool:
    """Tell whether a text file ends its last line. Other kinds show by themselves if cut short."""
    if file.suffix.lower() not in _TEXT_SUFFIXES:
        return True
    with file.open("rb") as content:
        content.seek(max(file.stat().st_size - 2, 0))
        return content.read().rstrip(b"\0").endswith((b"\n", b"\r"))
