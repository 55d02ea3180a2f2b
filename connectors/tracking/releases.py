"""Who made which version the champion, when and why. It is kept as tags of NAME-model."""

import json
from dataclasses import asdict, dataclass

from filelock import FileLock

from fairjudge.clock import now
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.registry import Version, find_champion, set_champion
from fairjudge.connectors.tracking.runs import open_client

GATE = "the gate"
_PREFIX = "release."


@dataclass(frozen=True)
class Release:
    action: str
    """`promote` or `rollback`."""
    version: int
    previous: int | None
    by: str
    when: str
    reason: str


def release_lock(workspace: Workspace) -> FileLock:
    """Held from reading who is champion until the aliases have moved."""
    return FileLock(workspace.lock_file("release"))


def history_of(workspace: Workspace, name: str) -> list[Release]:
    """Oldest first."""
    tags = open_client(workspace).get_registered_model(f"{name}-model").tags
    return [Release(**json.loads(tags[key])) for key in sorted(tags) if key.startswith(_PREFIX)]


def hold_in(history: list[Release]) -> Release | None:
    """The rollback that keeps the gate from promoting, until someone promotes."""
    return history[-1] if history and history[-1].action == "rollback" else None


def release(workspace: Workspace, version: Version, action: str, by: str, reason: str) -> Release:
    """Move both aliases. The record comes first, so that a rollback that is cut short still holds."""
    champion = find_champion(workspace, version.name)
    made = Release(
        action, version.version, champion.version if champion else None, by, now(), reason
    )
    key = f"{_PREFIX}{len(history_of(workspace, version.name)) + 1:05}"
    client = open_client(workspace)
    client.set_registered_model_tag(f"{version.name}-model", key, json.dumps(asdict(made)))
    set_champion(workspace, version)
    return made
