"""Two workers that share only a bucket, a database, Prefect and MLflow with this process, the client.

The tests depend on their order.
"""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from types import SimpleNamespace

import mlflow
import pandas as pd
import psutil
import pytest
import yaml
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.settings import PREFECT_API_URL, temporary_settings

import fairjudge
from fairjudge.addresses import place_of
from fairjudge.cli import main
from fairjudge.connectors.orchestration.processes import answers
from tests.support import in_memory, loans
from tests.support.hosts import Hosts
from tests.support.server import eventually, free_port
from tests.support.services import PASSWORD

pytestmark = pytest.mark.slow

HEADER, *ROWS = loans.table(700)
MODEL = '''
import os, re, time
from pathlib import Path

def score(prompts, labels):
    """Leaves a mark at home, and waits while `hold` lies there."""
    home = Path(os.environ["HOME"])
    (home / "asked").touch()
    while (home / "hold").exists():
        time.sleep(0.1)
    incomes = [int(re.findall(r"(\\d+)000\\b", prompt)[-1]) for prompt in prompts]
    return [[0, (income - 55) / 25] for income in incomes]
'''
OWN = loans.TASK | {"model": "python:mine:score", "method": "random", "k": 2, "prompt": "p.txt"}
OWN |= {"compare": "none", "flip_rows": 0, "table": "loans"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, s3, postgres):
    ports = {name: free_port() for name in ("prefect", "mlflow")}
    api = f"http://127.0.0.1:{ports['prefect']}/api"
    tracking = f"http://127.0.0.1:{ports['mlflow']}"
    shared = {"PREFECT_API_URL": api, "MLFLOW_TRACKING_URI": tracking}
    shared |= {"PREFECT_WORKER_QUERY_SECONDS": "2", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    hosts = Hosts(tmp_path_factory.mktemp("hosts"), ["client", "cpu", "gpu", *ports], shared)
    here = hosts.homes["client"]
    (here / "mine.py").write_text(MODEL)
    (here / "p.txt").write_text("Loans:\n{{examples}}\n{{row}}\nApproved:")
    postgres.execute(f"CREATE TABLE loans ({' text, '.join(HEADER)} text)")
    postgres.execute(f"INSERT INTO loans VALUES ({', '.join(['%s'] * len(HEADER))})", ROWS[:600])
    root = f"{s3.new_bucket()}/team"
    task = OWN | {"source": postgres.address, "workspace": root}
    (here / "loans.yaml").write_text(yaml.safe_dump(task))
    try:
        loopback = ["--host", "127.0.0.1", "--port"]
        hosts.start("prefect", "prefect", "server", "start", *loopback, ports["prefect"])
        store = ["--backend-store-uri", "sqlite:///mlflow.db", "--workers", 1]
        hosts.start("mlflow", "mlflow", "server", *store, *loopback, ports["mlflow"])
        eventually(lambda: answers(f"{api}/health") and answers(f"{tracking}/health"), 300)
        with (
            pytest.MonkeyPatch.context() as patch,
            temporary_settings({PREFECT_API_URL: api}),
            SyncPrefectClient(api) as client,
        ):
            patch.chdir(here)
            patch.setenv("HOME", str(here))
            patch.setenv("MLFLOW_TRACKING_URI", tracking)
            patch.setenv("PREFECT_API_URL", api)
            assert main(["deploy", "loans.yaml"]) == 0
            worker = ["prefect", "worker", "start", "--type", "process", "--pool"]
            cpu = hosts.start("cpu", *worker, "fairjudge-cpu", PGPASSWORD=PASSWORD)
            hosts.start("gpu", *worker, "fairjudge-gpu")
            yield SimpleNamespace(hosts=hosts, client=client, here=here, root=root, cpu=cpu)
    finally:
        hosts.stop_all()


def named(stack, name):
    return stack.client.read_flow_runs(flow_run_filter=FlowRunFilter(name={"like_": name}))


def test_a_deployed_refresh_and_a_second_at_once_promote_one_champion(stack):
    deployment = stack.client.read_deployment_by_name("fairjudge-refresh/loans")
    run = stack.client.create_flow_run_from_deployment(deployment.id)

    def state():
        return stack.client.read_flow_run(run.id).state

    eventually(lambda: named(stack, "evaluate for") or state().is_final(), 300)
    assert fairjudge.refresh("loans.yaml")["decision"] == "unchanged"
    eventually(lambda: state().is_final())
    assert state().name == "Promoted"
    assert len(fairjudge.status("loans.yaml")["versions"]) == 1
    assert [name for name, home in stack.hosts.homes.items() if (home / "asked").exists()] == [
        "gpu"
    ]

    served = mlflow.pyfunc.load_model("models:/loans-model@champion")
    new = pd.DataFrame(ROWS[600:], columns=HEADER)
    assert list(served.predict(new)["prediction"]) == list(new["income"].astype(int) > 55000)


def test_a_run_outlasts_its_database_and_a_pause_of_the_bucket(stack, s3, postgres):
    gpu = stack.hosts.homes["gpu"]
    (gpu / "asked").unlink(missing_ok=True)
    (gpu / "hold").touch()
    settings = OWN | {"seed": 1, "name": "once", "max_gap": 0.3}
    where = {"workspace": stack.root, "out": "out", "deployed": True}
    with ThreadPoolExecutor() as threads:
        run = threads.submit(
            copy_context().run, fairjudge.run, postgres.address, **settings, **where
        )
        eventually(lambda: run.done() or (gpu / "asked").exists(), 300)
        postgres.stop()  # The run has its snapshot.
        s3.stop()
        (gpu / "hold").unlink()
        try:
            eventually(lambda: run.done() or "Could not connect" in stack.hosts.said("gpu"))
        finally:
            s3.start()
            postgres.start()
        result = run.result()
    expected = in_memory.run(postgres.address, **settings).result
    for key in ("metrics", "demonstrations", "data"):
        assert result[key] == expected[key]
    assert json.loads((stack.here / "out" / "result.json").read_text()) == result


def test_a_prediction_of_the_clients_own_file_is_shared_among_workers(stack):
    loans.write_csv(stack.here / "new.csv", [HEADER, *ROWS])
    stack.client.request("PATCH", "/work_pools/fairjudge-gpu", json={"concurrency_limit": 2})
    where = ["--out", f"{stack.root}/a.csv", "--workspace", stack.root, "--deployed"]
    assert main(["predict", "out", "new.csv", *where]) == 0
    lines = list(
        csv.DictReader(place_of(f"{stack.root}/a.csv").read_text("utf-8-sig").splitlines())
    )
    assert [int(line["row_id"]) for line in lines] == list(range(len(ROWS)))
    assert [int(line["prediction"]) for line in lines] == [int(row[3]) > 55000 for row in ROWS]
    assert len(named(stack, "predict new.csv")) == 2


def test_a_study_of_the_clients_own_files_is_deployed(stack):
    loans.write_csv(stack.here / "studied.csv", [HEADER, *ROWS])
    settings = {name: OWN[name] for name in (*loans.TASK, "k", "prompt")}
    study = {"datasets": "studied.csv", "models": OWN["model"], "methods": "random", "plot": "none"}
    (stack.here / "s.yaml").write_text(yaml.safe_dump(study | {"settings": settings}))
    document = fairjudge.study("s.yaml", out="study", workspace=stack.root, deployed=True)
    assert document["failed"] == []
    assert (stack.here / "study" / "tables.md").is_file()
    assert len(list(stack.here.glob("study/cells/*/result.json"))) == 1


def test_the_password_is_nowhere_and_nothing_sent_is_left(stack):
    # Prefect keeps a job's environment in a private file, until just after the run has ended.
    eventually(lambda: not psutil.Process(stack.cpu.pid).children())
    root = place_of(stack.root)
    assert [folder.name for folder in (root / "sent").iterdir()] == ["refresh-loans"]
    files = [file for file in stack.here.parent.rglob("*") if file.is_file()]
    assert {"prefect.db", "mlflow.db"} <= {file.name for file in files}
    holders = [file for file in files if PASSWORD.encode() in file.read_bytes()]
    assert holders == [stack.here / "loans.yaml"]
    objects = root.fs.cat(root.fs.find(root.path))
    assert [name for name, content in objects.items() if PASSWORD.encode() in content] == []
