"""What `judge-plus` finds reaches the files, the report and the registry."""

import html
import json

import mlflow
import pandas as pd

import fairjudge
from fairjudge.cli import main
from tests.support import loans, models
from tests.support.runs import assert_own, own_predictions


def test_the_threshold_the_verdict_and_the_columns_travel_with_the_prompt(
    tmp_path, monkeypatch, capsys
):
    source, out = loans.write_csv(tmp_path / "loans.csv", loans.table(3000)), tmp_path / "out"
    settings = loans.TASK | loans.SMALL | {"model": "python:tests.support.loans:reluctant"}
    settings |= {"method": "judge-plus", "compare": "none", "max_gap": 0.4, "budget": 2000}
    settings |= {"template": "pattern", "max_features": 2, "workspace": tmp_path / "w", "out": out}
    assert main(["run", str(source), *models.flags(settings)]) == 0
    result = json.loads((out / "result.json").read_text())
    tested = own_predictions(result)
    assert result["threshold"] < 0.2
    assert tested["prediction"].tolist() == (tested["probability"] > result["threshold"]).tolist()
    assert result["metrics"]["balanced_accuracy"] > 0.7
    assert "Within the gap limit of 0.4." in capsys.readouterr().out
    assert (out / "prompt.txt").read_text().endswith("\n{{row}} approved:")

    shown = result["shown_columns"]
    assert len(shown) == 2
    assert "income" in shown
    assert_own(result, fairjudge.load(out).predict(pd.read_csv(source)[shown[::-1]]))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/w/mlflow.db")
    served = mlflow.pyfunc.load_model("models:/loans-model/1")
    assert_own(result, served.predict(pd.read_csv(source)[shown]))
    assert mlflow.get_run(result["mlflow_run_id"]).data.params["gap_verdict"] == "met"
    sources = result["confirmation"]["rows_by_source"]
    assert sources["validation"] == result["data"]["splits"]["validation"]
    for row in result["held_out"]["groups"]:
        assert f"{row['positive_rate']:.1%} of {row['group']}" in result["verdict"]["headline"]

    page = html.unescape((out / "report.html").read_text())
    assert "<h1>Within the gap limit of 0.4<" in page
    assert ", ".join(shown) in page
    chart = page[page.index("The frontier of accuracy") :]
    assert chart.count('"fj-own"') == len(result["details"]["tradeoff"])
    assert chart.count('"fj-ring"') == len(result["details"]["raced"]) > 5
