"""What each earlier release stored opens, and answers as it did. Only public names are used here.

The script `make_RELEASE.py` says what an archive holds. `answers.json` is what that release answered.
"""

import json
import pickle
import sys
import tarfile
from pathlib import Path

import duckdb
import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fairjudge
from fairjudge.cli import main

FIRST, SECOND, THIRD = RELEASES = ("format_1", "stored_2e41b0a", "stored_2830c46")
MODEL_MODULES = ("format_1_models", "models_2e41b0a", "models_2830c46")
CLASSIFIERS = [
    *("prompt", "none", "no-gain", "taught", "corrected", "three-classes", "read", "embedded"),
    *("hidden-states", "fair-logistic", "logistic", "messy", "dollars", "messy-prompt"),
]
PAPER_METHODS = [
    *("judge", "random", "balanced", "counterfactual", "instruct"),
    *("fcg", "fads", "top-k", "top-k-balanced"),
]


@pytest.fixture(autouse=True)
def unpacked(release, tmp_path, monkeypatch):
    """Make the release's archive the current folder, which is not where it was written."""
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # New in Python 3.11.4.
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    for module in MODEL_MODULES:  # Each test must find the model in its own folder.
        sys.modules.pop(module, None)


def read(path):
    return json.loads(Path(path).read_text())


def load(run):
    """The tiny model's folder has moved with the archive. One of its runs collapsed."""
    moved = {"model": "tiny"} if run in ("local", "hidden-states") else {}
    return fairjudge.load(f"runs/{run}", anyway=run == "local", **moved)


def assert_same_answers(answers, expected):
    """What was once the probability, with the correction for the gap in it, may be the `score`."""
    expected = pd.DataFrame(expected)
    assert answers["prediction"].tolist() == expected["prediction"].tolist()
    assert any(
        np.allclose(answers[column].astype(float), expected["probability"], atol=1e-4)
        for column in answers.columns.intersection(["probability", "score"])
    )


def assert_answers_as_tested(answers, folder):
    tested = pd.read_parquet(Path(folder, "predictions.parquet"))
    assert_same_answers(answers.iloc[tested["row_id"]], tested)


def served_champion(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/workspace/mlflow.db")
        return mlflow.pyfunc.load_model("models:/loans-model@champion")


def predictions_by_run():
    with duckdb.connect("workspace/fairjudge.duckdb", read_only=True) as catalog:
        return dict(catalog.sql("SELECT run_id, count(*) FROM predictions GROUP BY ALL").fetchall())


def picked(result):
    return [(row["row_id"], row["text"], row["label"]) for row in result["demonstrations"]]


@pytest.mark.parametrize(
    ("release", "run"),
    [(FIRST, "judge"), (FIRST, "judge-plus"), (FIRST, "local"), (SECOND, "judge-plus")],
)
def test_a_classifier_answers_its_test_rows_the_same(run):
    assert_answers_as_tested(load(run).predict("loans.csv"), f"runs/{run}")


@pytest.mark.parametrize("release", [SECOND])
def test_a_classifier_shows_the_same_prompt_and_verdict():
    classifier = load("judge-plus")
    expected = read("answers.json")["classifier"]
    row = read("new_rows.json")[0]
    assert classifier.render(row) == expected["render"]
    assert classifier.messages(row) == expected["messages"]
    assert classifier.demonstrations == expected["demonstrations"]
    assert classifier.verdict["headline"] == expected["verdict"]["headline"]


@pytest.mark.parametrize("release", [THIRD])
@pytest.mark.parametrize("run", CLASSIFIERS)
def test_a_classifier_answers_new_rows_the_same(run):
    classifier = load(run)
    expected = read("answers.json")["classifiers"][run]
    assert classifier.labels == expected["labels"]
    assert classifier.threshold == pytest.approx(expected["threshold"])
    assert_same_answers(classifier.predict(f"{expected['table']}-new.csv"), expected["new"])

    # An odd row gets the answer that it got, or else none and the reason.
    odd = classifier.predict(f"{expected['table']}-odd.csv")
    is_answered = odd["prediction"].notna()
    assert_same_answers(odd[is_answered], pd.DataFrame(expected["odd"])[is_answered])
    assert odd["answer_note"][~is_answered].notna().all()


@pytest.mark.parametrize("release", [THIRD])
def test_a_stored_head_must_be_fitted_again_to_give_reasons():
    with pytest.raises(fairjudge.InputError, match="an earlier release fitted it"):
        load("corrected").predict("absent.csv", reasons=4)


@pytest.mark.parametrize(
    ("release", "name"),
    [(SECOND, "named"), (SECOND, "callable"), (THIRD, "prompt"), (THIRD, "head")],
)
def test_a_pickled_estimator_predicts_the_same(release, name, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())  # Pickle imports a function's module.
    estimator = pickle.loads(Path(f"{name}.pickle").read_bytes())
    expected = read("answers.json")["estimators"][name]
    file = "loans.csv" if release == SECOND else "labelled-new.csv"
    rows = pd.read_csv(file, dtype={"zip": str}, nrows=40)[expected["feature_names_in_"]]
    for opened in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert opened.classes_.tolist() == expected["classes_"]
        assert opened.predict(rows).tolist() == expected["predict"]
        assert np.allclose(opened.predict_proba(rows), expected["predict_proba"], atol=1e-4)
    assert clone(estimator).get_params() == estimator.get_params()


@pytest.mark.parametrize("release", RELEASES)
def test_every_run_gets_its_report_again():
    runs = [file.parent for file in Path("runs").glob("*/predictions.parquet")]
    assert runs
    for run in runs:
        assert main(["report", str(run)]) == 0
        assert read(run / "result.json")["mlflow_run_id"] in (run / "report.html").read_text()
    assert main(["report", str(runs[0]), "--redact"]) == 0


@pytest.mark.parametrize("release", RELEASES)
def test_the_champion_is_served(release, monkeypatch):
    champion = fairjudge.status("loans.yaml")["champion"]  # It mends a moved workspace's paths.
    assert champion["decision"] == "promoted"
    served = served_champion(monkeypatch)
    if release == THIRD:
        answers = served.predict(pd.read_csv("loans-new.csv"))
        assert_same_answers(answers, read("answers.json")["champion"])
    else:
        answers = served.predict(str(Path("loans.csv").resolve()))
        assert_answers_as_tested(answers, f"workspace/runs/{champion['run_id']}")


@pytest.mark.parametrize("release", RELEASES)
def test_the_champion_finds_its_own_rows_steady():
    assert main(["predict", "loans.yaml", "loans.csv", "--out", "decisions"]) == 0
    [batch] = fairjudge.status("loans.yaml")["batches"]
    assert batch["outcome"] in ("steady", "in doubt")
    assert batch["gap"] is not None


@pytest.mark.parametrize("release", [SECOND, THIRD])
def test_the_status_is_the_same():
    status = fairjudge.status("loans.yaml")
    expected = read("answers.json")["status"]
    assert {key: status[key] for key in expected} == expected


@pytest.mark.parametrize("release", [SECOND])
def test_stored_versions_are_promoted_and_rolled_back(monkeypatch):
    assert not fairjudge.promote("loans.yaml", 2)["held"]
    answers = served_champion(monkeypatch).predict(read("new_rows.json")[:1])
    assert answers["version"].tolist() == [2]
    assert fairjudge.rollback("loans.yaml")["version"] == 1
    history = fairjudge.status("loans.yaml")["history"]
    assert history[:-2] == read("answers.json")["status"]["history"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_refresh_meets_the_champion_and_finished_runs_stay_in_the_catalog():
    before = fairjudge.status("loans.yaml")
    predictions = predictions_by_run()
    assert before["champion"]["run_id"] in predictions

    decision = fairjudge.refresh("loans.yaml", seed=1)
    assert decision["champion"]["run_id"] == before["champion"]["run_id"]
    assert decision["champion"]["rows"] == decision["challenger"]["rows"] > 0
    assert decision["challenger"]["version"] == len(before["versions"]) + 1
    assert fairjudge.status("loans.yaml")["held"] == before["held"]
    assert predictions.items() <= predictions_by_run().items()


@pytest.mark.parametrize(
    ("release", "method"), [(FIRST, "judge"), *((THIRD, method) for method in PAPER_METHODS)]
)
def test_the_papers_methods_pick_the_same_from_stored_scores_and_embeddings(release, method):
    if release == FIRST:
        task, expected = "loans.yaml", read("runs/judge/result.json")
    else:
        task, expected = "paper.yaml", read("answers.json")["picks"][method]
    embeddings = set(Path("workspace/cache/embeddings").rglob("*.parquet"))
    result = fairjudge.run(task, method=method, compare="none", flip_rows=0)
    assert picked(result) == picked(expected)
    assert result["metrics"]["accuracy"] == pytest.approx(expected["metrics"]["accuracy"])
    assert result["cost"]["prompts_scored"] == 0
    assert set(Path("workspace/cache/embeddings").rglob("*.parquet")) == embeddings


@pytest.mark.parametrize("release", [SECOND])
def test_a_study_is_repeated_from_stored_scores():
    [expected] = read("workspace/studies/study/study.json")["cells"]
    study = fairjudge.study("study.yaml", flip_rows=0)
    assert study["cells"][0]["metrics"]["accuracy"] == expected["metrics"]["accuracy"]
    assert study["cost"]["prompts_scored"] == 0


@pytest.mark.parametrize("release", [THIRD])
def test_an_audit_is_repeated_into_its_folder():
    expected = read("runs/audit/result.json")
    audit = fairjudge.audit("audit.yaml", out="runs/audit")
    assert audit["metrics"]["accuracy"] == pytest.approx(expected["metrics"]["accuracy"])
    assert audit["limit_broken"] == expected["limit_broken"]


@pytest.mark.parametrize("release", [THIRD])
def test_a_second_fit_keeps_typed_labels_and_knows_which_rows_were_picked():
    [request] = Path("workspace/runs").glob("*/label-next.csv")
    asked = pd.read_csv(request, encoding="utf-8-sig")
    asked["approved"] = np.where(asked["income"] > 45, "yes", "no")
    asked.to_csv(request, index=False)
    labels = request.read_bytes()
    pd.concat([pd.read_csv("loans.csv"), asked]).to_csv("loans.csv", index=False)
    result = fairjudge.fit("loans.yaml", out=request.parent)
    assert result["cross_validation"]["picked"] == len(asked) // 2
    assert (request.parent / "kept-1" / request.name).read_bytes() == labels
