"""A task's champion answers batches, and each is compared with the rows that it was fitted on."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairjudge
from fairjudge.cli import main
from fairjudge.connectors.orchestration.embedded import run_here
from fairjudge.flows.predict import predict_flow
from tests.support import applications
from tests.support.server import last_state


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    assert fairjudge.refresh(applications.write_task(folder))["decision"] == "promoted"
    return folder


@pytest.fixture
def task(fitted, tmp_path, monkeypatch):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "loans.yaml"


def score(rows, *flags):
    rows.to_csv("new.csv", index=False)
    return main(["predict", "loans.yaml", *flags])


def decisions():
    return pd.read_sql_table("decisions", "sqlite:///bank.sqlite")


def test_steady_batches_are_written_and_shown_over_time(task, capsys):
    monday, tuesday = applications.table(1500, seed=1), applications.table(1500, seed=2)
    for rows in (monday, monday, pd.concat([monday, tuesday])):
        assert score(rows) == 0
    status = fairjudge.status(task)
    written = decisions()
    rates = written[1500:].groupby("sex")["prediction"].mean()
    assert len(written) == 3000
    assert set(written["version"]) == {1}
    assert [batch["outcome"] for batch in status["batches"]] == ["steady", "steady"]
    assert status["batches"][1]["gap"] == pytest.approx(np.ptp(rates))
    assert Path(status["plot"]).read_bytes().startswith(b"\x89PNG")
    assert main(["status", "loans.yaml"]) == 0
    assert capsys.readouterr().out.count("UTC  steady") == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"income": lambda rows: rows["income"] * 100}, "income is empty, unreadable or far"),
        ({"debt": lambda rows: rows["debt"] // 1000}, "debt is about 0.001 times as large"),
        ({"region": None}, "region is empty, unreadable or far from all known values in 100%"),
    ],
)
def test_broken_rows_after_many_good_ones_write_nothing(task, change, message, capsys):
    good = applications.table(2000, seed=1)
    assert score(good) == 0
    assert score(pd.concat([good, applications.table(100, seed=2).assign(**change)])) == 2
    assert message in capsys.readouterr().err
    assert len(decisions()) == 2000
    assert fairjudge.status(task)["batches"][-1]["outcome"] == "broken feed"


def test_rows_given_by_hand_are_checked_too_unless_anyway(task, capsys):
    rows = applications.table(200, seed=1).assign(debt=0).drop(columns="sex")
    assert score(rows, "--out", "a.parquet", "new.csv") == 2
    assert "debt is 0 in nearly all rows" in capsys.readouterr().err
    assert not Path("a.parquet").exists()
    assert score(rows, "new.csv", "--anyway") == 0
    assert len(capsys.readouterr().out.splitlines()) == 201


def test_an_emptied_group_is_drift_since_it_spoils_no_answer(task):
    assert score(applications.table(200, seed=1).assign(sex=None)) == 0
    [batch] = fairjudge.status(task)["batches"]
    assert batch["outcome"] == "drifted"
    assert batch["gap"] is None


def test_prefect_shows_a_broken_limit_and_a_broken_feed_as_failed(task, prefect_url):
    states = []
    unfair = applications.table(3000, seed=2, lead_of_men=0.6)
    in_cents = applications.table(100, seed=3).eval("income = income * 100")
    for rows in (applications.table(300, seed=1), unfair, unfair, in_cents):
        rows.to_csv("new.csv", index=False)
        run_here(predict_flow, task_file=task, overrides={})
        states.append(last_state(prefect_url))
    assert states == [
        ("COMPLETED", "Steady"),
        ("FAILED", "Limit broken"),
        ("COMPLETED", "Nothing new"),
        ("FAILED", "Broken feed"),
    ]
    assert len(decisions()) == 3300


def test_a_source_in_cents_promotes_nothing_and_stays_red(task, prefect_url):
    applications.write_source(Path(), applications.table(4000).eval("income = income * 100"))
    outcome = fairjudge.refresh(task)
    assert outcome["decision"] == "waiting"
    assert "new rows look broken: income" in outcome["reason"]
    assert outcome["live_version"] == 1
    assert last_state(prefect_url) == ("FAILED", "Waiting, broken feed")
    fairjudge.refresh(task)
    assert last_state(prefect_url) == ("FAILED", "Unchanged, broken feed")


@pytest.mark.slow
def test_after_a_batch_that_lacks_a_column_a_better_challenger_waits(task):
    assert score(applications.table(100, seed=1).drop(columns="income")) == 2
    outcome = fairjudge.refresh(task, method="blend", model=None, miss_cost=8)
    assert outcome["decision"] == "waiting"
    assert "The last batch" in outcome["reason"]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("", "does not say what to answer"),
        ("predict: new.csv", "does not say what to answer"),
        ("predict: {rows: new.csv, out: a.csv}", "each batch would replace a file"),
        ("predict: {rows: new.csv, out: d, shedule: x}", "Did you mean schedule?"),
        ("predict: {rows: new.csv, out: d, schedule: daily}", "should be a cron expression"),
    ],
)
def test_a_faulty_section_is_refused(section, message, tmp_path, capsys):
    (tmp_path / "task.yaml").write_text(f"source: loans.csv\n{section}")
    assert main(["predict", str(tmp_path / "task.yaml")]) == 2
    assert message in capsys.readouterr().err
