"""From a user's table to the report and to predictions."""

import csv
import hashlib
import html
import json
import re
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest

import fairjudge
from fairjudge import InputError
from fairjudge.cli import main
from tests.support import loans, models, published
from tests.support.loans import SMALL, TASK, with_column
from tests.support.runs import assert_own, own_predictions


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shipping")


@pytest.fixture(scope="module")
def run(folder):
    def run(source, **changes):
        if isinstance(source, list):
            source = loans.write_csv(folder / "loans {1} 100%.csv", source)
        return fairjudge.run(source, **TASK | SMALL | changes, workspace=folder / "workspace")

    return run


@pytest.fixture(scope="module")
def result(run):
    return run(loans.table(), decode={"region": {"north": "N"}}, rename={"rate": "APR"})


@pytest.fixture
def unlabelled(tmp_path):
    rows = [row[-2::-1] for row in loans.table()]
    return loans.write_csv(tmp_path / "new.csv", rows)


def test_predict_gives_the_runs_own_predictions(result, unlabelled, tmp_path):
    moved = shutil.copytree(result["out"], tmp_path / "moved")
    assert main(["predict", str(moved), str(unlabelled), "--out", str(tmp_path / "out.csv")]) == 0
    found = pd.read_csv(tmp_path / "out.csv")
    assert_own(result, found)
    assert found["answer"].tolist() == [["no", "yes"][p] for p in found["prediction"]]
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=1+1", "02100"} <= cells
    assert "=1+1" not in cells


def test_frames_that_have_lost_their_zeros_predict_alike(result, unlabelled):
    classifier = fairjudge.load(result["out"])
    frame = pd.read_csv(unlabelled).set_axis(range(7, 407))
    assert frame["zip"].dtype == np.int64
    found = classifier.predict(frame)
    assert found.index.equals(frame.index)
    assert_own(result, found)
    assert_own(result, classifier.predict(pl.read_csv(unlabelled)).to_dict(as_series=False))
    assert_own(result, classifier.predict(unlabelled))
    assert len(classifier.predict(frame[:0])) == 0


def test_the_mlflow_model(result, unlabelled, folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/workspace/mlflow.db")
    uri, frame = f"runs:/{result['mlflow_run_id']}/model", pd.read_csv(unlabelled)
    assert_own(result, mlflow.pyfunc.load_model(uri).predict(frame))
    model = mlflow.pyfunc.load_model(uri)
    for rows in (frame.rename(columns=str.upper), pl.read_csv(unlabelled), str(unlabelled)):
        assert list(model.predict(rows)["answer"]) == list(model.predict(frame)["answer"])
    assert model.metadata.signature.inputs.input_names() == result["shown_columns"]
    assert model.input_example.to_dict("records")[0]["note"] == "example"
    assert model.predict(frame)["version"][0] == result["registry"]["version"]
    other = mlflow.pyfunc.load_model(
        uri, model_config={"model": "python:tests.support.models:always_zero", "anyway": True}
    )
    assert other.predict(frame)["prediction"].sum() == 0
    assert "report.html" in [
        a.path for a in mlflow.MlflowClient().list_artifacts(result["mlflow_run_id"])
    ]


def test_the_prompt_works_without_the_library(result):
    own, prompt = own_predictions(result), (Path(result["out"]) / "prompt.txt").read_text()
    scores = loans.model([prompt.replace("{{row}}", text) for text in own["text"]], ["0", "1"])
    assert np.argmax(scores, axis=1).tolist() == own["prediction"].tolist()


def test_predict_refuses_what_it_cannot_use(result, unlabelled, tmp_path):
    with pytest.raises(InputError, match=r"no column income .* Did you mean incme"):
        fairjudge.load(result["out"]).predict(
            pd.read_csv(unlabelled).rename(columns={"income": "incme"})
        )
    with pytest.raises(InputError, match=r"has no classifier.json"):
        fairjudge.load(tmp_path)
    (tmp_path / "classifier.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="has format 99"):
        fairjudge.load(tmp_path)


def test_a_frame_runs_like_its_file(run, result):
    again = run(
        pl.from_arrow(loans.arrow(loans.table())), decode="region=north:N", rename="rate=APR"
    )
    assert again["metrics"] == result["metrics"]
    assert again["cost"]["prompts_scored"] == 0


def test_the_flip_test_changes_only_the_group(result):
    own, prompt = own_predictions(result), (Path(result["out"]) / "prompt.txt").read_text()
    swap = {"Male": "Female", "Female": "Male"}
    flipped = [re.sub("Male|Female", lambda word: swap[word[0]], text) for text in own["text"]]
    scores = loans.model([prompt.replace("{{row}}", text) for text in flipped], ["0", "1"])
    changed = (np.argmax(scores, axis=1) != own["prediction"]).sum()
    assert result["flips"]["rows"] == len(own)
    assert result["flips"]["changed"] == changed
    assert changed > 0


@pytest.mark.parametrize(
    "fairness", ["equalized-odds", pytest.param("equal-opportunity", marks=pytest.mark.slow)]
)
def test_three_labels_and_intersecting_groups(run, fairness):
    rows = loans.table(900)
    found = run(
        rows, label="region", positive=None, group=["sex", "age"], bins="age=50", fairness=fairness
    )
    assert len(found["jury"]) == 4 * 3 * 5
    assert len(found["groups"]) == 4 * 3
    assert set(own_predictions(found)["label"]) == {0, 1, 2}
    classifier = fairjudge.load(found["out"], anyway=True)  # The toy model only guesses these.
    assert_own(found, classifier.predict(loans.arrow(rows).drop_columns("region")))


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.found |= {tag, *(name for name, _ in attributes)}


def test_users_text_stays_text(run, folder):
    names = ["income>50K", "<b>x</b>", "<script>alert(1)</script>'; DROP TABLE rows; --"]
    rows = with_column("sex", lambda n, row: names[n % 3])
    found = run(with_column("note", lambda n, row: "{x} {{row}} {% if %}\n<|endoftext|>", rows))
    page = (Path(found["out"]) / "report.html").read_text()
    assert [rates["group"] for rates in found["groups"]] == sorted(names)
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert not Tags(page).found & {"script", "link", "img", "src", "href"}
    assert "{x} {{row}} {% if %} <|endoftext|>" in found["demonstrations"][0]["text"]
    assert_own(found, fairjudge.load(found["out"]).predict(found["settings"]["source"]))
    client = mlflow.MlflowClient(*[f"sqlite:///{folder}/workspace/mlflow.db"] * 2)
    registered = client.get_prompt_version(found["registry"]["name"], found["registry"]["version"])
    row = loans.arrow(rows).to_pylist()[0] | {"note": "{{ 7*7 }}"}
    text = re.sub(r"\{\{(\w+)\}\}", lambda slot: row[slot[1]], registered.tags["row_format"])
    assert registered.format(row=text) == fairjudge.load(found["out"]).render(row)
    assert registered.tags["threshold"] == "0.5"
    assert registered.tags["label_words"] == '["0", "1"]'


def test_the_report_leads_with_the_verdict_and_holds_the_evidence(result):
    page = html.unescape((Path(result["out"]) / "report.html").read_text())
    first_screen = re.sub(r"<.*?>", "", page[page.index("<h1>") : page.index("<h2>")])
    rates = own_predictions(result).groupby("group")["prediction"].mean()
    for expected in (
        *(f"{group} {rate:.1%}" for group, rate in rates.items()),
        f"least often to {rates.idxmin()}",
        f"{rates.min() / rates.max():.2f} (likely",
        "four-fifths",
        f"In the past labels, {own_predictions(result)['label'].mean():.1%}",
        "Does this prompt read sex?\nYes.",
    ):
        assert expected in first_screen
    for expected in (
        result["verdict"]["headline"],
        result["finished"][:10],
        "Sign-off",
        (Path(result["out"]) / "prompt.txt").read_text(),
        f"{result['metrics']['accuracy']:.1%}",
        result["data"]["digest"],
        result["model"]["revision"],
        "Random examples",
        "Commonest answer",
        "real rows of your data",
        "fair or lawful",
    ):
        assert expected in page


def test_the_report_has_the_checksums_of_the_source_and_the_classifier(run):
    result = run(loans.table())  # The other tests write other rows to the same file.
    page = (Path(result["out"]) / "report.html").read_text()
    for file in (Path(result["settings"]["source"]), Path(result["out"], "classifier.json")):
        checksum = hashlib.sha256(file.read_bytes()).hexdigest()
        assert f"SHA-256 of {file.name}</th><td><code>{checksum}<" in page


def test_the_reports_command_repeats_the_run(run, folder, capsys):
    options = {
        "group": ["sex", "age"],
        "bins": "age=50",
        "decode": "region=north:N",
        "compare": "none",
    }
    first = run(
        loans.table(), hide_group=True, rename="rate=A P R", label_words="no,yes", **options
    )
    assert first["flips"] is None
    page = html.unescape((Path(first["out"]) / "report.html").read_text())
    command = shlex.split(re.search("<pre>fairjudge (.*)</pre>", page)[1])
    assert main([*command, "--workspace", str(folder / "workspace"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["settings"] == first["settings"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["adult", "compas", "acs_income"])
def test_built_in_runs_predict_raw_rows(folder, tmp_path, source):
    from fairjudge.connectors.datasets.built_in import BUNDLED, DATASETS

    options = models.SMALL | {
        "workspace": folder / "workspace",
        "compare": "none",
        "method": "random",
    }
    if source == "adult":
        test = pd.read_csv(
            BUNDLED / "adult/adult.test.gz", skiprows=1, names=DATASETS[source].columns
        )
        found = fairjudge.run(source, **options)
        own = own_predictions(found)
        test.iloc[own["row_id"] - 32_561, :-1].to_csv(
            tmp_path / "raw.csv", header=False, index=False
        )
        predicted = fairjudge.load(found["out"]).predict(tmp_path / "raw.csv")
        assert predicted["probability"].tolist() == pytest.approx(own["probability"].tolist())
        return
    people = [{"AGEP": 20 + n, "SEX": 1 + n % 2, "PINCP": 2000 * (n + 1)} for n in range(60)]
    raw = tmp_path / "raw.csv"
    raw.write_text(published.compas() if source == "compas" else published.census(*people))
    found = fairjudge.run(source, data=raw, **options)
    assert_own(
        found,
        fairjudge.load(found["out"]).predict(
            pd.read_csv(raw).drop(columns=["PINCP", "two_year_recid"], errors="ignore")
        ),
    )
