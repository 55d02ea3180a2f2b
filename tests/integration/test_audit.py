"""Whole audits, with their files, MLflow, DuckDB and Prefect's events."""

import json
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from mlflow import MlflowClient

import fairjudge
from fairjudge import InputError, api
from fairjudge.auditing import audit as auditing
from fairjudge.cli import main
from tests.support.people import against_women, people
from tests.support.server import events_named, eventually, last_state


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("audits")


def decisions(tilt):
    return people(3000, tilt).assign(said=lambda rows: rows["merit"] > 0)


def stored(workspace, table):
    with duckdb.connect(workspace / "fairjudge.duckdb", read_only=True) as catalog:
        return catalog.sql(f"SELECT * FROM latest.{table}").df()


def test_a_task_is_recorded_and_emits_an_event_once_its_file_breaks_the_limit(
    workspace, tmp_path, prefect_url, capsys, monkeypatch
):
    task = tmp_path / "watch.yaml"
    task.write_text("source: log.csv\nprediction: said\ngroup: sex\nmax_gap: 0.1\n")
    command = ["audit", str(task), "--workspace", str(workspace)]
    decisions(0).to_csv(tmp_path / "log.csv", index=False)
    assert main(command) == 0
    assert "Gap limit of 0.1: met" in capsys.readouterr().out

    reads = []
    read = auditing.read_source
    monkeypatch.setattr(auditing, "read_source", lambda *given: reads.append(1) or read(*given))
    decisions(1).assign(town="Besançon").to_csv(
        tmp_path / "log.csv", index=False, encoding="cp1252"
    )
    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert len(reads) == 1
    assert "is not in UTF-8" in result["data"]["notices"][0]
    assert not set(result["data"]["notices"]) & set(result["warnings"])
    assert result["limit_broken"]
    assert last_state(prefect_url) == ("FAILED", "Limit broken")
    assert "Not met" in Path(result["out"], "report.html").read_text()

    run = MlflowClient(f"sqlite:///{workspace}/mlflow.db").get_run(result["mlflow_run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.metrics["dp_gap"] == result["metrics"]["dp_gap"]
    ratios = pd.read_csv(Path(result["out"], "impact-ratios.csv"), dtype={"answer": str})
    assert len(ratios) == len(result["impact_ratios"])
    pd.testing.assert_frame_equal(ratios, stored(workspace, "impact_ratios"), check_dtype=False)
    [event] = eventually(
        lambda: events_named(prefect_url, "fairjudge.audit.limit-broken", "watch"), 30
    )
    assert event["payload"]["out"] == result["out"]


def test_a_prompts_flipped_pairs_are_written(workspace, tmp_path):
    frame = people(60).drop(columns="repaid")
    frame["name"] = frame["sex"].map({"F": "Mary Smith", "M": "Greg Smith"})
    prompt = tmp_path / "prompt.txt"
    prompt.write_text("Will they repay?\n{{row}} Answer:")
    result = fairjudge.audit(
        frame,
        prompt=prompt,
        model=against_women,
        group="sex",
        feature=["merit", "name"],
        workspace=workspace,
    )
    flipped = frame.index[frame["merit"].between(0, 1.2, "right")].tolist()
    assert pd.read_csv(Path(result["out"], "flipped-pairs.csv"))["row_id"].tolist() == flipped
    assert stored(workspace, "flipped_pairs")["row_id"].tolist() == flipped


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prediction": "merit"}, "holds scores"),
        ({"min_share": 0.499}, "fewer than two groups"),
        ({"schedule": "0 3 31 2 *"}, "never comes"),
        ({"source": "nowhere.csv"}, "does not exist"),
    ],
)
def test_a_fault_shows_before_the_flow_starts(workspace, monkeypatch, changes, message):
    monkeypatch.delattr(api, "run_here")
    settings = {"source": decisions(0), "prediction": "said", "group": "sex"} | changes
    with pytest.raises(InputError, match=message):
        fairjudge.audit(**settings, workspace=workspace)
