"""The refresh and its gate, in this process. `test_pools.py` has them on real workers."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient

import fairjudge
from fairjudge import InputError
from fairjudge.cli import main
from fairjudge.connectors.orchestration.embedded import run_here
from fairjudge.flows.predict import predict_flow
from fairjudge.flows.refresh import refresh_flow
from tests.support import loans, models
from tests.support.loans import with_column
from tests.support.runs import gpu_pool_in_this_process, own_predictions, query
from tests.support.server import events_named, eventually, last_state
from tests.support.task import Task

ROWS = loans.table(1000)


def exported_on(day, rows):
    return with_column("exported", lambda n, row: f"2024-01-{day:02}", rows)


@pytest.fixture(scope="module")
def promoted(tmp_path_factory):
    """A task after its first refresh, which was cut short while it promoted, and then repeated."""
    task = Task(tmp_path_factory.mktemp("task"), max_gap=0.6, drop="exported", max_train_rows=520)
    task.set(unlabelled="others.csv")
    task.write([row[:-1] for row in [ROWS[0], *loans.table(1300)[1001:]]], "others.csv")
    move_alias = MlflowClient.set_registered_model_alias

    def last_write(*arguments):
        move_alias(*arguments)
        raise RuntimeError("power cut")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MlflowClient, "set_registered_model_alias", last_write)
        with pytest.raises(RuntimeError, match="power cut"):
            task.refresh(exported_on(1, ROWS[:801]))
    return task, task.refresh()


@pytest.fixture
def task(promoted, tmp_path):
    """A copy of that task, to change."""
    shutil.copytree(promoted[0].file.parent, tmp_path, dirs_exist_ok=True)
    return Task(tmp_path, **promoted[0].values)


def test_a_refresh_that_was_cut_short_is_repeated_as_one(promoted):
    task, outcome = promoted
    status = fairjudge.status(task.file)
    assert outcome["decision"] == "promoted"
    assert outcome["champion"] is None
    assert task.live() == 1
    assert [version["decision"] for version in status["versions"]] == ["promoted"]
    assert [release["action"] for release in status["history"]] == ["promote"]
    marks = "SELECT task, version, gate_decision, is_champion FROM runs"
    assert query(task.workspace, marks) == [(status["name"], 1, "promoted", True)]


def test_the_champion_is_the_prompt_that_the_gate_judged(promoted):
    task, outcome = promoted
    out = Path(outcome["out"])
    confirmation = json.loads((out / "result.json").read_text())["confirmation"]
    assert task.client.get_prompt_version("loans", 1).template == (out / "prompt.txt").read_text()
    assert json.loads((out / "gate.json").read_text()) == outcome
    assert outcome["challenger"]["rows_by_source"] == confirmation["rows_by_source"]
    assert outcome["challenger"]["gap"] == pytest.approx(confirmation["gap"])


def test_mlflow_and_duckdb_show_the_reports_gap(promoted):
    task, outcome = promoted
    result = json.loads(Path(outcome["out"], "result.json").read_text())
    gap, on_test_rows = result["confirmation"]["gap"], result["metrics"]["dp_gap"]
    logged = task.client.get_run(result["mlflow_run_id"]).data.metrics
    stored = dict(
        query(task.workspace, "SELECT metric, value FROM latest.metrics WHERE method = 'judge'")
    )
    assert gap != pytest.approx(on_test_rows)
    for figures in (logged, stored):
        assert figures["dp_gap"] == pytest.approx(gap)
        assert figures["test/dp_gap"] == pytest.approx(on_test_rows)
    assert logged["gate/challenger_gap"] == pytest.approx(gap)
    assert logged["interval/dp_gap_high"] == pytest.approx(result["confirmation"]["high"])
    for group in result["held_out"]["groups"]:
        assert logged[f"group/{group['group']}/rows"] == group["rows"]


def test_predict_with_a_task_file_answers_with_its_champion(promoted, task, tmp_path, capsys):
    for name, classifier in {"run": promoted[1]["out"], "task": task.file}.items():
        out = tmp_path / f"{name}.csv"
        assert main(["predict", str(classifier), str(task.source), "--out", str(out)]) == 0
    by_task = pd.read_csv(tmp_path / "task.csv")
    assert set(by_task.pop("version")) == {1}
    assert by_task.equals(pd.read_csv(tmp_path / "run.csv"))
    task.set(name="another")
    assert main(["predict", str(task.file), str(task.source)]) == 2
    assert "another has no champion" in capsys.readouterr().err


def test_scheduled_scoring_hands_a_champions_model_to_the_gpu_pool(task, monkeypatch):
    handed_off = gpu_pool_in_this_process(monkeypatch)
    monkeypatch.setattr("fairjudge.connectors.orchestration.pools.capacity_of", lambda pool: 1)
    task.write([ROWS[0], *ROWS[801:]], "new.csv")
    task.set(predict={"rows": "new.csv", "out": "decisions"})
    batch = run_here(predict_flow, task_file=task.file, overrides={}, pooled=True)
    assert handed_off == ["answer_parts"]
    assert batch["outcome"] == "steady"
    assert batch["score_drift"] is not None
    assert len(pd.read_parquet(task.file.with_name("decisions"))) == 200


def test_another_form_of_the_same_table_is_no_change(task):
    rows = exported_on(1, ROWS[:801])
    task.source.write_bytes(loans.delimited([rows[0], *rows[:0:-1]], ";").encode("utf-16"))
    os.utime(task.source, (0, 0))
    assert task.refresh(schedule="0 3 * * *")["decision"] == "unchanged"


def test_a_refresh_and_a_study_show_how_the_file_was_read(task, capsys):
    task.source.write_bytes(loans.delimited(exported_on(1, ROWS[:801]), ",").encode("cp1252"))
    os.utime(task.source, (0, 0))
    task.refresh()
    assert capsys.readouterr().err.count("is not in UTF-8") == 1
    study = {"datasets": "loans.yaml", "models": loans.SMALL["model"], "methods": "random"}
    task.file.with_name("study.yaml").write_text(json.dumps(study | {"seeds": [0, 1]}))
    fairjudge.study(task.file.with_name("study.yaml"), dry_run=True, workspace=task.workspace)
    assert capsys.readouterr().err.count("is not in UTF-8") == 1


def test_a_broken_source_fails_and_leaves_the_champion(task):
    with pytest.raises(InputError, match="down from 800"):
        task.refresh(exported_on(1, ROWS[:200]))
    with pytest.raises(InputError, match="has no column approved"):
        task.refresh([[*row[:-2], row[-1]] for row in exported_on(1, ROWS)])
    assert "has no column approved" in fairjudge.status(task.file)["last_refresh"]["reason"]
    with pytest.raises(InputError, match="now has no column age"):
        task.refresh([row[1:] for row in exported_on(1, ROWS)])
    status = fairjudge.status(task.file)
    assert status["last_refresh"]["decision"] == "failed"
    assert "now has no column age" in status["last_refresh"]["reason"]
    assert len(status["versions"]) == 1
    assert task.live() == 1


def test_a_worse_model_on_new_rows_is_refused_and_no_row_changes_its_split(promoted, task):
    first = promoted[1]
    models.embedded.clear()
    outcome = task.refresh(exported_on(2, ROWS), model="python:tests.support.loans:hasty")
    assert outcome["decision"] == "refused"
    assert "is not above the champion's" in outcome["reason"]
    assert outcome["champion"]["rows"] == outcome["challenger"]["rows"]
    assert outcome["decisions_changed"]["changed"] > 0
    result = json.loads(Path(outcome["out"], "result.json").read_text())
    assert outcome["challenger"]["gap"] == result["confirmation"]["gap"]
    assert task.live() == 1
    tags = task.client.get_run(outcome["challenger"]["run_id"]).data.tags
    assert tags["gate.reason"] == outcome["reason"]

    assert 0 < len(models.embedded) < 200
    assert set(own_predictions(first)["row_id"]) < set(own_predictions(outcome)["row_id"])
    used = "SELECT text FROM jury UNION SELECT text FROM candidates"
    assert query(task.workspace, f"SELECT * FROM predictions WHERE text IN ({used})") == []


def test_drift_over_the_limit_raises_the_alarm(task, prefect_url):
    def income(n, row):
        return str(int(row[3]) + 90_000 if row[1] == "Male" else int(row[3]) // 2000 * 1000 + 1000)

    task.write(with_column("income", income, exported_on(1, ROWS)))
    outcome = task.refresh(method="random", unlabelled=None, feature=["sex", "income"])
    assert outcome["decision"] == "refused"
    assert outcome["champion"]["gap"] > 0.6
    assert last_state(prefect_url)[0] == "FAILED"
    name = "fairjudge.champion.gap-exceeded"
    [event] = eventually(lambda: events_named(prefect_url, name, "loans"), 30)
    assert event["payload"]["gap"] == outcome["champion"]["gap"]
    assert not event["payload"]["replaced"]


@pytest.mark.slow
def test_a_lost_registry_is_noticed_and_the_contest_goes_to_the_gpu_pool(task, monkeypatch):
    handed_off = gpu_pool_in_this_process(monkeypatch)
    (task.workspace / "mlflow.db").unlink()
    outcome = run_here(refresh_flow, task_file=task.file, overrides={}, pooled=True)
    assert outcome["decision"] == "promoted"
    assert handed_off == ["embed", "select", "evaluate", "contest"]


@pytest.mark.slow
def test_a_cross_validated_champion_is_judged_by_its_held_out_answers(tmp_path):
    task = Task(tmp_path, defaults="fit", max_gap=0.5, method="logistic")
    rows = with_column("approved", lambda n, row: row[-1] if n < 150 else "", ROWS)
    first = task.refresh(rows)
    assert first["decision"] == "promoted"
    second = task.refresh([rows[0], *rows[:0:-1]], method="blend", budget=200, approval="manual")
    assert second["champion"]["rows"] == second["challenger"]["rows"]
    assert second["live_version"] == 1


@pytest.mark.slow
def test_a_task_that_prices_a_miss_promotes_the_cheaper_classifier(tmp_path):
    task = Task(tmp_path, defaults="fit", max_gap=0.5, method="blend", model=None)
    task.refresh(with_column("approved", lambda n, row: row[-1] if n < 400 else "", ROWS))
    outcome = task.refresh(miss_cost=8)
    assert outcome["challenger"]["balanced_accuracy"] < outcome["champion"]["balanced_accuracy"]
    assert outcome["challenger"]["expected_cost"] < outcome["champion"]["expected_cost"]
    assert outcome["decision"] == "promoted"


@pytest.mark.slow
def test_the_gate_hears_of_rows_of_no_known_group(tmp_path):
    task = Task(tmp_path, max_gap=0.6)
    rows = with_column("sex", lambda n, row: "Declined" if int(row[3]) < 30_000 else row[1], ROWS)
    outcome = task.refresh(rows)
    assert "rows whose sex is unknown" in outcome["challenger"]["reason"]
    assert outcome["decision"] != "promoted"


@pytest.mark.slow
def test_the_gate_judges_both_sides_by_a_new_limit_on_false_positives(task):
    outcome = task.refresh(fairness="false-positive-rate", unlabelled=None)
    result = json.loads(Path(outcome["out"], "result.json").read_text())
    logged = task.client.get_run(result["mlflow_run_id"]).data.metrics
    stored = query(task.workspace, "SELECT value FROM latest.metrics WHERE metric = 'fpr_gap'")
    assert outcome["champion"]["rows"] == outcome["challenger"]["rows"]
    assert outcome["challenger"]["gap"] == pytest.approx(result["held_out"]["metrics"]["fpr_gap"])
    assert logged["fpr_gap"] == pytest.approx(outcome["challenger"]["gap"])
    assert (pytest.approx(logged["fpr_gap"]),) in stored
