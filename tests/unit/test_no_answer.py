"""No answer is better than a wrong one: for a row, and for a whole classifier."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fairjudge
from fairjudge import FairPromptClassifier, InputError
from fairjudge.classifier import Classifier
from fairjudge.cli import main
from fairjudge.connectors.models.servers.http import TooLong
from fairjudge.pyfunc import _load_pyfunc
from fairjudge.table.column import FAULTS, learn_columns
from tests.support import in_memory, loans, saved

USUAL = {"sales": "7298", "age": "40", "kids": "1", "town": "York", "joined": "2024-03-01"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    count = 300
    sales = rng.normal(6000, 1200, count).round().astype(int)
    days = pd.to_timedelta(rng.integers(0, 60, count), "D")
    columns = {
        "sales": sales,
        "age": rng.integers(18, 66, count),
        "kids": rng.choice(["0", "1", "2", None], count),
        "town": rng.choice(["York", "Leeds"], count),
        "joined": (pd.Timestamp("2024-01-01") + days).strftime("%Y-%m-%d"),
        "sex": rng.choice(["F", "M"], count),
        "hired": np.where(sales + rng.normal(0, 900, count) > 6000, "yes", "no"),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def fitted(table):
    return in_memory.fit(table, label="hired", group="sex")


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"sales": "n.a."}, "sales is text"),
        ({"sales": "#DIV/0!"}, "sales is text"),
        ({"sales": "inf"}, "sales is text"),
        ({"sales": "7.298"}, "decimals or thousands"),
        ({"sales": "7.3"}, "decimals or thousands"),
        ({"sales": "7.298,00"}, "cannot be written"),
        ({"sales": None}, "sales is empty"),
        ({"sales": "729800"}, "sales is far outside"),
        ({"sales": "7"}, "sales is far outside"),
        ({"age": "-5"}, "age is far outside"),
        ({"age": "999"}, "age is far outside"),
        ({"joined": "1900-01-01"}, "joined is far outside"),
        ({"joined": "soon"}, "joined is no date"),
        ({"town": "Grand total"}, "holds totals"),
    ],
)
def test_such_a_row_gets_no_answer_and_the_reason(fitted, change, note):
    answers = Classifier(fitted.saved).predict([USUAL, USUAL | change])
    assert answers["answer"].isna().tolist() == [False, True]
    assert answers["probability"].isna().tolist() == [False, True]
    assert note in answers["answer_note"][1]
    assert "no label" not in answers["answer_note"][1]


def test_a_row_that_is_only_unusual_is_answered(fitted):
    changes = [{"kids": None}, {"kids": "4"}, {"town": "Hull"}, {"age": "80"}, {"age": "37.5"}]
    changes += [{"sales": "12,000"}, {"joined": "2030-01-01"}, {"loss": "total"}]
    answers = Classifier(fitted.saved).predict([USUAL | change for change in changes])
    assert answers["answer"].notna().all()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("share_of_zeros", [0, 0.9])
def test_a_heavy_tail_is_answered_and_the_range_names_no_value(seed, share_of_zeros):
    rng = np.random.default_rng(seed)
    amounts = rng.lognormal(8, 1.5, 6000).round(2) * (rng.random(6000) >= share_of_zeros)
    cells = [f"{amount:.2f}" for amount in amounts]
    column = learn_columns({"gain": pl.Series(cells[:1000])})["gain"]
    read = column.read(list(set(cells)))
    assert np.mean([read[cell].doubt in FAULTS for cell in cells]) < 0.005
    assert len(f"{column.plausible[1]:.0f}".rstrip("0")) <= 2


def test_the_estimator_answers_no_such_row_in_silence(table):
    rows = table[["sales", "age"]]
    estimator = FairPromptClassifier().fit(rows, table["hired"], sensitive_features=table["sex"])
    with pytest.raises(ValueError, match="sales is far outside"):
        estimator.predict(rows.assign(sales=100 * rows["sales"]))
    with pytest.warns(UserWarning, match="position 7, age is far outside"):
        estimator.predict(rows.assign(age=rows["age"].mask(rows.index == 7, -5)))


def judged(fitted, folder, interval, *, collapsed=False):
    """Write the classifier as if its run had measured this."""
    figures = {"collapsed": collapsed, "intervals": {"balanced_accuracy": interval}}
    fitted.saved.with_result({**fitted.result, "held_out": figures}).write(folder)
    return folder


@pytest.mark.parametrize(
    ("interval", "collapsed", "fault"),
    [
        ((0.5, 0.5), True, "one answer"),
        ((0.1, 0.3), False, "a guess"),
        ((0.48, 0.52), False, "a guess"),
    ],
)
def test_a_useless_classifier_answers_only_anyway(fitted, tmp_path, interval, collapsed, fault):
    folder = judged(fitted, tmp_path, interval, collapsed=collapsed)
    with pytest.raises(InputError, match=f"{fault}.*--anyway"):
        fairjudge.load(folder)
    with pytest.raises(InputError, match=fault):
        _load_pyfunc(str(folder), {"anyway": None})
    assert _load_pyfunc(str(folder), {"anyway": True}).predict(USUAL)["answer"].notna().all()
    pd.DataFrame([USUAL]).to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", str(folder), str(tmp_path / "new.csv")]
    assert main(command) != 0
    assert main([*command, "--anyway"]) == 0


@pytest.mark.parametrize("interval", [None, (0.42, 0.7), (0.51, 0.54)])
def test_an_accuracy_that_is_open_or_modest_is_no_fault(fitted, tmp_path, interval):
    assert fairjudge.load(judged(fitted, tmp_path, interval)).predict(USUAL)["answer"].notna().all()


@pytest.fixture
def prompt_run(tmp_path):
    """A prompt's folder, whose model has another revision than the run's."""
    file = saved.with_prompt(tmp_path / "run") / "classifier.json"
    rows = saved.rows(30)
    classifier = fairjudge.load(file.parent)
    texts = [classifier.saved.row_format.text(row) for row in rows]
    tested = classifier.predict(rows).assign(text=texts)
    tested.to_parquet(file.with_name("predictions.parquet"))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model_revision": "earlier"}))
    return file.parent


def test_a_prompts_changed_model_answers_only_anyway(prompt_run):
    def contrary(prompts, labels):
        return np.array(loans.model(prompts, labels))[:, ::-1]

    rows = saved.rows(3)
    with pytest.raises(InputError, match=r"other answers.*--anyway"):
        fairjudge.load(prompt_run, model=contrary).predict(rows)
    assert len(fairjudge.load(prompt_run, model=contrary, anyway=True).predict(rows)) == 3


def test_another_revision_that_answers_alike_is_accepted(prompt_run, tmp_path):
    rows = saved.rows(3)
    classifier = pickle.loads(pickle.dumps(fairjudge.load(prompt_run, revision="2")))
    classifier.save(tmp_path / "copy")
    assert fairjudge.load(tmp_path / "copy").predict(rows).equals(classifier.predict(rows))
    (prompt_run / "predictions.parquet").unlink()
    with pytest.raises(InputError, match="--anyway"):
        fairjudge.load(prompt_run).predict(rows)


def test_a_text_too_long_for_the_window_costs_only_its_own_answer(tmp_path, tiny_folder):
    classifier = fairjudge.load(saved.with_prompt(tmp_path, model=str(tiny_folder)))
    rows = saved.rows(5)
    expected = classifier.predict(rows)["probability"]
    rows[1]["note"] = rows[3]["note"] = "pays late " * 2000
    answers = classifier.predict(rows)
    assert answers["answer"].isna().tolist() == [False, True, False, True, False]
    assert answers["answer_note"][3] == "the text is too long for the model's window"
    assert np.allclose(answers["probability"][::2], expected[::2], atol=1e-4)


def test_a_window_too_short_for_any_row_is_an_error(tmp_path):
    def narrow(prompts, labels):
        raise TooLong("Lower -k.")

    with pytest.raises(InputError, match="Lower -k"):
        fairjudge.load(saved.with_prompt(tmp_path), model=narrow).predict(saved.rows(2))
