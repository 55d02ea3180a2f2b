"""The README, and the guides that start servers or run a study."""

import json
import os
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


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_guide_to_production(tmp_path, prefect_url):
    """The embedded server stands in for `fairjudge up`, which test_pools.py starts."""
    port = free_port()
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": programs, "PYTHONPATH": str(ROOT)}
    services = []
    replies = []

    def run(line):
        if line.startswith("export "):
            name, value = line.removeprefix("export ").replace("$PWD", str(tmp_path)).split("=")
            environment[name] = value
        elif line.startswith("mlflow "):
            services.append(Service("model", shlex.split(line), environment, tmp_path))
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/ping"), services)
        elif line.startswith("curl "):
            replies.extend(json.loads(subprocess.check_output(line, shell=True))["predictions"])
        elif line != "fairjudge up":
            with temporary_settings({PREFECT_API_URL: environment.get("PREFECT_API_URL")}):
                docs.run_fairjudge(line)

    docs.follow("docs/tutorial.md")
    addresses = {"5001": port, "http://127.0.0.1:4200/api": prefect_url}
    try:
        docs.follow("docs/guides/production.md", run, replacing=addresses)
    finally:
        stop_all(services)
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
