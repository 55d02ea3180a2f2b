"""Who is using a workspace. Each job on this host keeps a marker, and holds the lock beside it."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fairjudge.connectors.store.files import cache_folder
from fairjudge.connectors.store.locks import slots_among_hosts
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError

_MOST_JOBS = 10_000
_PATIENCE_SECONDS = 10


@contextmanager
def holding(workspace: Workspace, name: str | None = None) -> Iterator[None]:
    """Mark the workspace as in use, until the block ends."""
    marker = _markers(workspace) / (name or uuid.uuid4().hex)
    lock = FileLock(marker.with_suffix(".lock"))
    with _markers_lock(workspace):
        lock.acquire()
        marker.touch()
    try:
        with slots_among_hosts(workspace.active_jobs, limit=_MOST_JOBS):
            yield
    finally:
        with _markers_lock(workspace):
            lock.release()
            _remove(marker)


def abandoned(workspace: Workspace) -> list[str]:
    """The names that a process of this host held when it died. Each is returned once."""
    with _markers_lock(workspace):
        dead = [marker for marker in _each_marker(workspace) if not _is_held(marker)]
        for marker in dead:
            _remove(marker)
    return [marker.name for marker in dead]


@contextmanager
def alone(workspace: Workspace) -> Iterator[None]:
    """Refuse if a job is using the workspace, and keep new ones waiting until the block ends."""
    in_use = InputError(f"A job is using {workspace.root}. Try again when it has ended.")
    every_slot = slots_among_hosts(
        workspace.active_jobs, limit=_MOST_JOBS, occupy=_MOST_JOBS, timeout=_PATIENCE_SECONDS
    )
    with _markers_lock(workspace), ExitStack() as stack:
        if any(map(_is_held, _each_marker(workspace))):
            raise in_use
        try:
            stack.enter_context(every_slot)
        except TimeoutError:
            raise in_use from None
        yield


def _markers(workspace: Workspace) -> Path:
    return cache_folder(workspace.root) / workspace.active_jobs.name


def _markers_lock(workspace: Workspace) -> FileLock:
    return FileLock(_markers(workspace).with_suffix(".lock"))


def _each_marker(workspace: Workspace) -> list[Path]:
    return [file for file in _markers(workspace).glob("*") if not file.suffix]


def _is_held(marker: Path) -> bool:
    try:
        with FileLock(marker.with_suffix(".lock"), timeout=0):
            return False
    except Timeout:
        return True


def _remove(marker: Path) -> None:
    marker.unlink(missing_ok=True)
    marker.with_suffix(".lock").unlink(missing_ok=True)
