"""`fairjudge up` and `deploy`: a real Prefect server, MLflow's UI and real workers, on loopback."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from types import SimpleNamespace

import psutil
import pytest
import requests
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate, WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.events.schemas.automations import AutomationCore
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import Cancelling

import fairjudge
from fairjudge import FairjudgeError, ModelError, Settings
from fairjudge.cli import main
from fairjudge.connectors.orchestration.embedded import run_here
from fairjudge.flows.select import select_flow
from fairjudge.operations.deploy import definitions
from tests.support import ROOT, loans
from tests.support.server import eventually, free_port
from tests.support.task import Task

pytestmark = pytest.mark.slow

CPU, GPU = "fairjudge-cpu", "fairjudge-gpu"
IMPORT_PATH = os.pathsep.join([str(ROOT / "src"), str(ROOT)])
SECRET = "sk-never-to-be-seen"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pools")
    loans.write_csv(folder / "table.csv", loans.table())
    command = [sys.executable, "-m", "fairjudge", "up", "--json", "--workspace", folder / "w"]
    command += ["--port", free_port(), "--mlflow-port", free_port()]
    environment = os.environ | {"PREFECT_HOME": str(folder / "prefect"), "PYTHONPATH": IMPORT_PATH}
    environment |= {"FAIRJUDGE_API_KEY": SECRET, "HF_TOKEN": SECRET, "CALLS": str(folder / "calls")}
    environment |= {
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
        "CUDA_VISIBLE_DEVICES": "",
    }
    with (folder / "said").open("w") as said:
        up = subprocess.Popen(
            [*map(str, command)], env=environment, stdout=subprocess.PIPE, stderr=said
        )
    try:
        addresses = json.loads(up.stdout.readline() or pytest.fail((folder / "said").read_text()))
        with SyncPrefectClient(addresses["api"]) as client:
            yield SimpleNamespace(
                folder=folder, workspace=folder / "w", up=up, client=client, **addresses
            )
    finally:
        up.terminate()
        up.communicate(timeout=120)


@pytest.fixture(autouse=True)
def pointed(stack):
    with temporary_settings({PREFECT_API_URL: stack.api}):
        yield


def runs(stack, **criteria):
    found = stack.client.read_flow_runs(flow_run_filter=FlowRunFilter(**criteria))
    return sorted(found, key=lambda run: run.created)


def children(stack, parent):
    return runs(stack, parent_flow_run_id={"any_": [parent.id]})


def named(stack, name):
    return runs(stack, name={"any_": [name]})


def about(stack, route, run):
    wanted = {"flow_runs": {"id": {"any_": [str(run.id)]}}}
    return stack.client.request("POST", f"/{route}/filter", json=wanted).json()


def ended(stack, run):
    return eventually(lambda: (now := stack.client.read_flow_run(run.id)).state.is_final() and now)


def job(stack, method, model):
    settings = {
        "method": method,
        "model": f"python:tests.support.models:{model}",
        "compare": "none",
    }
    return (
        loans.TASK | settings | {"source": stack.folder / "table.csv", "workspace": stack.workspace}
    )


def run_with_gpu_pool(settings):
    """The parent runs in this process, which saves starting one on the CPU pool."""
    return run_here(select_flow, settings=Settings(**settings), pooled=True)


@contextmanager
def stuck(stack, run, method):
    """Start a run in a thread, and wait until its child is in the middle of a model call."""
    calls = stack.folder / "calls"
    calls.unlink(missing_ok=True)
    with ThreadPoolExecutor() as threads:
        outcome = threads.submit(copy_context().run, run, job(stack, method, "stuck"))
        eventually(
            lambda: (outcome.done() and outcome.result()) or (calls.exists() and calls.read_text())
        )
        [parent] = named(stack, f"{method} on table.csv")
        yield outcome, parent, children(stack, parent)[-1], psutil.Process(int(calls.read_text()))


def test_up_serves_both_uis_and_deploying_again_changes_nothing(stack, capsys):
    def registered():
        client = stack.client
        kinds = (client.read_work_pools(), client.read_deployments(), client.read_automations())
        return [sorted(str(entry.id) for entry in kind) for kind in kinds]

    assert "<html" in requests.get(stack.prefect, timeout=30).text
    assert "<html" in requests.get(stack.mlflow, timeout=30).text
    assert "No GPU was found" in (stack.folder / "said").read_text()
    sockets = [c for p in psutil.Process(stack.up.pid).children(True) for c in p.net_connections()]
    assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} == {"127.0.0.1"}
    before = registered()
    assert [len(kind) for kind in before] == [2, 3, 1]
    assert main(["deploy"]) == 0
    assert registered() == before
    port = stack.prefect.rpartition(":")[2]
    assert main(["up", "--port", port, "--workspace", str(stack.workspace)]) == 2
    assert "is in use" in capsys.readouterr().err


def test_a_scheduled_refresh_runs_each_stage_on_its_pool_and_goes_through_the_gate(stack):
    task = Task(stack.folder, method="random", schedule="* * * * *")
    task.write(loans.table(800))
    assert main(["deploy", str(task.file)]) == 0
    started = {"name": {"like_": "refresh"}, "start_time": {"is_null_": False}}
    [fired, *_] = eventually(lambda: runs(stack, **started))
    task.set(schedule=None)
    assert main(["deploy", str(task.file)]) == 0
    run = ended(stack, fired)
    assert run.state.name == "Promoted"
    assert run.work_pool_name == CPU
    assert run.auto_scheduled
    assert task.live() == 1
    hops = [(hop.name.split()[0], hop.work_pool_name) for hop in children(stack, run)]
    assert hops == [("evaluate", GPU), ("contest", GPU)]
    stages = {"ingest", "serialize", "select", "record", "gate"}
    assert eventually(lambda: stages <= {entry["name"] for entry in about(stack, "task_runs", run)})

    shown = {entry["key"]: entry["data"] for entry in about(stack, "artifacts", run)}
    run_id = task.client.get_prompt_version("loans", 1).tags["run_id"]
    note = task.client.get_run(run_id).data.tags["mlflow.note.content"]
    assert shown.keys() >= {"demonstrations", "metrics", "gate"}
    assert f"{stack.mlflow}/#/experiments/1/runs/{run_id}" in shown["mlflow-run"]
    assert f"{stack.prefect}/runs/flow-run/{run.id}" in note


def test_an_audit_task_is_deployed_with_its_schedule(stack):
    task = stack.folder / "watch.yaml"
    task.write_text("source: table.csv\nprediction: approved\ngroup: sex\nschedule: 0 3 1 1 *\n")
    assert main(["deploy", str(task), "--workspace", str(stack.workspace)]) == 0
    deployment = stack.client.read_deployment_by_name("fairjudge-audit/watch")
    run = ended(stack, stack.client.create_flow_run_from_deployment(deployment.id))
    assert run.state.name == "Completed"
    assert deployment.schedules[0].schedule.cron == "0 3 1 1 *"


def test_a_childs_failure_reaches_the_parent_and_the_user(stack):
    with pytest.raises(ModelError, match="the fuse blew"):
        run_with_gpu_pool(job(stack, "zero-shot", "raising"))
    [parent] = named(stack, "zero-shot on table.csv")
    assert [run.state.name for run in (parent, *children(stack, parent))] == ["Failed", "Failed"]


def test_cancelling_the_parent_stops_the_child(stack):
    def deployed(settings):
        return fairjudge.run(**settings, deployed=True)

    with stuck(stack, deployed, "random") as (outcome, parent, child, process):
        stack.client.set_flow_run_state(parent.id, Cancelling())
        assert [ended(stack, run).state.name for run in (parent, child)] == ["Cancelled"] * 2
        assert "ended as Cancelled" in str(outcome.exception(60))
        assert eventually(lambda: not process.is_running())


def test_a_dead_machine_fails_the_run(stack):
    [automation] = stack.client.read_automations()
    [defined] = definitions()["automations"]
    defined["trigger"]["within"] = 35  # Sooner, but still longer than between two heartbeats.
    stack.client.update_automation(automation.id, AutomationCore(**defined))
    with stuck(stack, run_with_gpu_pool, "balanced") as (outcome, parent, child, process):
        # Frozen, the run and all that watches over it are as silent as on a machine without power.
        family = psutil.Process(stack.up.pid).children(recursive=True)
        watchers = [ancestor for ancestor in process.parents() if ancestor in family]
        try:
            for frozen in (process, *watchers):
                frozen.suspend()
            assert ended(stack, child).state.name == "Crashed"
            assert automation.actions[0].message in str(outcome.exception(60))
            assert ended(stack, parent).state.name == "Failed"
        finally:
            process.kill()
            for frozen in watchers:
                frozen.resume()


def test_with_no_gpu_worker_the_run_says_so_and_fails(stack):
    stack.client.create_work_pool(WorkPoolCreate(name="empty", type="process"))
    deployment = stack.client.read_deployment_by_name("fairjudge-gpu-stage/deployed")
    stack.client.update_deployment(deployment.id, DeploymentUpdate(work_pool_name="empty"))
    with pytest.raises(FairjudgeError, match="No worker of the pool empty came online within 1 s"):
        run_with_gpu_pool(job(stack, "instruct", "counted") | {"worker_wait": 1})
    [parent] = named(stack, "instruct on table.csv")
    assert [run.state.name for run in children(stack, parent)] == ["Cancelled"]


def test_ctrl_c_stops_everything_and_no_key_was_stored(stack):
    family = psutil.Process(stack.up.pid).children(recursive=True)
    stack.up.send_signal(signal.SIGINT)
    assert stack.up.wait(90) == 0
    _, alive = psutil.wait_procs(family, timeout=10)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    files = [file for file in stack.folder.rglob("*") if file.is_file()]
    assert {"prefect.db", "mlflow.db", "worker-cpu.log"} <= {file.name for file in files}
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
