"""The scikit-learn estimator: its conventions, its defaults, and what it leaves behind."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fairjudge
from fairjudge import FairPromptClassifier, InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def loans(count, seed=0):
    """Men earn more, and pay decides."""
    rng = np.random.default_rng(seed)
    sex = pd.Series(rng.choice(["F", "M"], count), name="sex")
    pay = rng.normal(50_000 + 8000 * (sex == "M"), 15_000).round()
    town = np.where(rng.random(count) < 0.85, sex, rng.choice(["F", "M"], count))
    repaid = (pay + rng.normal(0, 4000, count) > 54_000).astype(int)
    return pd.DataFrame({"pay": pay, "town": np.char.add("t", town.astype(str))}), repaid, sex


X, Y, SEX = loans(600)


def reads_pay(prompts, labels):
    pay = np.array([float(re.findall(r"\d{4,}", prompt)[-1]) for prompt in prompts])
    return np.outer((pay - 54_000) / 10_000, np.arange(len(labels)))


@pytest.fixture(scope="module")
def fitted():
    return FairPromptClassifier(fairness="demographic-parity").fit(X, Y, sensitive_features=SEX)


@parametrize_with_checks([FairPromptClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_by_default_it_is_fits_classifier_within_fits_limit(fitted):
    new, truth, sex = loans(20_000, seed=1)
    answers = fitted.predict(new)
    assert fitted.result_["settings"]["method"] == "blend"
    assert fitted.result_["confirmation"]["max_gap"] == 0.05
    assert balanced_accuracy_score(truth, answers) > 0.8
    assert demographic_parity_difference(truth, truth, sensitive_features=sex) > 0.18
    assert demographic_parity_difference(truth, answers, sensitive_features=sex) < 0.08


def test_it_imports_no_orchestration_and_writes_nothing(tmp_path):
    script = """if True:
        import sys, numpy as np, fairjudge
        X = np.random.default_rng(0).normal(size=(60, 2))
        fitted = fairjudge.FairPromptClassifier().fit(X, X[:, 0] > 0, sensitive_features=X[:, 1] > 0)
        print(len(fitted.predict(X)), *sorted({"prefect", "mlflow", "torch"} & sys.modules.keys()))
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split() == ["60"], done.stderr
    assert not list(tmp_path.iterdir())


def test_saved_and_pickled_it_answers_the_same(fitted, tmp_path):
    fitted.save(tmp_path)
    expected = fitted.predict(X).tolist()
    assert fairjudge.load(tmp_path).predict(X)["prediction"].tolist() == expected
    assert pickle.loads(pickle.dumps(fitted)).predict(X).tolist() == expected


def test_it_reads_neither_the_group_nor_an_identifier():
    table = X.assign(sex=SEX, customer=[f"c-{row:05}" for row in range(len(X))])
    fitted = FairPromptClassifier(max_gap=1).fit(table, Y, sensitive_features=SEX)
    assert sorted(fitted.result_["shown_columns"]) == ["pay", "town"]


def test_amounts_in_dollars_with_a_blank_are_numbers():
    table = X.assign(pay=X["pay"].map("${:,.0f}".format).mask(X.index == 7))
    messy = FairPromptClassifier(max_gap=1).fit(table, Y, sensitive_features=SEX)
    assert messy.score(table, Y) > 0.9


@pytest.mark.parametrize(("mark", "settings"), [(np.nan, None), (-1, {"missing": "-1"})])
def test_rows_without_a_label_are_no_class(mark, settings):
    y = np.where(np.arange(len(Y)) < 80, Y, mark)
    fitted = FairPromptClassifier(settings=settings).fit(X, y, sensitive_features=SEX)
    assert fitted.classes_.tolist() == [0, 1]
    assert fitted.result_["data"]["rows"] == 80


def test_minus_one_beside_two_classes_is_asked_about():
    with pytest.raises(InputError, match="missing"):
        FairPromptClassifier().fit(X, np.where(X.index < 80, Y, -1), sensitive_features=SEX)
    signs = FairPromptClassifier(max_gap=1).fit(X, 2 * Y - 1, sensitive_features=SEX)
    assert signs.classes_.tolist() == [-1, 1]


def test_without_groups_it_claims_no_limit():
    with pytest.warns(UserWarning, match="no gap is limited"):
        fitted = FairPromptClassifier().fit(X, Y)
    assert fitted.result_["confirmation"]["gap"] in (None, 0)
    with pytest.raises(InputError, match="sensitive_features"):
        FairPromptClassifier(max_gap=0.1).fit(X, Y)


def test_a_workspace_keeps_a_models_answers(tmp_path):
    def prompts_scored():
        estimator = FairPromptClassifier(
            f"python:{__name__}:reads_pay", method="random", workspace=tmp_path
        )
        return estimator.fit(X, Y, sensitive_features=SEX).result_["cost"]["prompts_scored"]

    assert prompts_scored() > 100
    assert prompts_scored() == 0


def test_the_positive_class_is_the_given_or_the_obvious_one():
    def labels(names, **parameters):
        estimator = FairPromptClassifier(reads_pay, method="random", **parameters)
        return estimator.fit(X, np.array(names)[Y], sensitive_features=SEX).classifier_.labels

    assert labels(["denied", "approved"], settings={"positive": "approved"}) == [
        "denied",
        "approved",
    ]
    assert labels(["no", "Yes"]) == ["no", "yes"]
    assert labels(["denied", "approved"]) == ["denied", "approved"]
    with pytest.warns(UserWarning, match='"yes" stands for plum'):
        labels(["plum", "pear"], label_words=["no", "yes"])


def test_on_the_threshold_the_largest_class_is_the_prediction():
    coarse = X[["pay"]].round(-4).clip(10_000)
    fitted = FairPromptClassifier(reads_pay, method="random-threshold", max_gap=0.5)
    fitted.fit(coarse, Y, sensitive_features=SEX)
    rows = pd.DataFrame({"pay": np.arange(20_000, 90_000, 2500.0)})
    chances = fitted.predict_proba(rows)
    assert np.isclose(chances, 0.5).any()
    assert fitted.classes_[chances.argmax(axis=1)].tolist() == fitted.predict(rows).tolist()
