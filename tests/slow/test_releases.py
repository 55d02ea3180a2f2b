"""A task's life: a real Prefect server, MLflow's registry, and `mlflow models serve`."""

import json
import os
import sys
from pathlib import Path

import mlflow
import pytest
import requests
from prefect.client.orchestration import SyncPrefectClient

import fairjudge
from fairjudge import InputError
from fairjudge.cli import main
from fairjudge.connectors.orchestration.processes import Service, answers, stop_all, wait_until
from tests.support import loans
from tests.support.server import free_port
from tests.support.task import Task

pytestmark = pytest.mark.slow
ROW = dict(zip(*loans.table(1), strict=True))


def model(name):
    return f"python:tests.support.loans:{name}"


def test_promotion_rollback_and_manual_approval(tmp_path, prefect_url, monkeypatch, capsys):
    task, rows = Task(tmp_path, method="random", omega=0.1), loans.table(6003)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{task.workspace}/mlflow.db")

    def served():
        anyway = {"anyway": True}  # Version 1 gives every row one answer.
        champion = mlflow.pyfunc.load_model("models:/loans-model@champion", model_config=anyway)
        return champion.predict(ROW)["version"][0]

    def refresh(count, **changes):
        found = task.refresh(rows[:count], **changes)
        flow_run = task.client.get_run(found["challenger"]["run_id"]).data.tags[
            "prefect_flow_run_id"
        ]
        with SyncPrefectClient(prefect_url) as client:
            state = client.read_flow_run(flow_run).state
        return found, (state.name, state.is_completed())

    assert refresh(6000, model=model("reluctant"))[1] == ("Refused, no champion", False)
    assert (refresh(6000, model=model("hasty"))[1], served()) == (("Promoted", True), 2)
    with pytest.raises(InputError, match="no earlier champion"):
        fairjudge.rollback(task.file)
    better, state = refresh(6000, model=model("steady"))
    assert (state[0], served(), better["decisions_changed"]["changed"] > 0) == ("Promoted", 3, True)

    assert main(["rollback", str(task.file), "--reason", "complaints", "--by", "on call"]) == 0
    held, state = refresh(6001)
    assert (state[0], served(), "rollback by on call" in held["reason"]) == ("Waiting", 2, True)
    assert fairjudge.status(task.file)["held"]
    fairjudge.promote(task.file, 4)
    assert served() == task.live() == 4

    assert (refresh(6002, model=model("model"), approval="manual")[1][0], served()) == (
        "Waiting",
        4,
    )
    assert task.refresh()["decision"] == "unchanged"
    assert (main(["promote", str(task.file), "5"]), served()) == (0, 5)
    assert (fairjudge.rollback(task.file)["version"], fairjudge.rollback(task.file)["version"]) == (
        4,
        2,
    )

    task.client.set_registered_model_alias("loans-model", "champion", "1")
    capsys.readouterr()
    assert main(["status", str(task.file), "--json"]) == 0
    status = json.loads(capsys.readouterr().out)
    assert status["champion"]["version"] == served() == 1
    assert not status["aliases_agree"]
    decisions = ["refused", "promoted", "promoted", "waiting", "waiting"]
    assert [version["decision"] for version in status["versions"]] == decisions
    assert (status["history"][2]["reason"], status["last_refresh"]["decision"]) == (
        "complaints",
        "unchanged",
    )
    assert main(["status", str(task.file)]) == 0
    assert "The aliases disagree" in capsys.readouterr().out
    tags = task.client.get_model_version("loans-model", "1").tags
    assert (tags["verdict"], tags["gate.decision"]) == ("unusable", "refused")
    assert len({run.info.run_name for run in task.client.search_runs(["1"])}) == 5


def test_a_server_takes_every_form_for_a_champion_whose_module_is_gone(tmp_path):
    (tmp_path / "lender.py").write_text(
        "from lender_rules import level\n"
        "def model(prompts, labels): return [[0, level(p.rsplit('\\n')[-1])] for p in prompts]"
    )
    (tmp_path / "lender_rules.py").write_text(
        "import re\n"
        "def level(row): return int(re.search(r'(\\d+)000', row)[1]) - 55 + 99 * ('01234' in row)"
    )
    shown = ["zip", "income", "sex"]
    task = Task(tmp_path, method="random", model="python:lender:model", feature=shown)
    task.refresh(loans.table())
    for file in tmp_path.glob("lender*.py"):
        file.unlink()
    port = free_port()
    serve = f"mlflow models serve -m models:/loans-model@champion --env-manager local --port {port}"
    environment = {"MLFLOW_TRACKING_URI": f"sqlite:///{task.workspace}/mlflow.db"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server, url = (
        Service("served", [*serve.split(), "--host", "127.0.0.1"], environment, tmp_path),
        f"http://127.0.0.1:{port}",
    )
    try:
        wait_until(lambda: answers(f"{url}/ping"), [server])
        body = {"inputs": [{"zip": "01234", "income": 72000, "sex": "Female"}]}
        [reply] = requests.post(f"{url}/invocations", json=body, timeout=60).json()["predictions"]
        assert [reply[key] for key in ("answer", "threshold", "version")] == ["yes", 0.5, 1]
        rows = [["01234", 10000, "Male"], ["02100", 10000, "Male"], [None] * 3]
        records = [dict(zip(shown, row, strict=True)) for row in rows]
        bodies = [
            {"json": {"inputs": records}},
            {"json": {"inputs": dict(zip(shown, zip(*rows, strict=True), strict=True))}},
            {"json": {"instances": records}},
            {"json": {"dataframe_records": records}},
            {"json": {"dataframe_split": {"columns": shown, "data": rows}}},
            {"data": loans.delimited([shown, *rows]), "headers": {"Content-Type": "text/csv"}},
        ]
        for body in bodies:
            text = requests.post(f"{url}/invocations", timeout=60, **body).text
            assert "NaN" not in text
            assert [one["answer"] for one in json.loads(text)["predictions"]] == ["yes", "no", None]
        for body in ({"inputs": str(task.source)}, {"inputs": {"zip": "01234"}}):
            refusal = requests.post(f"{url}/invocations", json=body, timeout=60)
            assert (refusal.status_code, "column" in refusal.json()["message"]) == (400, True)
    finally:
        stop_all([server])
