"""Chosen prompts in MLflow's registry: the prompt NAME, and the model NAME-model that applies it."""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from fairjudge.connectors.store.classifier_file import CLASSIFIER_FILE, SavedClassifier
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.runs import open_client

ALIAS = "champion"
DECISION, REASON = "gate.decision", "gate.reason"
LONGEST_PROMPT = 100_000


@dataclass(frozen=True)
class Version:
    """One registered prompt, with its model and the run that made both."""

    name: str
    version: int
    model_version: int
    run_id: str


def register(workspace: Workspace, name: str, prompt: str, run_id: str) -> Version:
    """Add a run's prompt and its model as new versions. No alias moves."""
    from mlflow.exceptions import MlflowException

    client, model_name = open_client(workspace), f"{name}-model"
    with FileLock(workspace.lock_file("registry")):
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
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        model = client.create_model_version(model_name, source, run_id)
        tags = {"run_id": run_id, "model_version": str(model.version)}
        registered = client.create_prompt_version(name, prompt, tags=tags)
    link = [{"name": name, "version": str(registered.version)}]
    client.set_tag(run_id, "mlflow.linkedPrompts", json.dumps(link))
    return _version(registered)


def _version(prompt: Any) -> Version:
    tags = prompt.tags
    return Version(prompt.name, int(prompt.version), int(tags["model_version"]), tags["run_id"])


def versions_of(workspace: Workspace, name: str) -> dict[Version, dict[str, str]]:
    """Oldest first, each with its tags."""
    client = open_client(workspace)
    if client.get_prompt(name) is None:
        return {}
    prompts = sorted(client.search_prompt_versions(name), key=lambda prompt: int(prompt.version))
    # A version that someone added by hand has no run and no model.
    return {_version(prompt): dict(prompt.tags) for prompt in prompts if "run_id" in prompt.tags}


def find_champion(workspace: Workspace, name: str) -> Version | None:
    from mlflow.exceptions import MlflowException

    try:
        prompt = open_client(workspace).get_prompt_version_by_alias(name, ALIAS)
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return None
        raise
    return _version(prompt) if prompt else None


def set_champion(workspace: Workspace, version: Version) -> None:
    """The prompt's alias decides who is champion; the model's follows it."""
    client = open_client(workspace)
    client.set_prompt_alias(version.name, ALIAS, version.version)
    client.set_registered_model_alias(f"{version.name}-model", ALIAS, str(version.model_version))


def annotate(workspace: Workspace, version: Version, tags: dict[str, str]) -> None:
    """Put tags on a version of the prompt."""
    client = open_client(workspace)
    for key, value in tags.items():
        client.set_prompt_version_tag(version.name, version.version, key, value)


def classifier_of(workspace: Workspace, version: Version) -> SavedClassifier:
    """From the artifacts of the version's run."""
    with tempfile.TemporaryDirectory() as folder:
        with suppress(OSError):  # Reading then names the missing file.
            open_client(workspace).download_artifacts(version.run_id, CLASSIFIER_FILE, folder)
        return SavedClassifier.read(Path(folder))
