"""A deployed task reads from PostgreSQL and writes back to it, and a worker dies half way."""

import os
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import Crashed

import fairjudge
from fairjudge.cli import main
from tests.support import ROOT, applications
from tests.support.hosts import kill
from tests.support.server import eventually
from tests.support.services import PASSWORD

pytestmark = pytest.mark.slow

# An operator's trigger holds the writer in the middle of the second day's rows.
STALL = """
CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END';
CREATE TRIGGER stall BEFORE INSERT ON decided FOR EACH ROW WHEN (NEW.id = 'A2-500')
  EXECUTE FUNCTION stall()
"""
WAITING = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"


def test_after_a_killed_worker_the_next_run_leaves_each_row_once(postgres, prefect_url, tmp_path):
    def arrive(day):
        rows = applications.table(1000, seed=day).drop(columns="repaid")
        postgres.execute("INSERT INTO applied VALUES (%s, %s, %s, %s, %s)", rows.values.tolist())

    def start_worker():
        run = client.create_flow_run_from_deployment(deployment.id)
        command = [sys.executable, "-m", "prefect", "worker", "start", "--pool", "fairjudge-cpu"]
        environment = os.environ | {"PREFECT_API_URL": prefect_url, "PYTHONPATH": str(ROOT / "src")}
        with (tmp_path / "worker.log").open("a") as log:
            worker = subprocess.Popen(
                [*command, "--run-once"], env=environment, cwd=tmp_path, stdout=log, stderr=log
            )
        workers.append(worker)
        return run

    address = postgres.address
    task = applications.write_task(tmp_path, f"{address}?table=applied", f"{address}?table=decided")
    postgres.execute("CREATE TABLE applied (id text, sex text, income int, debt int, region text)")
    arrive(1)
    fairjudge.refresh(task)
    assert main(["predict", str(task)]) == 0
    arrive(2)
    postgres.execute(STALL)
    with temporary_settings({PREFECT_API_URL: prefect_url}):
        assert main(["deploy", str(task)]) == 0

    workers = []
    with SyncPrefectClient(prefect_url) as client:
        deployment = client.read_deployment_by_name("fairjudge-predict/loans")
        try:
            with psycopg.connect(address) as holder:
                holder.execute("SELECT pg_advisory_xact_lock(7)")
                killed = start_worker()
                eventually(lambda: postgres.execute(WAITING))
                kill(workers[0])
            assert postgres.execute("SELECT count(*) FROM decided") == [(1000,)]
            # The automation does this after 90 seconds, as test_pools.py shows.
            client.set_flow_run_state(killed.id, Crashed(), force=True)
            run = start_worker()
            eventually(lambda: client.read_flow_run(run.id).state.is_final())
            assert client.read_flow_run(run.id).state.name == "Steady"
        finally:
            for worker in workers:
                kill(worker)
            for kind in ("predict", "refresh"):  # Other tests share this server.
                client.delete_deployment(
                    client.read_deployment_by_name(f"fairjudge-{kind}/loans").id
                )

    assert deployment.schedules[0].schedule.cron == "0 6 * * *"
    decided = postgres.execute("SELECT id FROM decided ORDER BY id")
    assert decided == postgres.execute("SELECT id FROM applied ORDER BY id")
    stored = [*tmp_path.rglob("*"), *Path(os.environ["PREFECT_HOME"]).rglob("*")]
    leaks = [file for file in stored if file.is_file() and PASSWORD.encode() in file.read_bytes()]
    assert leaks == [task]
