"""A task's runs side by side: what the registry knows of them, shown in MLflow's table and DuckDB's."""

import json
from contextlib import suppress

from fairjudge.connectors.store.catalog import amend
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.registry import DECISION, find_champion, versions_of
from fairjudge.connectors.tracking.runs import EXPERIMENT, experiment_page, open_client

_VIEW = "mlflow.sharedViewState."
_TO_A_VIEW = "workflowType=machine_learning&viewStateShareKey="
_COLUMNS = {
    "tags": ("version", "is_champion", DECISION),
    "params": ("gap_verdict",),
    "metrics": ("balanced_accuracy", "accuracy", "dp_gap", "eo_gap"),
}


def mark_runs(workspace: Workspace, name: str) -> None:
    """Bring the marks on a task's runs up to date with the registry. Hold `release_lock` for it."""
    from mlflow.exceptions import MlflowException

    client = open_client(workspace)
    experiment = client.get_experiment_by_name(EXPERIMENT)
    if not (experiment and (versions := versions_of(workspace, name))):
        return
    champion = find_champion(workspace, name)
    search = f"tags.task = '{name}'"
    runs = client.search_runs([experiment.experiment_id], search)
    marked = {run.info.run_id: run.data.tags for run in runs}
    entries = {}
    for version, tags in versions.items():
        facts = {"task": name, "version": version.version, "is_champion": version == champion}
        entries[version.run_id] = facts | {"gate_decision": tags.get(DECISION)}
        with suppress(MlflowException):  # The run is deleted, or we may only read.
            for key, value in facts.items():
                if marked.get(version.run_id, {}).get(key) != str(value):
                    client.set_tag(version.run_id, key, value)
    amend(workspace, entries)
    if _VIEW + name not in experiment.tags:
        columns = [f"{kind}.`{key}`" for kind, keys in _COLUMNS.items() for key in keys]
        state = json.dumps({"searchFilter": search, "selectedColumns": columns})
        view = json.dumps({"name": name, "createdAt": experiment.creation_time, "state": state})
        with suppress(MlflowException):
            client.set_experiment_tag(experiment.experiment_id, _VIEW + name, view)


def task_pages(workspace: Workspace) -> dict[str, str]:
    """Give for each task the address at which MLflow's UI shows its runs."""
    experiment = open_client(workspace).get_experiment_by_name(EXPERIMENT)
    if not experiment:
        return {}
    page = f"{experiment_page(workspace, experiment.experiment_id)}/runs?{_TO_A_VIEW}"
    names = [key.removeprefix(_VIEW) for key in experiment.tags if key.startswith(_VIEW)]
    return {name: page + name for name in names}
