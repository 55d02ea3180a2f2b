"""The rows for a refresh: whether the source has changed, is whole, and keeps its splits."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from fairjudge.addresses import short_name
from fairjudge.connectors.sources.snapshots import local_copy, opening_once, stamp_of
from fairjudge.connectors.sources.source import MissingSourceError, Source, source_of, unlabelled_of
from fairjudge.connectors.store.files import digest, file_sha256
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.errors import InputError
from fairjudge.pipeline.evaluate.earlier_rows import earlier_splits, rows_of_run
from fairjudge.pipeline.ingest.stage import read_source, store_rows
from fairjudge.pipeline.records import RowsNote
from fairjudge.refreshing.state import Seen, TaskState
from fairjudge.settings import Settings
from fairjudge.settings.data import BUILT_IN
from fairjudge.settings.declaring import Role
from fairjudge.tasks.job import Job

_QUIET_SECONDS = 2.0
_NO_CAPS = dict.fromkeys(["max_train_rows", "max_validation_rows", "max_test_rows"])
_UNCAPPED = "uncapped"
_NOTHING_LOST = "The live prompt is unchanged."
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")


def current_rows(job: Job) -> tuple[TableRef, Seen]:
    """The current rows, and what to remember of them. Refuses any input that is half-written."""
    settings, state = job.settings, TaskState(job.workspace, job.name)
    source, further = source_of(settings), unlabelled_of(settings)
    own_files = {} if settings.source in BUILT_IN else _files_of(source)
    further_files = _files_of(further) if further else {}
    before = {path: stamp_of(path) for path in filter(None, [settings.prompt, settings.swap])}
    with opening_once() as opened:  # Nothing else writes to a copy in its folder.
        files = (own_files | further_files).items()
        before |= {path: stamp for path, stamp in files if not path.is_relative_to(opened.folder)}
    rows = store_rows(job)
    note = job.workspace.read_note(rows, RowsNote)
    content = read_source(settings).digest_in_any_order() if note.is_own_table else note.digest
    seen = Seen("", note.rows + note.dropped, all(map(_ends_line, own_files)))
    if further:
        grid = replace(further, decimal="point").read(note.protected)
        content += grid.digest_in_any_order()
        ends_line = all(map(_ends_line, further_files))
        seen = replace(seen, unlabelled_rows=len(grid), unlabelled_ends_line=ends_line)
    seen = replace(seen, fingerprint=_fingerprint(job, content))
    _require_quiet(before)
    if not (last := state.last_seen()) or last.fingerprint == seen.fingerprint:
        return rows, seen
    # Earlier releases remembered the rows in their order.
    if last.fingerprint == _fingerprint(
        job, note.digest + "".join(map(file_sha256, further_files))
    ):
        state.remember(seen)
    shrink = settings.max_shrink
    _require_whole(note.name, seen.rows, last.rows, last.ends_line > seen.ends_line, shrink)
    if further and seen.unlabelled_rows and last.unlabelled_rows:
        is_cut = last.unlabelled_ends_line > seen.unlabelled_ends_line
        name = short_name(further.address)
        _require_whole(name, seen.unlabelled_rows, last.unlabelled_rows, is_cut, shrink)
    return rows, seen


def _fingerprint(job: Job, content: str) -> str:
    settings = job.settings
    content += job.own_prompt or ""
    if settings.swap and (swap := local_copy(settings.swap)).is_file():
        content += file_sha256(swap)
    # Without the defaults, so that a release with a new setting is no change.
    unused = settings.at_default().union(Settings.names(Role.NO_RESULT))
    return digest(content, settings.model_dump(mode="json", exclude=unused))


def _files_of(source: Source) -> dict[Path, tuple[int, float] | None]:
    """Each with its stamp."""
    with opening_once() as opened, suppress(MissingSourceError):  # Reading it says more.
        return source.snapshot(opened).stamps
    return {}


def _require_quiet(before: dict[Path, tuple[int, float] | None]) -> None:
    newest = max((stamp[1] for stamp in before.values() if stamp), default=0)
    time.sleep(min(max(newest + _QUIET_SECONDS - time.time(), 0), _QUIET_SECONDS))
    for path, stamp in before.items():
        if stamp_of(path) != stamp:
            raise InputError(
                f"{path} is still being written. {_NOTHING_LOST} Refresh again when it is whole."
            )


def _require_whole(name: str, rows: int, had_rows: int, is_cut: bool, max_shrink: float) -> None:
    if rows < (1 - max_shrink) * had_rows:
        raise InputError(
            f"{name} has {rows:,} rows, down from {had_rows:,}, so it may be half-written. "
            f"{_NOTHING_LOST} If rows were removed on purpose, raise max_shrink."
        )
    if is_cut:
        raise InputError(
            f"{name} now stops in the middle of a line, so it may be half-written. {_NOTHING_LOST} "
            "If it is whole, end it with a line break."
        )


def keeping_splits(
    job: Job, rows: TableRef, run_ids: Sequence[str], needed: Sequence[str]
) -> TableRef:
    """`rows`, with each in the split that it had in the first of these runs that knew it.

    A stable split hashes every column, so a new export date alone would draw all splits anew.
    `needed` are the columns that the champion reads, even if the task has since dropped one.
    """
    workspace, uncapped = job.workspace, job.changed(**_NO_CAPS)
    note, store = workspace.read_note(rows, RowsNote), partial(store_rows, needed=needed)
    if set(needed) & set(note.erased):
        rows = store(job)
    if job.is_cross_validated or job.settings.split_column or note.person:
        return rows
    earlier = [table for run_id in run_ids if (table := rows_of_run(workspace, run_id))]
    # A cross-validated run has no splits to keep.
    earlier = [table for table in earlier if workspace.read_note(table, RowsNote).splits["test"]]
    has_caps = uncapped.settings != job.settings
    every = store(uncapped) if has_caps else rows
    if set(earlier) - {rows} and (moved := _moved(workspace, job.settings, every, earlier)):
        rows = store(job, kept_splits=moved)
        every = store(uncapped, kept_splits=moved) if has_caps else rows
    if has_caps:  # So that the next refresh also knows the rows beyond the caps.
        workspace.write_note(rows.sibling(_UNCAPPED), workspace.read_note(every, RowsNote))
        workspace.write(rows.sibling(_UNCAPPED), workspace.read(every))
    return rows


def _moved(
    workspace: Workspace, settings: Settings, rows: TableRef, earlier: Sequence[TableRef]
) -> dict[int, str]:
    """The earlier split of each row that has now drawn another."""
    known = []
    for table in earlier:
        uncapped = table.sibling(_UNCAPPED)
        whole = uncapped if workspace.has_with_note(uncapped) else table
        known.append(earlier_splits(workspace, settings, rows, workspace, whole).drop("old_id"))
    first = pl.concat(known).unique("row_id", keep="first")
    drawn = pl.DataFrame(workspace.read(rows, ["row_id", "split"]))
    return dict(first.join(drawn, on=["row_id", "split"], how="anti").sort("row_id").rows())


def _ends_line(path: Path) -> bool:
    """True too for a kind of file that shows by itself when it is cut short."""
    if path.suffix.lower() not in _TEXT_SUFFIXES:
        return True
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2, 0))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
