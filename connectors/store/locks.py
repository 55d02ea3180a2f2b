"""Locks that end with their holder, even one that is killed.

On a disk, a lock is a file's. A bucket has no locks, so there each host locks a file of its own,
and the hosts take turns through a concurrency limit of the Prefect server that they share.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import cache_folder, digest

# The slots of a dead host are free again after this time, the shortest that Prefect allows.
_LEASE_SECONDS = 60


@contextmanager
def lock_at(place: Place) -> Iterator[None]:
    """Wait until no other process or thread holds the lock, and hold it until the block ends."""
    with FileLock(cache_folder(place.parent) / place.name), slots_among_hosts(place):
        yield


@contextmanager
def slots_among_hosts(
    place: Place, *, limit: int = 1, occupy: int = 1, timeout: float | None = None
) -> Iterator[None]:
    """Occupy some of the `limit` slots of a place in a bucket, or raise `TimeoutError`.

    It does nothing on a disk, or with no Prefect server to share.
    """
    if isinstance(place, Path) or not _has_shared_server():
        yield
        return
    from prefect import get_client
    from prefect.concurrency.sync import concurrency
    from prefect.exceptions import ObjectAlreadyExists

    name = f"fairjudge-{digest(str(place))}"
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.upsert_global_concurrency_limit_by_name(name, limit)
    with concurrency(name, occupy, timeout_seconds=timeout, lease_duration=_LEASE_SECONDS):
        yield


def _has_shared_server() -> bool:
    """The settings are read anew, because the current ones may name an embedded server."""
    from prefect.settings import Settings

    return bool(Settings().api.url)
