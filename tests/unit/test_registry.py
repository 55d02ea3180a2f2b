"""Releases in a real MLflow store, without a flow."""

import json
import shutil
import tarfile
from pathlib import Path

import mlflow
import pytest
from mlflow import MlflowClient

import fairjudge
from fairjudge import pyfunc
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.packaging import log_model
from fairjudge.connectors.tracking.runs import open_client, tracked_run
from fairjudge.model.file import SavedClassifier
from tests.support.runs import query

ARCHIVE = Path(__file__).parents[1] / "released" / "stored_2e41b0a.tar.gz"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """It has the task loans.yaml, whose version 1 is the champion and whose version 2 is not."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path / "workspace")


def history():
    entries = fairjudge.status("loans.yaml")["history"]
    return [(entry["action"], entry["version"]) for entry in entries]


@pytest.mark.parametrize(
    "write", ["set_registered_model_tag", "set_registered_model_alias", "set_prompt_alias"]
)
def test_a_command_that_is_killed_and_repeated_counts_once(workspace, monkeypatch, write):
    before = history()
    real = getattr(MlflowClient, write)

    def last_write(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    for command, arguments in ((fairjudge.promote, [2]), (fairjudge.rollback, [])):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(MlflowClient, write, last_write)
            command("loans.yaml", *arguments)
        fairjudge.status("loans.yaml")
        command("loans.yaml", *arguments)
    status = fairjudge.status("loans.yaml")
    assert history() == [*before, ("promote", 2), ("rollback", 1)]
    assert status["champion"]["version"] == 1
    assert status["aliases_agree"]


def test_the_served_model_is_the_champion_whichever_alias_is_moved_by_hand(workspace):
    client = open_client(workspace)
    client.set_prompt_alias("loans", "champion", 2)
    status = fairjudge.status("loans.yaml")
    assert status["champion"]["version"] == 1
    assert not status["aliases_agree"]

    client.set_registered_model_alias("loans-model", "champion", "2")
    status = fairjudge.status("loans.yaml")
    assert status["champion"]["version"] == 2
    assert status["aliases_agree"]


def test_the_runs_of_an_earlier_release_show_their_version_and_follow_the_champion(workspace):
    def marks():
        listed = "SELECT task, version, is_champion FROM runs WHERE task = 'loans' ORDER BY version"
        [view] = [v for key, v in client.get_experiment("1").tags.items() if key.endswith(".loans")]
        search = json.loads(json.loads(view)["state"])["searchFilter"]
        runs = client.search_runs(["1"], search, order_by=["tags.version"])
        return query(workspace.root, listed), [run.data.tags["is_champion"] for run in runs]

    client = open_client(workspace)
    decisions = [(version["decision"],) for version in fairjudge.status("loans.yaml")["versions"]]
    in_catalog = "SELECT gate_decision FROM runs WHERE task = 'loans' ORDER BY version"
    assert query(workspace.root, in_catalog) == decisions
    assert marks() == ([("loans", 1, True), ("loans", 2, False)], ["True", "False"])
    fairjudge.promote("loans.yaml", 2)
    assert marks() == ([("loans", 1, False), ("loans", 2, True)], ["False", "True"])
    client.delete_run(fairjudge.status("loans.yaml")["champion"]["run_id"])
    fairjudge.rollback("loans.yaml")
    assert marks() == ([("loans", 1, True), ("loans", 2, False)], ["True"])


@pytest.mark.parametrize("has_blank_store", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_workspace_that_is_deleted_and_made_again_has_no_runs(
    tmp_path, monkeypatch, has_blank_store
):
    if not has_blank_store:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for _ in range(2):
        workspace = Workspace(tmp_path / "w")
        with tracked_run(workspace, "a run", {}):
            assert len(open_client(workspace).search_runs(["1"])) == 1
        shutil.rmtree(workspace.root)


def test_logging_a_model_stores_an_example_and_loads_no_model(workspace, monkeypatch):
    loaded = []
    monkeypatch.setattr(pyfunc, "_load_pyfunc", lambda *given, **_: loaded.append(given))
    fairjudge.status("loans.yaml")  # It mends a moved workspace's paths.
    with tracked_run(workspace, "a run", {}) as run_id:
        log_model(workspace, run_id, SavedClassifier.read(Path("runs/judge-plus")))
    [folder] = workspace.mlflow_artifacts.glob(f"{run_id}/artifacts/model")
    assert loaded == []
    assert len(mlflow.models.Model.load(str(folder)).load_input_example(str(folder))) == 1
