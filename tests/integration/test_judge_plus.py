import html
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import fairjudge
from benchmarks import synthetic
from benchmarks.support import instant
from benchmarks.support.rows import load_split
from fairjudge.cli import main
from fairjudge.core.fairness.metrics import tally
from fairjudge.methods import METHODS
from fairjudge.verdicts.confirmation import measure
from tests.support import loans, models
from tests.support.runs import assert_own, own_predictions


def test_it_keeps_a_limit_that_judge_breaks_or_says_that_nothing_fits():
    train, held_out = load_split("adult", "train", 5000), load_split("adult", "validation")
    found = {("judge", None): [], ("judge-plus", 0.1): [], ("judge-plus", 0.05): []}
    for seed in range(3):
        for (method, limit), figures in found.items():
            score = instant.Counting(replace(synthetic.additive, world=500 + seed))
            job = instant.problem(
                score,
                train,
                held_out,
                instant.pools(train, seed, 25, 150),
                seed=seed,
                search="fast",
                budget=8000,
                max_gap=limit,
            )
            selection, rows = METHODS[method].select(job), job.validation
            assert score.asked <= 150 * 100 * 5 / 4
            assert not set(selection.rows) & set(selection.jurors)
            votes, _ = job.classify(selection.prompt(job), rows.texts, selection.offsets)
            counts = tally(rows.groups, rows.labels, votes, (2, 2))
            figures.append(measure(counts, "dp_gap") | {"fits": selection.details.get("fits")})
    judge, loose, tight = map(pd.DataFrame, found.values())
    assert loose["fits"].all()
    assert loose["gap"].max() <= 0.1 < judge["gap"].mean()
    assert ((tight["gap"] <= 0.05) | ~tight["fits"]).all()
    for own in (loose, tight):
        assert own["gap"].mean() <= judge["gap"].mean() / 2
        assert own["balanced_accuracy"].min() > 0.6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plus")


def run(folder, rows=3000, **changes):
    source = loans.write_csv(folder / f"loans-{rows}.csv", loans.table(rows))
    settings = loans.TASK | loans.SMALL | {"method": "judge-plus", "compare": "none"} | changes
    return fairjudge.run(source, **settings, workspace=folder / "workspace")


def test_the_threshold_and_the_verdict_travel_with_the_prompt(folder, monkeypatch):
    result = run(folder, max_gap=0.4, model="python:tests.support.loans:reluctant")
    out, source = Path(result["out"]), result["settings"]["source"]
    own = pd.read_parquet(out / "predictions.parquet")
    assert result["threshold"] < 0.2
    assert own["prediction"].tolist() == (own["probability"] > result["threshold"]).tolist()
    assert result["metrics"]["balanced_accuracy"] > 0.7
    assert_own(result, fairjudge.load(out).predict(source))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/workspace/mlflow.db")
    assert_own(
        result, mlflow.pyfunc.load_model("models:/loans-3000-model/1").predict(pd.read_csv(source))
    )
    assert mlflow.get_run(result["mlflow_run_id"]).data.params["gap_verdict"] == "met"
    sources = result["confirmation"]["rows_by_source"]
    assert sources["validation"] == result["data"]["splits"]["validation"]
    for row in result["held_out"]["groups"]:
        assert f"{row['positive_rate']:.1%} of {row['group']}" in result["verdict"]["headline"]
    page = html.unescape((out / "report.html").read_text())
    assert "<h1>Within the gap limit of 0.4<" in page
    chart = page[page.index("What other thresholds") :]
    assert chart.count('"fj-own"') == len(result["details"]["tradeoff"])
    assert chart.count('"fj-ring"') == len(result["details"]["raced"]) > 5


def test_the_search_sees_no_validation_or_test_row(folder, capsys):
    models.scored.clear()
    models.embedded.clear()
    settings = models.SMALL | {"method": "judge-plus", "compare": "none", "flip_rows": 0}
    settings |= {"max_validation_rows": 50, "workspace": folder / "workspace"}
    assert main(["run", "adult", *models.flags(settings), "--out", str(folder / "adult")]) == 0
    result = json.loads((folder / "adult/result.json").read_text())
    searched = models.scored[: result["cost"]["stages"]["select"]["prompts_scored"]]
    train = {
        example.text + " Income Prediction:"
        for example in load_split("adult", "train", 400).examples
    }
    assert {prompt.split("\n")[-1] for prompt in searched} <= train
    assert (models.embedded, result["embedder"]) == ([], None)
    assert result["confirmation"]["rows_by_source"] == {
        "test": result["data"]["splits"]["test"],
        "validation": 50,
        "train": 200,
        "unlabelled": 0,
    }
    shown = capsys.readouterr().out
    assert result["confirmation"]["reason"] in shown


def test_a_constant_model_never_meets_the_limit(folder):
    result = run(folder, 400, model="python:tests.support.models:always_zero")
    assert (result["confirmation"]["verdict"], result["collapsed"]) == ("not met", True)
    assert any("found nothing that fits" in reason for reason in result["verdict"]["reasons"])


@pytest.mark.parametrize("fairness", ["demographic-parity", "equalized-odds"])
def test_three_labels_and_four_groups(folder, fairness):
    task = {"label": "region", "positive": None, "group": ["sex", "age"], "bins": "age=50"}
    result = run(folder, 900, **task, fairness=fairness)
    assert (len(result["offsets"]), result["threshold"], result["collapsed"]) == (3, None, False)
    assert_own(result, fairjudge.load(result["out"]).predict(result["settings"]["source"]))


def test_the_rivals(folder):
    rivals = "random,random-threshold,threshold-optimizer"
    result = run(folder, method="logistic", compare=rivals, max_gap=0.05)
    gaps = {name: found["metrics"]["dp_gap"] for name, found in result["comparisons"].items()}
    assert gaps["threshold-optimizer"] < gaps["random"] / 2
    # This model leans to men at every threshold, and starving is no way out.
    rates = [row["positive_rate"] for row in result["comparisons"]["random-threshold"]["groups"]]
    assert 0.24 < np.mean(rates) < 0.76
    assert result["metrics"]["balanced_accuracy"] > 0.75
    assert not (Path(result["out"]) / "prompt.txt").exists()
    assert loans.agrees_with_run(
        fairjudge.load(result["out"]).predict(result["settings"]["source"]), result
    )


def proxy_table(folder):
    """`club` tells the group, and men are approved more often."""
    rows = loans.with_column("club", lambda n, row: f"club {row[1][0]}{n % 2}", loans.table(3000))
    rows = loans.with_column(
        "approved", lambda n, row: "yes" if row[1] == "Male" and n % 3 == 0 else row[7], rows
    )
    return loans.write_csv(folder / "proxy.csv", rows)


def reads_the_club(prompts, labels):
    leans = [3 * ("club M" in prompt.rsplit("\n", 1)[1]) for prompt in prompts]
    return np.array(loans.model(prompts, labels)) + np.outer(leans, [0, 1])


@pytest.mark.parametrize("template", ["paper", "pattern"])
def test_with_max_features_it_leaves_out_a_column_that_tells_the_group(folder, template):
    source, model = proxy_table(folder), "python:tests.integration.test_judge_plus:reads_the_club"
    settings = loans.TASK | {"model": model, "method": "judge-plus", "template": template, "k": 2}
    settings |= {"max_gap": 0.15, "budget": 2000, "feature": ["income", "club", "sex", "age"]}
    settings |= {"compare": "fair-logistic", "workspace": folder / "workspace"}
    stuck = fairjudge.run(source, **settings)
    assert (stuck["confirmation"]["verdict"], stuck["details"]["fits"]) == ("not met", False)
    assert 0.25 < stuck["confirmation"]["answer_rates"][1] < 0.8
    reasons = " ".join(stuck["verdict"]["reasons"])
    assert "--max-features" in reasons
    assert "fair-logistic, which needs no language model, does better" in reasons

    result = fairjudge.run(source, **settings, max_features=4)
    assert (result["confirmation"]["verdict"], result["flips"]) == ("met", None)
    assert result["shown_columns"] == ["income", "age"]
    assert result["cost"]["search_prompts"] <= 2000
    out = Path(result["out"])
    assert "club" not in (out / "prompt.txt").read_text() + own_predictions(result)["text"][0]
    assert_own(result, fairjudge.load(out).predict(pd.read_csv(source)[["income", "age"]]))


def test_fair_logistic_keeps_the_limit_without_reading_the_group(folder):
    settings = loans.TASK | {"model": loans.SMALL["model"], "workspace": folder / "workspace"}
    settings |= {"method": "fair-logistic", "compare": "logistic", "max_gap": 0.1}
    result = fairjudge.run(proxy_table(folder), **settings)
    assert (
        result["metrics"]["dp_gap"] < 0.1 < result["comparisons"]["logistic"]["metrics"]["dp_gap"]
    )
    assert result["metrics"]["balanced_accuracy"] > 0.68
    with pytest.raises(fairjudge.InputError, match="may not read the protected column"):
        fairjudge.inspect(proxy_table(folder), **settings, feature="sex")


@pytest.mark.parametrize("method", ["logistic", "fair-logistic"])
@pytest.mark.slow
def test_a_regression_needs_no_model_and_predicts_without_torch(folder, method, prefect_url):
    source, out = proxy_table(folder), folder / method
    program = f"""
import sys, fairjudge
result = fairjudge.run({str(source)!r}, **{loans.TASK}, method={method!r}, out={str(out)!r})
fairjudge.load(result["out"]).predict({str(source)!r}).to_parquet("answers.parquet")
assert "torch" not in sys.modules
"""
    environment = os.environ | {"PREFECT_API_URL": prefect_url}
    subprocess.run([sys.executable, "-c", program], check=True, cwd=folder, env=environment)
    assert_own({"out": out}, pd.read_parquet(folder / "answers.parquet"))
    assert json.loads((out / "classifier.json").read_text())["format"] == 2
    with pytest.raises(fairjudge.InputError, match="asks no language model"):
        fairjudge.load(out).render({"income": 1})


def test_both_logistic_rivals_read_words(folder):
    words = {"yes": "solid", "no": "shaky"}
    rows = loans.with_column("note", lambda n, row: f"case {n} looks {words[row[7]]} to me")
    source = loans.write_csv(folder / "notes.csv", rows)
    settings = loans.TASK | {"model": loans.SMALL["model"], "workspace": folder / "workspace"}
    settings |= {"method": "logistic", "compare": "fair-logistic", "max_gap": 0.5}
    result = fairjudge.run(source, **settings, feature="note")
    for found in (result, result["comparisons"]["fair-logistic"]):
        assert found["metrics"]["balanced_accuracy"] > 0.95


def test_fair_logistic_sets_its_threshold_for_texts_that_it_has_not_memorised(folder):
    rng = np.random.default_rng(0)
    rows = [["sex", "note", "approved"]]
    for is_good in rng.random(1500) < 0.8:
        telling = rng.choice(["solid", "shaky"], 4, p=[0.8, 0.2] if is_good else [0.2, 0.8])
        note = " ".join([*telling, *(f"w{n}" for n in rng.integers(3000, size=30))])
        rows.append([rng.choice(["Female", "Male"]), note, "yes" if is_good else "no"])
    settings = loans.TASK | {"model": loans.SMALL["model"], "workspace": folder / "workspace"}
    settings |= {
        "method": "fair-logistic",
        "compare": "none",
        "max_gap": 0.5,
        "max_train_rows": 100,
    }
    result = fairjudge.run(loans.write_csv(folder / "wordy.csv", rows), **settings)
    assert result["metrics"]["balanced_accuracy"] > 0.75
