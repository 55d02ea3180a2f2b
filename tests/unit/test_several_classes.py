"""More than two classes get a probability for each, and a confusion matrix."""

import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import confusion_matrix

from fairjudge.classifier import Classifier
from fairjudge.connectors.tables.export import write_predictions
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.connectors.tracking.packaging import _signature
from fairjudge.report.tables import confusion_table
from fairjudge.verdicts.answers import Answers
from tests.support import in_memory

GRADES = ["<b>low", "mid", "top"]
COLUMNS = [f"probability_{grade}" for grade in GRADES]


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    skill = rng.normal(size=150).round(2)
    grades = np.take(GRADES, np.digitize(skill + rng.normal(0, 0.4, 150), [-0.5, 0.5]))
    table = pd.DataFrame({"skill": skill, "sex": rng.choice(["F", "M"], 150), "grade": grades})
    return in_memory.fit(table, label="grade", group="sex")


def test_predict_gives_each_class_its_probability(fitted):
    classifier = Classifier(fitted.saved)
    rows = {"skill": [-1.5, 0.0, 1.5, None]}
    answers = classifier.predict(rows)
    chances = answers[COLUMNS].to_numpy()
    np.testing.assert_array_equal(chances, classifier.predict_proba(rows))
    assert chances[:3].sum(axis=1) == pytest.approx(1)
    assert chances[:3].argmax(axis=1).tolist() == [0, 1, 2]
    assert chances.diagonal().tolist() == answers["probability"][:3].tolist()
    assert np.isnan(chances[3]).all()
    assert set(COLUMNS) <= set(_signature(fitted.saved).outputs.input_names())


def test_an_input_column_does_not_take_a_probabilitys_name():
    file = io.StringIO()
    answers = pa.table({"probability_Mid": [0.5], "answer_note": [""]})
    write_predictions(file, read_frame({"probability_Mid": [0.1]}), answers)
    assert file.getvalue().startswith("probability_Mid,probability_Mid_input,answer_note")


def test_the_report_has_the_confusion_matrix(fitted):
    answers = fitted.answers.filter(classifier="blend", role="fold")
    expected = confusion_matrix(answers["label"], answers["prediction"]).tolist()
    assert fitted.result["confusion"] == [[*row, 0] for row in expected]
    section = in_memory.report(fitted).split("<h2>The confusion matrix")[1].split("<h2>")[0]
    assert re.findall(r"<td>(\d+)</td>", section) == [str(n) for row in expected for n in row]
    assert "&lt;b&gt;low" in section


def test_the_matrix_counts_labelled_rows_and_shows_those_without_an_answer():
    labels, predictions = np.array([0, 0, 1, -1]), np.array([0, 3, 2, 1])
    answers = Answers(np.zeros(4, int), labels, predictions, ["all"], "abc", np.full(4, 0.25))
    table = confusion_table(answers.confusion().tolist(), list("abc"))
    assert table.header[1:] == ["a", "b", "c", "No answer", "Recall"]
    assert table.rows == [
        ["a", "1", "0", "0", "1", "50.0%"],
        ["b", "0", "0", "1", "0", "0.0%"],
        ["c", "0", "0", "0", "0", "undefined"],
    ]
