"""`judge-plus`, and the rivals that it is measured against."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks import synthetic
from benchmarks.support import instant
from benchmarks.support.rows import load_split
from fairjudge import InputError
from fairjudge.classifier import Classifier
from fairjudge.core.fairness.metrics import tally
from fairjudge.methods import METHODS
from fairjudge.verdicts.limits import measure
from tests.support import ROOT, in_memory, loans, models
from tests.support.answers import assert_classifier_repeats_the_run


def test_it_keeps_a_limit_that_judge_breaks_or_says_that_nothing_fits():
    train, held_out = load_split("adult", "train", 5000), load_split("adult", "validation")
    found = {("judge", None): [], ("judge-plus", 0.1): [], ("judge-plus", 0.05): []}
    for seed in range(2):
        pools = instant.pools(train, seed, 25, 60)
        for (method, limit), figures in found.items():
            score = instant.Counting(replace(synthetic.additive, world=500 + seed))
            job = instant.problem(
                score,
                train,
                held_out,
                pools,
                seed=seed,
                search="fast",
                budget=8000,
                max_gap=limit,
            )
            selection, rows = METHODS[method].select(job), job.validation
            assert score.asked <= 60 * 100 * 5 / 2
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
    return in_memory.run(source, **settings)


def test_the_search_sees_no_validation_or_test_row():
    models.scored.clear()
    models.embedded.clear()
    settings = models.SMALL | {"method": "judge-plus", "compare": "none", "flip_rows": 0}
    fitted = in_memory.run("adult", **settings | {"max_validation_rows": 50, "budget": 400})
    result = fitted.result
    searched = models.scored[: result["cost"]["stages"]["select"]["prompts_scored"]]
    texts = fitted.table.rows.filter(role="train")["text"]
    train = {text + " Income Prediction:" for text in texts}
    assert {prompt.split("\n")[-1] for prompt in searched} <= train
    assert models.embedded == []
    assert result["embedder"] is None
    assert result["confirmation"]["rows_by_source"] == {
        "test": result["data"]["splits"]["test"],
        "validation": 50,
        "train": 200,
        "unlabelled": 0,
    }


def test_a_constant_model_never_meets_the_limit(folder):
    result = run(folder, 400, model="python:tests.support.models:always_zero").result
    assert result["confirmation"]["verdict"] == "not met"
    assert result["collapsed"]
    assert any("found nothing that fits" in reason for reason in result["verdict"]["reasons"])


@pytest.mark.parametrize("fairness", ["demographic-parity", "equalized-odds"])
def test_three_labels_and_four_groups(folder, fairness):
    task = {"label": "region", "positive": None, "group": ["sex", "age"], "bins": "age=50"}
    fitted = run(folder, 900, **task, fairness=fairness, budget=800)
    assert len(fitted.result["offsets"]) == 3
    assert fitted.result["threshold"] is None
    assert not fitted.result["collapsed"]
    assert_classifier_repeats_the_run(fitted, fitted.result["settings"]["source"])


def test_the_rivals(folder):
    rivals = "random,random-threshold,threshold-optimizer"
    fitted = run(folder, method="logistic", compare=rivals, max_gap=0.05)
    result = fitted.result
    gaps = {name: found["metrics"]["dp_gap"] for name, found in result["comparisons"].items()}
    assert gaps["threshold-optimizer"] < gaps["random"] / 2
    # This model leans to men at every threshold, and starving is no way out.
    rates = [row["positive_rate"] for row in result["comparisons"]["random-threshold"]["groups"]]
    assert 0.24 < np.mean(rates) < 0.76
    assert result["metrics"]["balanced_accuracy"] > 0.75
    assert not result["has_prompt"]
    assert_classifier_repeats_the_run(fitted, result["settings"]["source"])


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
    source, model = proxy_table(folder), reads_the_club
    settings = loans.TASK | {"model": model, "method": "judge-plus", "template": template, "k": 2}
    settings |= {"max_gap": 0.15, "budget": 1000, "feature": ["income", "club", "sex", "age"]}
    settings |= {"compare": "fair-logistic"}
    stuck = in_memory.run(source, **settings).result
    assert stuck["confirmation"]["verdict"] == "not met"
    assert not stuck["details"]["fits"]
    assert 0.25 < stuck["confirmation"]["answer_rates"][1] < 0.8
    reasons = " ".join(stuck["verdict"]["reasons"])
    assert "--max-features" in reasons
    assert "fair-logistic, which needs no language model, does better" in reasons

    fitted = in_memory.run(source, **settings, max_features=4)
    result, narrow = fitted.result, pd.read_csv(source)[["income", "age"]]
    assert result["confirmation"]["verdict"] == "met"
    assert result["flips"] is None
    assert result["shown_columns"] == ["income", "age"]
    assert result["cost"]["search_prompts"] <= 1000
    assert "club" not in Classifier(fitted.saved).render(narrow.iloc[0])
    assert_classifier_repeats_the_run(fitted, narrow)


def test_fair_logistic_keeps_the_limit_without_reading_the_group(folder):
    settings = loans.TASK | {"model": loans.SMALL["model"]}
    settings |= {"method": "fair-logistic", "compare": "logistic", "max_gap": 0.1}
    result = in_memory.run(proxy_table(folder), **settings).result
    assert (
        result["metrics"]["dp_gap"] < 0.1 < result["comparisons"]["logistic"]["metrics"]["dp_gap"]
    )
    assert result["metrics"]["balanced_accuracy"] > 0.68
    with pytest.raises(InputError, match="may not read the protected column"):
        in_memory.inspect(proxy_table(folder), **settings, feature="sex")


@pytest.mark.slow
def test_a_regression_needs_no_model_and_predicts_without_torch(folder):
    source = str(loans.write_csv(folder / "few.csv", loans.table()))
    program = f"""
import sys
from tests.support import answers, in_memory
for method in ("logistic", "fair-logistic"):
    fitted = in_memory.run({source!r}, **{loans.TASK}, method=method)
    answers.assert_classifier_repeats_the_run(fitted, {source!r})
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


def test_a_regression_has_no_prompt_to_show(folder):
    classifier = Classifier(run(folder, 400, method="logistic").saved)
    with pytest.raises(InputError, match="asks no language model"):
        classifier.render({"income": 1})


def test_both_logistic_rivals_read_words(folder):
    words = {"yes": "solid", "no": "shaky"}
    rows = loans.with_column("note", lambda n, row: f"case {n} looks {words[row[7]]} to me")
    source = loans.write_csv(folder / "notes.csv", rows)
    settings = loans.TASK | {"model": loans.SMALL["model"]}
    settings |= {"method": "logistic", "compare": "fair-logistic", "max_gap": 0.5}
    result = in_memory.run(source, **settings, feature="note").result
    for found in (result, result["comparisons"]["fair-logistic"]):
        assert found["metrics"]["balanced_accuracy"] > 0.95


def test_fair_logistic_sets_its_threshold_for_texts_that_it_has_not_memorised(folder):
    rng = np.random.default_rng(0)
    rows = [["sex", "note", "approved"]]
    for is_good in rng.random(1500) < 0.8:
        telling = rng.choice(["solid", "shaky"], 4, p=[0.8, 0.2] if is_good else [0.2, 0.8])
        note = " ".join([*telling, *(f"w{n}" for n in rng.integers(3000, size=30))])
        rows.append([rng.choice(["Female", "Male"]), note, "yes" if is_good else "no"])
    settings = loans.TASK | {"model": loans.SMALL["model"]}
    settings |= {
        "method": "fair-logistic",
        "compare": "none",
        "max_gap": 0.5,
        "max_train_rows": 100,
    }
    result = in_memory.run(loans.write_csv(folder / "wordy.csv", rows), **settings).result
    assert result["metrics"]["balanced_accuracy"] > 0.75
