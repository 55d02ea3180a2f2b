"""The refresh and its gate, in this process. `test_pools.py` has them on real workers."""

import os
import zlib
from pathlib import Path

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairjudge import InputError, Settings
from fairjudge.pipeline.ingest.stage import store_rows
from fairjudge.tasks.opening import open_job
from tests.support import loans, models
from tests.support.loans import with_column
from tests.support.mock_server import Mock
from tests.support.runs import own_predictions
from tests.support.server import events_named, eventually, serve
from tests.support.task import Task


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_a_row_keeps_its_split_as_the_file_grows_and_is_rearranged(tmp_path_factory, seed):
    folder, rng = tmp_path_factory.mktemp("splits"), np.random.default_rng(seed)
    header, *rows = with_column("id", lambda n, row: f"r{n}", loans.table(300))

    def splits(table):
        task = Settings(
            source=loans.write_csv(folder / "t.csv", table), **loans.TASK, workspace=folder
        )
        with open_job(task) as job:
            found = job.workspace.read(store_rows(job)).to_pylist()
        return {dict(row["features"])["id"]: row["split"] for row in found}

    before = splits([header, *rows[: rng.integers(50, 250)]])
    order = rng.permutation(len(header))
    changed = with_column(
        "rate", lambda n, row: str(float(row[4])), [header, *rng.permutation(rows).tolist()]
    )
    changed = with_column("approved", lambda n, row: row[7] if n % 9 else "yes", changed)
    assert before.items() <= splits([[row[i] for i in order] for row in changed]).items()


def test_only_new_work_is_done_and_no_juror_becomes_a_test_row(tmp_path):
    task, rows = Task(tmp_path), loans.table(500)
    first = task.refresh(rows[:401])
    assert (first["decision"], first["champion"], task.live()) == ("promoted", None, 1)
    assert (
        task.client.get_prompt_version("loans", 1).template
        == Path(first["out"], "prompt.txt").read_text()
    )

    task.source.write_bytes(loans.delimited(rows[:401], ";").encode("utf-16"))
    assert task.refresh(schedule="0 3 * * *")["decision"] == "unchanged"
    models.embedded.clear()
    second = task.refresh([rows[0], *rows[:0:-1]])
    assert 50 < len(models.embedded) < 100
    assert second["champion"]["rows"] == second["challenger"]["rows"] > first["challenger"]["rows"]
    assert task.live() == (2 if second["decision"] == "promoted" else 1)
    with duckdb.connect(task.workspace / "fairjudge.duckdb", read_only=True) as catalog:
        used = "SELECT text FROM jury UNION SELECT text FROM candidates"
        assert catalog.sql(f"SELECT * FROM predictions WHERE text IN ({used})").fetchall() == []


def test_the_gate_promotes_refuses_and_raises_the_alarm(tmp_path, prefect_url):
    task, rows = Task(tmp_path, method="random", max_gap=0.5), loans.table(2500)
    assert task.refresh(rows, model="python:tests.support.loans:reluctant")["decision"] == "refused"
    assert task.refresh(model="python:tests.support.loans:model")["decision"] == "promoted"
    worse = task.refresh(model="python:tests.support.loans:careless")
    assert (worse["decision"], task.live()) == ("refused", 2)
    assert "is not above the champion's" in worse["reason"]
    assert (
        task.client.get_run(worse["challenger"]["run_id"]).data.tags["gate.reason"]
        == worse["reason"]
    )

    richer_men = with_column(
        "income", lambda n, row: str(int(row[3]) + 60_000 * (1 if row[1] == "Male" else 0)), rows
    )
    drifted = task.refresh(richer_men, model="python:tests.support.loans:model")
    assert (drifted["decision"], drifted["challenger"]["verdict"] == "met", task.live()) == (
        "refused",
        False,
        2,
    )
    assert drifted["champion"]["gap"] > 0.5
    [event] = eventually(
        lambda: events_named(prefect_url, "fairjudge.champion.gap-exceeded", "loans"), 30
    )
    assert (event["payload"]["gap"], event["payload"]["replaced"]) == (
        drifted["champion"]["gap"],
        False,
    )


def guessing(prompts, labels):
    return [[0, zlib.crc32(prompt.encode()) / 2**32 - 0.5] for prompt in prompts]


def test_the_gate_takes_no_prompt_that_its_own_report_rules_out(tmp_path):
    task, rows = Task(tmp_path, method="random"), loans.table(2500)
    found = task.refresh(rows, model=f"python:{__name__}:guessing")
    assert (found["decision"], "better than guessing" in found["reason"]) == ("refused", True)

    rows = with_column("part", lambda n, row: ["train", "validation", "test"][n % 3], rows)
    richer = {("test", "Male"): 60_000}
    rows = with_column(
        "income", lambda n, row: str(int(row[3]) + richer.get((row[8], row[1]), 0)), rows
    )
    found = task.refresh(rows, model=loans.SMALL["model"], split_column="part", max_gap=0.35)
    assert (found["decision"], found["challenger"]["verdict"]) == ("refused", "not met")
    assert "test rows" in found["reason"]


def test_a_broken_source_fails_and_leaves_the_live_prompt(tmp_path):
    task, rows = Task(tmp_path, method="random"), loans.table(500)
    task.refresh(rows[:401])
    whole = loans.delimited(rows).encode()
    for content, message in [
        (loans.delimited(rows[:200]).encode(), "down from 400"),
        (whole[:-3], "middle of a line"),
        (b"", "empty"),
        (loans.delimited([row[1:] for row in rows]).encode(), "now has no column age"),
    ]:
        task.source.write_bytes(content)
        os.utime(task.source, (0, 0))
        with pytest.raises(InputError, match=message):
            task.refresh()
    assert (task.live(), len(list(task.client.search_prompt_versions("loans")))) == (1, 1)


def test_a_new_export_date_moves_no_row_and_a_lost_registry_is_noticed(tmp_path):
    task = Task(tmp_path, method="random", drop="exported", max_train_rows=200)
    tested = []
    for day in ("2024-01-01", "2024-02-01"):
        found = task.refresh(with_column("exported", lambda n, row, day=day: day))
        tested.append(own_predictions(found)["row_id"].tolist())
    assert tested[0] == tested[1]
    assert task.refresh()["decision"] == "unchanged"
    (task.workspace / "mlflow.db").unlink()
    assert (task.refresh()["decision"], task.live()) == ("promoted", 1)


def test_each_side_is_scored_with_its_own_model(tmp_path):
    task = Task(tmp_path, method="random")
    first = task.refresh(loans.table())
    with serve(Mock()) as url:
        found = task.refresh(model="m", base_url=url, max_calls=999, server="vllm")
    assert (found["champion"], found["challenger"]["collapsed"]) == (first["challenger"], True)


def test_a_task_keeps_the_name_that_it_had(tmp_path):
    task = Task(tmp_path, method="random", name="task")
    task.refresh(loans.table())
    del task.values["name"]
    task.file = tmp_path / "кредиты.yaml"
    assert [task.refresh()[key] for key in ("name", "decision")] == ["task", "unchanged"]
