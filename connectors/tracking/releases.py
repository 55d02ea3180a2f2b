"""Who made which version the champion, when and why. It is kept as tags of NAME-model."""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass

from fairjudge.clock import now
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.registry import Version, find_champion, set_champion, versions_of
from fairjudge.connectors.tracking.runs import open_client
from fairjudge.documents import Record

GATE = "the gate"
_PREFIX = "release."
_PENDING = "is_pending"


@dataclass(frozen=True)
class Release:
    action: str
    """`promote` or `rollback`."""
    version: int
    previous: int | None
    by: str
    when: str
    reason: str


def release_lock(workspace: Workspace) -> AbstractContextManager[None]:
    """Hold this from reading who is champion until the aliases have moved."""
    return lock_at(workspace.lock_file("release"))


def history_of(workspace: Workspace, name: str) -> list[Release]:
    """Return the finished releases, oldest first."""
    return [Release(**entry) for entry in _entries(workspace, name) if _PENDING not in entry]


def hold_in(history: list[Release]) -> Release | None:
    """Return the rollback that keeps the gate from promoting, until someone promotes."""
    return history[-1] if history and history[-1].action == "rollback" else None


def release(workspace: Workspace, version: Version, action: str, by: str, reason: str) -> Release:
    """Make `version` the champion. Its entry in the history is pending until the aliases have moved."""
    champion = find_champion(workspace, version.name)
    previous = champion.version if champion else None
    made = Release(action, version.version, previous, by, now(), reason)
    number = len(history_of(workspace, version.name)) + 1
    _write_entry(workspace, version.name, number, asdict(made) | {_PENDING: True})
    finish_release(workspace, version.name)
    return made


def finish_release(workspace: Workspace, name: str) -> Release | None:
    """Carry out and return the pending release, which is there if its command was cut short."""
    versions = {version.version: version for version in versions_of(workspace, name)}
    entries = _entries(workspace, name) if versions else []
    if (
        not entries
        or not entries[-1].pop(_PENDING, False)
        or entries[-1]["version"] not in versions
    ):
        return None
    set_champion(workspace, versions[entries[-1]["version"]])
    _write_entry(workspace, name, len(entries), entries[-1])
    return Release(**entries[-1])


def _entries(workspace: Workspace, name: str) -> list[Record]:
    tags = open_client(workspace).get_registered_model(f"{name}-model").tags
    return [json.loads(tags[key]) for key in sorted(tags) if key.startswith(_PREFIX)]


def _write_entry(workspace: Workspace, name: str, number: int, entry: Record) -> None:
    key = f"{_PREFIX}{number:05}"
    open_client(workspace).set_registered_model_tag(f"{name}-model", key, json.dumps(entry))
