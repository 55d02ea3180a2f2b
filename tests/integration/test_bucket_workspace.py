"""A workspace in a bucket, used from one process. `tests/slow/test_hosts.py` has several."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from prefect import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings

import fairjudge
from fairjudge import InputError
from fairjudge.addresses import place_of
from fairjudge.cli import main
from fairjudge.connectors.models.servers.http import CallCount
from fairjudge.connectors.store import activity
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.disk import free
from fairjudge.connectors.store.files import on_disk
from fairjudge.connectors.store.locks import lock_at, slots_among_hosts
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.runs import open_client, tracking_uri
from tests.support import loans


@pytest.fixture
def shared_server(prefect_url, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    with temporary_settings({PREFECT_API_URL: prefect_url}):
        yield


def test_only_one_thread_holds_a_lock_at_a_time(bucket):
    counter = place_of(f"{bucket}/counter")
    counter.write_text("0")

    def add(_):
        with lock_at(counter.with_suffix(".lock")):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(12)))
    assert counter.read_text() == "12"


def test_another_host_waits_for_a_lock(bucket, shared_server):
    place = place_of(f"{bucket}/a.lock")
    with lock_at(place), pytest.raises(TimeoutError), slots_among_hosts(place, timeout=0.5):
        pass
    with slots_among_hosts(place, timeout=60):
        pass


def test_nothing_is_freed_while_another_host_has_a_job(
    bucket, shared_server, tmp_path, monkeypatch
):
    workspace = Workspace(place_of(f"{bucket}/team"))
    with holding(workspace), holding(workspace), monkeypatch.context() as another_host:
        another_host.setenv("XDG_CACHE_HOME", str(tmp_path))
        another_host.setattr(activity, "_PATIENCE_SECONDS", 0.5)
        with pytest.raises(InputError, match="A job is using"):
            free(workspace, ["scores"])
    assert free(workspace, ["scores"]) == 0


def test_processes_share_one_cap_on_calls(bucket):
    first, second = CallCount(), CallCount()
    assert first.take(5)
    first.share_through(place_of(f"{bucket}/a.calls"))
    second.folder = first.folder
    assert [count.take(5) for count in (second, first) * 3] == [True] * 4 + [False] * 2


def test_the_local_copy_follows_the_bucket(bucket):
    file = place_of(f"{bucket}/a")
    for text in ("old", "new"):
        file.write_text(text)
        assert on_disk(file).read_text() == text


@pytest.mark.slow
def test_a_run_in_a_bucket_equals_a_local_one_and_is_not_done_twice(
    bucket, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    file, root = loans.write_csv(tmp_path / "loans.csv", loans.table()), f"{bucket}/team"
    own = loans.TASK | loans.SMALL | {"compare": "none", "flip_rows": 0}
    with pytest.raises(InputError, match="Set MLFLOW_TRACKING_URI"):
        fairjudge.run(file, **own, workspace=root)
    local = fairjudge.run(file, **own, workspace="w")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/w/mlflow.db")
    first = fairjudge.run(file, **own, workspace=root)
    assert main(["disk", "--workspace", root, "--free", "leftovers"]) == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "w" / "another host"))
    again = fairjudge.run(file, **own, workspace=root)
    assert local["metrics"] == first["metrics"] == again["metrics"]
    assert [run["cost"]["prompts_scored"] > 0 for run in (first, again)] == [True, False]
    assert main(["report", first["out"], "--redact"]) == 0
    assert bucket not in place_of(f"{first['out']}/report-redacted.html").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["loans.csv", "w"]

    catalog = place_of(f"{root}/fairjudge.duckdb")
    (tmp_path / "copy.duckdb").write_bytes(catalog.read_bytes())
    with duckdb.connect(tmp_path / "copy.duckdb", read_only=True) as connection:
        connection.register_filesystem(catalog.fs)
        assert connection.sql("SELECT count(DISTINCT run_id) FROM metrics").fetchall() == [(2,)]


@pytest.mark.parametrize("flag", ["--workspace", "--out"])
def test_a_bucket_that_is_not_there_gets_one_message(s3, tmp_path, monkeypatch, capsys, flag):
    monkeypatch.chdir(tmp_path)
    loans.write_csv(tmp_path / "a.csv", loans.table())
    command = ["audit", "a.csv", "--prediction", "approved", "--group", "sex"]
    assert main([*command, flag, "s3://no-such-bucket/team"]) == 2
    assert "Cannot use s3://no-such-bucket/team" in capsys.readouterr().err


def test_a_flow_takes_its_locks_on_the_shared_server_and_gives_them_back(
    bucket, shared_server, tmp_path, monkeypatch
):
    file = loans.write_csv(tmp_path / "a.csv", loans.table())
    open_client(Workspace(tmp_path / "w"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(Workspace(tmp_path / "w")))
    monkeypatch.chdir(tmp_path)
    audit = fairjudge.audit(file, prediction="approved", group="sex", workspace=f"{bucket}/team")
    assert place_of(f"{audit['out']}/report.html").is_file()
    with get_client(sync_client=True) as prefect:
        limits = prefect.read_global_concurrency_limits(limit=100)
    assert {limit.active_slots for limit in limits if limit.name.startswith("fairjudge-")} == {0}
