"""MLflow's registry: a task's versions, its champion, and the history of its releases."""

import json
import re
import tempfile
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairjudge.clock import now
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.packaging import VERSION_FILE
from fairjudge.connectors.tracking.runs import open_client
from fairjudge.core.prompts import ROW_SLOT, Prompt
from fairjudge.documents import Record
from fairjudge.model.file import CLASSIFIER_FILE, SavedClassifier
from fairjudge.model.head import threshold_of

ALIAS = "champion"
DECISION = "gate.decision"
REASON = "gate.reason"
LONGEST_PROMPT = 100_000
GATE = "the gate"
_PREFIX = "release."
_PENDING = "is_pending"


@dataclass(frozen=True)
class Version:
    """One registered prompt, with its model and the run that made both."""

    name: str
    version: int
    model_version: int
    run_id: str


def registry_template(prompt: Prompt) -> str:
    """A template whose `format(row=...)` in MLflow gives the prompt, whatever braces it holds."""
    if not re.search(r"\{[{%]|\{$", prompt.before + "\n" + prompt.after, re.MULTILINE):
        return prompt.fill(ROW_SLOT)

    def escaped(text: str) -> str:
        return re.sub(r"[{\r]", lambda mark: f"{{{{ {mark[0]!r} }}}}", text)

    # A block tag makes MLflow use Jinja. At the end, it also keeps a last line break.
    return f"{escaped(prompt.before)}{ROW_SLOT}{escaped(prompt.after)}{{% if false %}}{{% endif %}}"


def _how_to_use(saved: SavedClassifier) -> dict[str, str]:
    """Return the tags without which the prompt alone gives other answers than the run's."""
    threshold = threshold_of(saved.head, saved.offsets or [0.0] * len(saved.labels))
    tags = {
        "labels": json.dumps(saved.labels, ensure_ascii=False),
        "label_words": json.dumps(saved.label_words, ensure_ascii=False),
        "row_format": saved.row_format.with_slots(),
        "offsets": json.dumps(saved.offsets),
        "threshold": None if saved.model_settings.get("scoring") == "text" else threshold,
        "model": saved.model_settings["model"],
        "system": saved.model_settings.get("system"),
        "head": saved.head and "This prompt alone gives no answers. Use the registered model.",
    }
    return {name: str(value)[:LONGEST_PROMPT] for name, value in tags.items() if value is not None}


def register(
    workspace: Workspace, name: str, saved: SavedClassifier, run_id: str, verdicts: dict[str, Any]
) -> Version:
    """Add a run's prompt and its model as new versions. No alias moves."""
    from mlflow.exceptions import MlflowException

    client = open_client(workspace)
    run = client.get_run(run_id).info
    model_name = f"{name}-model"
    with lock_at(workspace.lock_file("registry")):
        # `register_prompt` and the calls that link one would also open a store in the current folder.
        for create, new in (
            (client.create_prompt, name),
            (client.create_registered_model, model_name),
        ):
            try:
                create(new)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        source = f"{run.artifact_uri}/model"
        tags = {key: value for key, value in verdicts.items() if value}
        headline = saved.verdict and saved.verdict["headline"]
        model = client.create_model_version(model_name, source, run_id, tags, description=headline)
        tags |= {"run_id": run_id, "model_version": str(model.version), **_how_to_use(saved)}
        registered = client.create_prompt_version(name, registry_template(saved.prompt), tags=tags)
    link = [{"name": name, "version": str(registered.version)}]
    client.set_tag(run_id, "mlflow.linkedPrompts", json.dumps(link))
    version = _version(registered)
    client.log_dict(run_id, asdict(version), f"model/data/classifier/{VERSION_FILE}")
    client.update_run(run_id, name=f"{name} v{version.version}: {run.run_name}")
    return version


def _version(prompt: Any) -> Version:
    tags = prompt.tags
    return Version(prompt.name, int(prompt.version), int(tags["model_version"]), tags["run_id"])


def versions_of(workspace: Workspace, name: str) -> dict[Version, dict[str, str]]:
    """Return the versions, oldest first, each with its tags."""
    client = open_client(workspace)
    if client.get_prompt(name) is None:
        return {}
    page = client.search_prompt_versions(name)
    prompts = list(page)
    while page.token:
        page = client.search_prompt_versions(name, page_token=page.token)
        prompts += page
    prompts.sort(key=lambda prompt: int(prompt.version))
    # A version that someone added by hand has no run and no model.
    return {_version(prompt): dict(prompt.tags) for prompt in prompts if "run_id" in prompt.tags}


def find_champion(workspace: Workspace, name: str) -> Version | None:
    """Return the version that is served: the one whose model has the alias."""
    versions = {str(version.model_version): version for version in versions_of(workspace, name)}
    if not versions:
        return None
    aliases = open_client(workspace).get_registered_model(f"{name}-model").aliases
    return versions.get(str(aliases.get(ALIAS)))


def aliased_prompt_version(workspace: Workspace, name: str) -> int | None:
    """Return the version of the prompt that has the alias, which should be the champion's."""
    from mlflow.exceptions import MlflowException

    try:
        prompt = open_client(workspace).get_prompt_version_by_alias(name, ALIAS)
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return None
        raise
    return int(prompt.version) if prompt else None


def set_champion(workspace: Workspace, version: Version) -> None:
    """Move the model's alias, which decides who is champion, and then the prompt's."""
    client = open_client(workspace)
    client.set_registered_model_alias(f"{version.name}-model", ALIAS, str(version.model_version))
    client.set_prompt_alias(version.name, ALIAS, version.version)


def annotate(workspace: Workspace, version: Version, tags: dict[str, str]) -> None:
    """Put tags on a version's prompt and on its model."""
    client = open_client(workspace)
    for key, value in tags.items():
        client.set_prompt_version_tag(version.name, version.version, key, value)
        client.set_model_version_tag(
            f"{version.name}-model", str(version.model_version), key, value
        )


def classifier_of(workspace: Workspace, version: Version) -> SavedClassifier:
    """Read a version's classifier from the artifacts of its run."""
    with tempfile.TemporaryDirectory() as folder:
        with suppress(OSError):  # Reading then names the missing file.
            open_client(workspace).download_artifacts(version.run_id, CLASSIFIER_FILE, folder)
        return SavedClassifier.read(Path(folder))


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
