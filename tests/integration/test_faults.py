"""Nothing is lost: kills, a full disk, damaged files, and shared and moved workspaces."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import mlflow
import pytest
from prefect import flow

import fairjudge
from fairjudge import InputError, ModelError
from fairjudge.cli import main
from fairjudge.connectors.orchestration.embedded import run_here
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.runs import run_page
from fairjudge.tasks.stage import stage
from tests.support import ROOT, loans, models
from tests.support.models import flags
from tests.support.runs import query, tracking
from tests.support.server import serve

JOB = loans.TASK | loans.SMALL | {"compare": "none"}

# Dies as its first table of steps is about to take its name.
DYING = """
import os, pathlib, signal, sys
from fairjudge.cli import main
replace = pathlib.Path.replace
def dying(partial, path):
    if path.name.startswith("steps-"):
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(partial, path)
pathlib.Path.replace = dying
main(sys.argv[1:])
"""


def essence(result):
    return {name: result[name] for name in ("jury", "demonstrations", "steps", "metrics")}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return loans.write_csv(tmp_path_factory.mktemp("calm") / "loans.csv", loans.table())


@pytest.fixture(scope="module")
def calm(table):
    """The result of a run that nothing disturbed. Its workspace is then moved."""
    result = fairjudge.run(table, **JOB, workspace=table.with_name("old"))
    table.with_name("old").rename(table.with_name("moved"))
    return result


@pytest.fixture
def moved(calm, table, tmp_path):
    return shutil.copytree(table.with_name("moved"), tmp_path / "new place")


@pytest.mark.slow
def test_after_kill_9_the_same_command_continues(calm, table, tmp_path, prefect_url):
    command = [sys.executable, "-c", DYING, "run", table, *flags(JOB), "--workspace", tmp_path]
    environment = os.environ | {"PREFECT_API_URL": prefect_url}
    assert subprocess.run(command, env=environment, cwd=ROOT).returncode == -9
    result = fairjudge.run(table, **JOB, workspace=tmp_path)
    assert essence(result) == essence(calm)
    assert result["cost"]["stages"]["select"]["prompts_scored"] == 0
    statuses = sorted(run.info.status for run in tracking(tmp_path).search_runs(["1"]))
    assert statuses == ["FINISHED", "KILLED"]


@pytest.mark.slow
def test_a_full_disk_or_ctrl_c_at_each_stage(calm, table, tmp_path, monkeypatch, capsys):
    files = ["rows-", "texts-", "cache/embeddings", "embeddings-", "jury-", "candidates-"]
    files += ["cache/scores", "demonstrations-", "metrics-", "report.html", "fairjudge.duckdb"]
    full_disk = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    replace = Path.replace

    def failing(partial, path):
        if files and files[0] in str(path):
            files.pop(0)
            raise full_disk if len(files) % 2 else KeyboardInterrupt
        return replace(partial, path)

    monkeypatch.setattr(Path, "replace", failing)
    command = ["run", str(table), *flags(JOB), "--workspace", str(tmp_path), "--json"]
    while files:
        status = main(command)
        is_full = len(files) % 2 == 1
        assert status == (1 if is_full else 130)
        assert ("The disk is full" in capsys.readouterr().err) == is_full
    assert main(command) == 0
    result = json.loads(capsys.readouterr().out)
    assert essence(result) == essence(calm)
    assert result["cost"]["prompts_scored"] == 0
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.slow
def test_two_runs_share_a_workspace_whose_catalog_is_held_open(table, moved, prefect_url):
    command = [sys.executable, "-m", "fairjudge", "run", table, "--json", *flags(JOB)]
    command += ["--workspace", moved, "--seed", "7"]
    options = {"env": os.environ | {"PREFECT_API_URL": prefect_url}, "cwd": ROOT}
    with duckdb.connect(moved / "fairjudge.duckdb"):
        jobs = [subprocess.Popen(command, **options, stdout=subprocess.PIPE) for _ in range(2)]
        first, second = (json.loads(job.communicate(timeout=300)[0]) for job in jobs)
    assert essence(first) == essence(second)
    assert {first["registry"]["version"], second["registry"]["version"]} == {2, 3}
    assert query(moved, "SELECT count(DISTINCT run_id) FROM predictions") == [(3,)]


def test_a_moved_workspace_opens_whole(calm, table, moved, monkeypatch):
    assert main(["disk", "--workspace", str(moved)]) == 0
    sql = "SELECT count(*), any_value(out) FROM predictions JOIN runs USING (run_id)"
    [(rows, out)] = query(moved, sql)
    assert rows == calm["data"]["splits"]["test"]
    assert Path(out, "prompt.txt").exists()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{moved}/mlflow.db")
    assert "{{row}}" in mlflow.artifacts.load_text(f"runs:/{calm['mlflow_run_id']}/prompt.txt")
    assert mlflow.pyfunc.load_model("models:/loans-model/1").metadata.flavors
    assert not table.with_name("old").exists()


def test_a_rerun_asks_nothing_and_sends_nothing_to_a_proxy(calm, table, moved, monkeypatch):
    asked = []
    models.embedded.clear()
    with serve(lambda path, *_: asked.append(path) or (502, {}, b"")) as proxy:
        for name, value in {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        again = fairjudge.run(table, **JOB, workspace=moved)
    assert essence(again) == essence(calm)
    assert again["cost"]["prompts_scored"] == 0
    assert models.embedded == []
    assert asked == []


def test_freeing_disk_space_loses_no_result(calm, moved, capsys):
    def disk(*kinds):
        status = main(
            ["disk", "--json", "--workspace", str(moved), *(f"--free={k}" for k in kinds)]
        )
        printed, said = capsys.readouterr()
        return json.loads(printed)["bytes"] if status == 0 else said

    (moved / "tables" / f".{'d' * 32}.partial").write_bytes(bytes(5000))
    users = ["tables/sales-2024.parquet", "logs/app.log", "downloads/acs/notes.txt"]
    users += [".draft.partial", "cache/scores/mine.parquet", "handoffs/monday.json"]
    for name in users:
        (moved / name).parent.mkdir(parents=True, exist_ok=True)
        (moved / name).write_text("mine")
    before = disk()
    assert min(before["scores"], before["embeddings"], before["leftovers"]) >= 5000
    assert "should be one of" in disk("tables")
    with holding(Workspace(moved)):
        assert "A job is using" in disk("scores")
    after = disk("scores", "embeddings", "leftovers", "logs", "downloads")
    assert [(moved / name).read_text() for name in users] == ["mine"] * len(users)
    assert after == before | {"scores": 0, "embeddings": 0, "leftovers": 0}
    assert query(moved, "SELECT count(*) FROM jury") == [(len(calm["jury"]),)]


def test_only_passing_faults_are_retried(monkeypatch):
    monkeypatch.setattr("fairjudge.tasks.stage.RETRY_SECONDS", [0.01, 0.01])
    faults = [ConnectionResetError(), ModelError("the fuse blew"), ModelError("never raised")]

    @stage
    def ask():
        raise faults.pop(0)

    with pytest.raises(ModelError, match="the fuse blew"):
        run_here(flow(lambda: ask(), name="retries"))
    assert len(faults) == 1


def test_a_password_stays_out_of_the_link_to_mlflow(calm, moved, monkeypatch):
    monkeypatch.setenv("FAIRJUDGE_MLFLOW_UI", "https://me:hunter2@127.0.0.1:9/mlflow/")
    link = run_page(Workspace(moved), calm["mlflow_run_id"])
    assert link == f"https://127.0.0.1:9/mlflow/#/experiments/1/runs/{calm['mlflow_run_id']}"


def test_damaged_files_are_made_again_or_named(calm, table, moved, capsys):
    damaged = [
        "records/*",
        "tables/*s-*.json",
        "tables/jury-*",
        "cache/scores/*/*",
        "location.json",
    ]
    for pattern in damaged:
        for file in moved.glob(pattern):
            file.write_bytes(b"")
    next(moved.glob("tables/unlabelled-*")).unlink()
    (moved / "mlflow.db").unlink()
    assert essence(fairjudge.run(table, **JOB, workspace=moved)) == essence(calm)
    assert "is damaged, so DuckDB does not show its run" in capsys.readouterr().err
    assert main(["disk", "--free", "leftovers", "--workspace", str(moved)]) == 2
    (moved / "mlflow.db").write_text("no database")
    with pytest.raises(InputError, match=r"mlflow.db is damaged"):
        fairjudge.run(table, **JOB, workspace=moved)
