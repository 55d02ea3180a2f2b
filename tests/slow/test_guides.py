"""The README, and the guides that start servers or run a study."""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import PREFECT_API_URL, temporary_settings

import fairjudge
from fairjudge.connectors.orchestration.processes import Service, answers, stop_all, wait_until
from tests.support import ROOT, docs
from tests.support.server import free_port

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def reader(tmp_path, monkeypatch):
    docs.start_in(tmp_path, monkeypatch)


def test_the_readme_runs_the_method_of_the_paper():
    def run(line):
        if line.startswith("fairjudge run"):  # Its other commands are the tutorial's.
            docs.run_fairjudge(line)

    docs.follow("README.md", run)
    assert json.loads(Path("paper/result.json").read_text())["settings"]["method"] == "judge"


def test_the_guide_to_studies(tmp_path, capsys):
    def run(line):
        docs.run_fairjudge(line)
        if "--dry-run" in line:
            assert list(tmp_path.glob("fairjudge-workspace/cache/**/*")) == []
            assert "has 3 cells. They need about" in capsys.readouterr().out

    docs.follow("docs/guides/study.md", run, replacing={"seeds: [0, 1, 2]": "seeds: [0]"})
    assert json.loads(Path("first/study.json").read_text())["failed"] == []
    assert "judge" in Path("first/tables.md").read_text()


def follow_with_a_server(page, replacing):
    """Return the replies that the page's `curl` gets. RUN_ID is that of the run in `moderator`."""
    port = free_port()
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": programs, "PYTHONPATH": str(ROOT)}
    services = []
    replies = []

    def run(line):
        if "RUN_ID" in line:
            result = json.loads(Path("moderator/result.json").read_text())
            line = line.replace("RUN_ID", result["mlflow_run_id"])
        if line.startswith("export "):
            name, value = line.removeprefix("export ").replace("$PWD", str(Path.cwd())).split("=")
            environment[name] = value
        elif line.startswith("mlflow "):
            services.append(Service("model", shlex.split(line), environment, Path.cwd()))
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/ping"), services)
        elif line.startswith("curl "):
            replies.extend(json.loads(subprocess.check_output(line, shell=True))["predictions"])
        elif line != "fairjudge up":
            with temporary_settings({PREFECT_API_URL: environment.get("PREFECT_API_URL")}):
                docs.run_fairjudge(line)

    try:
        docs.follow(page, run, replacing={"5001": port} | replacing)
    finally:
        stop_all(services)
    return replies


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_guide_to_moderation_with_the_real_readers(capsys):
    runpy.run_path(str(ROOT / "examples/posts.py"))
    [reply] = follow_with_a_server("docs/guides/moderation.md", {})
    assert reply["answer"] == "rude"
    assert capsys.readouterr().out.count("Its accuracy is unknown, because too few") == 1
    result = json.loads(Path("moderator/result.json").read_text())
    assert result["cross_validation"]["judged"] == 60
    assert result["metrics"]["balanced_accuracy"] > 0.8


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_guide_to_production(prefect_url):
    """The embedded server stands in for `fairjudge up`, which test_pools.py starts."""
    docs.follow("docs/tutorial.md")
    address = {"http://127.0.0.1:4200/api": prefect_url}
    replies = follow_with_a_server("docs/guides/production.md", address)
    with SyncPrefectClient(prefect_url) as client:
        [task] = [entry for entry in client.read_deployments() if "people" in entry.name]
        client.delete_deployment(task.id)  # Other tests share this server.
    assert [entry.schedule.cron for entry in task.schedules] == ["0 3 * * *"]
    [reply] = replies
    assert reply["answer"] == "high"
    assert reply["version"] == 2
    status = fairjudge.status("people.yaml")
    assert status["champion"]["version"] == 2
    assert not status["held"]
    assert [batch["rows"] for batch in status["batches"]] == [1000]
    assert len(status["history"]) == 4
