import html
import json
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score

import fairjudge
from benchmarks import synthetic
from benchmarks.support import instant
from benchmarks.support.rows import load_split
from fairjudge.cli import main
from fairjudge.core.fairness.bounds import gap_bounds
from fairjudge.core.fairness.metrics import tally
from fairjudge.core.search.halving import halve_with_forecast
from fairjudge.core.search.threshold import Goal, WeightedJury
from fairjudge.core.search.votes import VoteMatrix
from fairjudge.methods.registry import METHODS
from fairjudge.report.confirmation import confirm, measure
from tests.support import loans, models
from tests.support.runs import assert_own


def counts(*groups):
    """From each group's rows, and how many get the answer 1. Every answer is right."""
    return np.array([[[rows - hits, 0], [0, hits]] for hits, rows in groups])


def test_the_bounds_are_those_of_newcombes_worked_example():
    # Statistics in Medicine 17 (1998), Table II, column (a), method 11: 0.0428 to 0.3422.
    table = counts((56, 70), (48, 80))
    assert gap_bounds(table, "dp_gap", 0.975)[1] == pytest.approx(0.3422, abs=1e-4)
    assert gap_bounds(table, "dp_gap", 0.95)[0] == pytest.approx(0.0428, abs=1e-4)


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        (counts((1500, 5000), (1550, 5000)), "met"),
        (counts((1500, 5000), (2000, 5000)), "not met"),
        (counts((15, 50), (15, 50)), "too few rows to tell"),
        (counts((1500, 5000), (0, 0)), "too few rows to tell"),
        (counts((0, 0), (0, 0)), "too few rows to tell"),
        (np.array([[[4000, 0], [1000, 0]]] * 2), "not met"),
        (np.array([[[2000, 2000], [500, 500]]] * 2), "not met"),
    ],
)
def test_verdicts(table, verdict):
    assert confirm(table, "dp_gap", 0.05, 0.95)["verdict"] == verdict


@pytest.mark.parametrize("rows", [(30, 60), (1000, 2000), (400, 400, 400)])
def test_met_is_rarely_wrong_even_when_the_gap_is_just_over_the_limit(rows):
    rng, rates = np.random.default_rng(0), [0.3, 0.5001, 0.4]
    tables = (
        counts(*((rng.binomial(n, p), n) for n, p in zip(rows, rates, strict=False)))
        for _ in range(600)
    )
    assert (
        np.mean([confirm(table, "dp_gap", 0.2, 0.9)["verdict"] == "met" for table in tables]) < 0.12
    )


@given(st.integers(0, 10**6), st.integers(2, 3))
def test_a_panel_measures_the_population_and_not_itself(seed, group_count):
    rng = np.random.default_rng(seed)
    cells = np.arange(2 * group_count).repeat(rng.integers(3, 9, 2 * group_count))
    groups, labels, margins = cells // 2, cells % 2, rng.normal(size=len(cells))
    copies = rng.integers(1, 6, 2 * group_count)[cells]
    shares = np.bincount(cells, copies).reshape(-1, 2)
    curve = WeightedJury(groups, labels, shares).curve(
        margins[None, :, None], Goal("dp_gap", 1), soft=False
    )
    at = rng.integers(curve.gap.shape[1])
    truth, votes, group = (
        x.repeat(copies) for x in (labels, margins + curve.offsets[0, at, 1] > 0, groups)
    )
    if votes.any() and not np.isclose(margins, -curve.offsets[0, at, 1], atol=1e-4).any():
        gap = demographic_parity_difference(truth, votes, sensitive_features=group)
        expected = balanced_accuracy_score(truth, votes), gap
        assert (curve.accuracy[0, at], curve.gap[0, at]) == pytest.approx(expected, abs=1e-4)


@given(st.integers(1, 300), st.integers(400, 5000), st.integers(0, 99))
def test_a_race_keeps_its_budget_and_finds_a_clear_winner(count, budget, seed):
    rng, jurors = np.random.default_rng(seed), budget // 10
    shifts, base = rng.normal(size=count), rng.normal(size=jurors)
    shifts[best := rng.integers(min(count, 10))] = 9
    codes = np.arange(jurors)
    answers = VoteMatrix(
        lambda rows, columns: np.outer(shifts[rows] + base[columns], [0, 1]),
        groups=codes % 2,
        labels=codes // 2 % 2,
        shape=(count, 2),
    )
    assert (
        halve_with_forecast(answers, lambda margins, spread: margins.mean(axis=(1, 2)), budget)[0]
        == best
    )
    assert answers.asked.sum() <= 1.15 * budget


def test_it_keeps_the_limit_on_new_rows_where_judge_does_not():
    train, held_out = load_split("adult", "train", 5000), load_split("adult", "validation")
    found = {"judge": [], "judge-plus": []}
    for seed in range(3):
        for method, figures in found.items():
            score = instant.Counting(replace(synthetic.additive, world=500 + seed))
            job = instant.problem(
                score,
                train,
                held_out,
                instant.pools(train, seed, 25, 150),
                seed=seed,
                search="fast",
            )
            selection, rows = METHODS[method].select(job), job.validation
            assert score.asked <= 150 * 100 * 5 / 4
            assert not set(selection.rows) & set(selection.jurors)
            votes, _ = job.classify(selection.prompt(job), rows.texts, selection.offsets)
            figures.append(measure(tally(rows.groups, rows.labels, votes, (2, 2)), "dp_gap"))
    gaps = {method: np.mean([one["gap"] for one in figures]) for method, figures in found.items()}
    assert gaps["judge-plus"] <= min(0.05, gaps["judge"] / 2)
    assert all(one["balanced_accuracy"] > 0.53 for one in found["judge-plus"])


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
    assert result["confirmation"]["rows"] == result["data"]["splits"]["validation"]
    page = html.unescape((out / "report.html").read_text())
    assert "<h1>Gap limit of 0.4: met." in page
    assert page.count("<circle") == len(result["details"]["tradeoff"]) > 1


def test_the_search_sees_no_validation_or_test_row(folder, capsys):
    models.scored.clear()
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
    assert result["confirmation"]["rows"] == 50
    shown = capsys.readouterr().out
    assert f"Gap limit of 0.05: {result['confirmation']['verdict']}." in shown
    assert "What each threshold would give" in shown


def test_a_constant_model_never_meets_the_limit(folder):
    result = run(folder, 400, model="python:tests.support.models:always_zero")
    assert (result["confirmation"]["verdict"], result["collapsed"]) == ("not met", True)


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
    assert gaps["random-threshold"] < gaps["random"]
    assert result["metrics"]["balanced_accuracy"] > 0.75
    assert not (Path(result["out"]) / "prompt.txt").exists()
    with pytest.raises(fairjudge.InputError, match="no single prompt"):
        fairjudge.load(result["out"])
