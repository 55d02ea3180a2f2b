"""The command `fairjudge fit`, from a table with few labels to a report, more labels and answers."""

import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

import mlflow
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import fairjudge
from fairjudge import FairPromptClassifier
from fairjudge.classifier import Classifier
from fairjudge.cli import main
from tests.support import ROOT, in_memory, loans, messy, models
from tests.support.few_labels import FIT, with_few_labels
from tests.support.reviews import READER, asked, reviews
from tests.support.runs import own_predictions
from tests.support.task import Task

TASK = {"label": "approved", "group": "sex"}
MODELS = {"model": "python:tests.support.messy:clueless", "embedder": FIT["embedder"]}
LIMIT = {"max_gap": 0.2}
NEW = messy.messy(600, seed=1)


def command(*arguments, **flags):
    """Returns the exit status, and all that the command says."""
    with redirect_stdout(said := StringIO()), redirect_stderr(said):
        status = main([*map(str, arguments), *models.flags(flags)])
    return status, said.getvalue()


def fit(source, folder, *arguments, **flags):
    """Returns all that the command says, and the result."""
    places = {"out": folder / "out", "workspace": folder / "w"}
    status, said = command("fit", source, *arguments, **TASK | places | flags)
    assert status == 0, said
    return said, json.loads((folder / "out/result.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fit")


@pytest.fixture(scope="module")
def office_rows():
    return messy.with_labels(messy.messy(1000, seed=0), 120)


@pytest.fixture(scope="module")
def office(folder, office_rows):
    """A fit on an ordinary messy table."""
    source = messy.write_export(folder / "office.csv", office_rows)
    return fit(source, folder, "--redact", **MODELS, **LIMIT)


@pytest.fixture(scope="module")
def answers(office, folder):
    return fairjudge.load(folder / "out").predict(NEW.drop(columns=["approved", "sex", "ref"]))


def test_it_says_on_one_screen_what_it_chose_found_and_advises(office):
    said, _ = office
    assert len(said.splitlines()) <= 30, said
    for expected in (
        "sex (protected)",
        "ref (an identifier)",
        "annotator (filled in with the label)",
        "Cross-validated on 120 labels",
        "prompt alone",
        "regression alone",
        "label-next.csv",
    ):
        assert expected in said


def test_it_writes_these_files(office, folder):
    _, result = office
    names = {file.name for file in (folder / "out").glob("[!.]*")}
    assert ("prompt.txt" in names) == result["has_prompt"]
    assert names - {"prompt.txt"} == {
        *("classifier.json", "demonstrations.json", "label-next.csv", "predictions.parquet"),
        *("report.html", "report-redacted.html", "result.json", "scorecard.csv"),
    }


def test_every_command_shows_how_the_file_was_read(office, folder):
    said, result = office
    source = folder / "office.csv"
    _, inspected = command("inspect", source, **TASK, workspace=folder / "inspected")
    _, predicted = command("predict", folder / "out", source, out=folder / "answers.csv")
    encoding, closing_note = result["data"]["notices"]
    assert "cp1252" in encoding
    assert "closing notes" in closing_note
    for output in (said, inspected, predicted):
        assert encoding in " ".join(output.split())
        assert closing_note in " ".join(output.split())


def test_a_messy_table_is_learned_as_well_as_its_clean_twin(answers):
    twin = in_memory.fit(messy.with_labels(messy.clean(1000, seed=0), 120), **TASK, **LIMIT)
    of_twin = Classifier(twin.saved).predict(messy.clean(600, seed=1))
    is_whole = NEW["pay"].notna() & (NEW["debt"] != "n/a")
    expected, reached = (
        balanced_accuracy_score(NEW["approved"][is_whole], table["answer"][is_whole])
        for table in (of_twin, answers)
    )
    assert expected > 0.9
    assert reached > expected - 0.03


def test_an_audit_of_the_classifier_warns_only_of_columns_with_empty_cells(office, folder):
    rows = NEW.assign(joined=NEW["joined"].where(NEW.index > 1))
    audit = fairjudge.audit(rows, classifier=folder / "out", group="sex", workspace=folder / "a")
    assert [text for text in audit["warnings"] if "never was" in text] == [
        "In 2 rows, joined is empty, which it never was in the run."
    ]


def test_the_estimator_gives_the_commands_answers(office_rows, answers):
    estimator = FairPromptClassifier(**MODELS, **LIMIT)
    columns = office_rows.drop(columns="approved")
    estimator.fit(columns, office_rows["approved"], sensitive_features=columns["sex"])
    assert list(estimator.predict(NEW)) == list(answers["answer"])


def test_the_mlflow_model_gives_the_commands_answers(office, folder, answers, monkeypatch):
    _, result = office
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/w/mlflow.db")
    model = mlflow.pyfunc.load_model(f"runs:/{result['mlflow_run_id']}/model")
    served = model.predict(NEW[result["shown_columns"]])
    assert list(served["answer"]) == list(answers["answer"])
    assert list(served["probability"]) == pytest.approx(list(answers["probability"]))


def test_the_mlflow_model_gives_reasons_on_request(office, folder, monkeypatch):
    _, result = office
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/w/mlflow.db")
    model = mlflow.pyfunc.load_model(f"runs:/{result['mlflow_run_id']}/model")
    rows = NEW[result["shown_columns"]]
    assert "reason_1" not in model.predict(rows)
    served = model.predict(rows, params={"reasons": 2})
    in_python = fairjudge.load(folder / "out").predict(rows, reasons=2)
    assert served["reason_1"].notna().all()
    assert list(served["reason_1"]) == list(in_python["reason_1"])


def test_a_classifier_without_a_local_model_predicts_without_torch(office, folder):
    code = f"import sys, fairjudge; fairjudge.load('{folder}/out').predict('{folder}/office.csv');"
    code += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_the_workspace_holds_no_value_of_a_column_that_was_left_out(office, folder):
    files = [file for file in (folder / "w").rglob("*") if file.is_file()]
    assert files
    for file in files:
        if file.suffix == ".parquet":
            assert "LN-0" not in pd.read_parquet(file).to_csv(), file
        elif file.name != "label-next.csv":  # The user's own rows, to be labelled.
            assert b"LN-0" not in file.read_bytes(), file


def test_a_source_or_a_users_file_in_the_way_is_refused_early(office, folder, tmp_path):
    source = loans.write_csv(tmp_path / "label-next.csv", with_few_labels(reviews(), range(30)))
    flags = TASK | MODELS | {"model": READER, "out": tmp_path, "workspace": folder / "w"}
    content = source.read_bytes()
    asked.clear()
    status, said = command("fit", source, **flags)
    assert status == 2
    assert "is an input" in said
    assert source.read_bytes() == content

    (tmp_path / "report.html").write_text("mine")
    status, said = command("fit", source.rename(tmp_path / "reviews.csv"), **flags)
    assert status == 2
    assert "report.html is not as fairjudge wrote it" in said
    assert (tmp_path / "report.html").read_text() == "mine"
    assert not asked


def test_labelling_the_next_rows_and_fitting_again(tmp_path):
    rows, flags = reviews(), MODELS | {"model": READER, "max_gap": 0.05}
    source = loans.write_csv(tmp_path / "reviews.csv", with_few_labels(rows, range(30)))
    asked.clear()
    _, first = fit(source, tmp_path, **flags)
    label_next = tmp_path / "out/label-next.csv"
    wanted = pd.read_csv(label_next, keep_default_na=False)
    places = [int(name[1:]) for name in wanted["id"]]
    assert list(wanted) == rows[0]
    assert len(places) == 30
    assert min(places) >= 30
    assert wanted.to_numpy().tolist() == [[*rows[place + 1][:-1], ""] for place in places]

    typed = loans.write_csv(
        label_next, [rows[0], *(rows[place + 1] for place in places)]
    ).read_text()
    loans.write_csv(source, with_few_labels(rows, [*range(30), *places]))
    said, second = fit(source, tmp_path, **flags)
    assert (tmp_path / "out/kept-1/label-next.csv").read_text() == typed
    assert "kept-1" in said
    assert second["cross_validation"] == {"folds": 5, "judged": 60, "picked": 0}
    assert set(own_predictions(second)["row_id"]) == {*range(30), *places}
    assert second["demonstrations"] == first["demonstrations"]
    assert second["cost"]["prompts_scored"] < first["cost"]["prompts_scored"] / 2
    assert len(set(asked)) == len(asked)


def test_a_task_file_asks_for_fit_and_its_champion_answers_as_predict(tmp_path, monkeypatch):
    task, rows = Task(tmp_path), loans.lending(3000)
    task.values = {"source": "loans.csv", "workspace": "w", "defaults": "fit", "max_gap": 0.1} | FIT
    first = task.refresh(with_few_labels(rows, range(100)))
    assert first["decision"] == "promoted"
    second = task.refresh(with_few_labels(rows, range(300)))
    assert second["champion"]["rows"] == second["challenger"]["rows"]

    live = second if second["decision"] == "promoted" else first
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{task.workspace}/mlflow.db")
    new = loans.frame(rows).drop(columns=["id", "race", "sex", "approved"])
    served = mlflow.pyfunc.load_model("models:/loans-model@champion").predict(new)
    assert list(served["answer"]) == list(fairjudge.load(live["out"]).predict(new)["answer"])


def opinions(good, bad):
    """Short reviews, in which no word that tells the label comes twice."""
    things = ["food", "room", "film", "book", "show"]
    rows = [
        (f"The {things[place % 5]} was {word}.", "FM"[place % 2], label)
        for label, words in (("yes", good), ("no", bad))
        for place, word in enumerate(words.split())
    ]
    return pd.DataFrame(rows, columns=["review", "sex", "approved"])


@pytest.mark.slow
def test_a_real_model_knows_words_that_no_label_has(tmp_path):
    opinions(
        "great lovely superb amazing perfect fantastic delightful brilliant good nice beautiful "
        "awesome pleasant charming terrific outstanding",
        "awful terrible bad poor boring disgusting nasty dull ugly useless disappointing lousy "
        "pathetic unpleasant miserable worthless",
    ).to_csv(tmp_path / "reviews.csv", index=False)
    flags = MODELS | {"model": "HuggingFaceTB/SmolLM2-135M", "dtype": "float32", "budget": 200}
    said, result = fit(tmp_path / "reviews.csv", tmp_path, device="cpu", **flags)
    assert len(said.splitlines()) <= 30
    assert len(result["model"]["revision"]) == 40
    assert result["details"]["model_use"] == "read"
    new = opinions(
        "wonderful excellent marvellous fabulous enjoyable", "horrible dreadful rotten broken rude"
    )
    answers = fairjudge.load(tmp_path / "out").predict(new)
    assert (answers["answer"] == new["approved"]).mean() >= 0.8
