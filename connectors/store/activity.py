"""Who is using a workspace. Each job on this host holds the lock of a file of its own."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock

from fairjudge.connectors.store.files import cache_folder
from fairjudge.connectors.store.locks import slots_among_hosts
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError

_MOST_JOBS = 10_000
_PATIENCE_SECONDS = 10


@contextmanager
def holding(workspace: Workspace) -> Iterator[None]:
    """Mark the workspace as in use, until the block ends."""
    folder = cache_folder(workspace.root) / workspace.active_jobs.name
    file = folder / f"{uuid.uuid4().hex}.lock"
    with ExitStack() as stack:
        stack.callback(file.unlink, missing_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            stack.enter_context(FileLock(file))
        stack.enter_context(slots_among_hosts(workspace.active_jobs, limit=_MOST_JOBS))
        yield


@contextmanager
def alone(workspace: Workspace) -> Iterator[None]:
    """Refuse if a job is using the workspace, and keep new ones waiting until the block ends."""
    folder = cache_folder(workspace.root) / workspace.active_jobs.name
    every_slot = slots_among_hosts(
        workspace.active_jobs, limit=_MOST_JOBS, occupy=_MOST_JOBS, timeout=_PATIENCE_SECONDS
    )
    with FileLock(folder.with_suffix(".lock")), ExitStack() as stack:
        try:
            for file in folder.glob("*.lock"):
                stack.enter_context(FileLock(file, timeout=0))
            stack.enter_context(every_slot)
        except TimeoutError:
            raise InputError(
                f"A job is using {workspace.root}. Try again when it has ended."
            ) from None
        yield
