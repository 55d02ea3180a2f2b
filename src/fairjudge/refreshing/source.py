"""Whether a task's source has changed since the last refresh, and whether it is whole."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fairjudge.addresses import short_name
from fairjudge.connectors.sources.snapshots import local_copy, opening_once, stamp_of
from fairjudge.connectors.sources.source import MissingSourceError, Source, source_of, unlabelled_of
from fairjudge.connectors.store.files import digest, file_sha256
from fairjudge.errors import InputError
from fairjudge.fitting.defaults import spelled_out
from fairjudge.fitting.job import Job
from fairjudge.refreshing.state import Seen
from fairjudge.settings import Settings
from fairjudge.settings.data import BUILT_IN
from fairjudge.settings.declaring import Role
from fairjudge.table.table import Table, TableFacts

_QUIET_SECONDS = 2.0
_NOTHING_LOST = "The live prompt is unchanged."
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")


def stamps_of_inputs(settings: Settings) -> dict[Path, tuple[int, float] | None]:
    """To be taken before any of them is read."""
    stamps = {path: stamp_of(path) for path in (settings.prompt, settings.swap) if path}
    with opening_once() as opened:  # Nothing else writes to a copy in its folder.
        for source in filter(None, [_own_source(settings), unlabelled_of(settings)]):
            files = _files_of(source).items()
            stamps |= {
                path: stamp for path, stamp in files if not path.is_relative_to(opened.folder)
            }
    return stamps


def seen_in(job: Job, table: Table) -> Seen:
    """What to remember of the current rows."""
    settings, facts, summary = job.settings, table.facts, table.summary()
    source, further = _own_source(settings), unlabelled_of(settings)
    content = facts.digest_in_any_order
    ends_line = all(map(_ends_line, _files_of(source))) if source else True
    seen = Seen("", summary["rows"] + summary["dropped"], ends_line)
    if further:
        grid = replace(further, decimal="point").read(facts.protected)
        content += grid.digest_in_any_order()
        ends_line = all(map(_ends_line, _files_of(further)))
        seen = replace(seen, unlabelled_rows=len(grid), unlabelled_ends_line=ends_line)
    return replace(seen, fingerprint=_fingerprint(job, facts, content))


def require_whole(settings: Settings, seen: Seen, last: Seen | None) -> None:
    """Refuses a source that has shrunk, or that now stops in the middle of a line."""
    if not last or last.fingerprint == seen.fingerprint:
        return
    shrink, is_cut = settings.max_shrink, last.ends_line and not seen.ends_line
    _require_whole(settings.source_name, seen.rows, last.rows, is_cut, shrink)
    if seen.unlabelled_rows and last.unlabelled_rows:
        is_cut = last.unlabelled_ends_line and not seen.unlabelled_ends_line
        name = short_name(str(settings.unlabelled))
        _require_whole(name, seen.unlabelled_rows, last.unlabelled_rows, is_cut, shrink)


def _own_source(settings: Settings) -> Source | None:
    return None if settings.source in BUILT_IN else source_of(settings)


def _fingerprint(job: Job, facts: TableFacts, content: str) -> str:
    settings = spelled_out(job.settings, facts)
    content += job.own_prompt or ""
    if settings.swap and (swap := local_copy(settings.swap)).is_file():
        content += file_sha256(swap)
    idle = Settings.names(Role.NO_RESULT)
    return digest(
        content, {n: value for n, value in settings.not_at_default().items() if n not in idle}
    )


def _files_of(source: Source) -> dict[Path, tuple[int, float] | None]:
    """Each with its stamp."""
    with opening_once() as opened, suppress(MissingSourceError):  # Reading it says more.
        return source.snapshot(opened).stamps
    return {}


def require_quiet(before: dict[Path, tuple[int, float] | None]) -> None:
    """Refuses an input that has been written to since its stamp was taken."""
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


def _ends_line(path: Path) -> bool:
    """True too for a kind of file that shows by itself when it is cut short."""
    if path.suffix.lower() not in _TEXT_SUFFIXES:
        return True
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2, 0))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
