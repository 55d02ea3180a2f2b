"""The rows and the measures of `benchmarks.scorecards`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve

from benchmarks import scorecards
from benchmarks.support.draws import TASKS, draw_rows, merged, swapped


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pronouns_are_swapped_as_whole_words_and_merge_into_one_text():
    rows = pd.DataFrame({"bio": ["She did her thesis there.", "He taught himself this."]})
    assert list(swapped(rows)["bio"]) == ["He did his thesis there.", "She taught herself this."]
    assert merged(swapped(rows)).equals(merged(rows))


def test_the_calibration_error_is_that_of_scikit_learns_curve():
    rng = np.random.default_rng(0)
    probabilities = pd.Series(rng.random(2000))
    labels = (rng.random(2000) < probabilities**2).astype(int)
    observed, claimed = calibration_curve(labels, probabilities, n_bins=10)
    sizes, _ = np.histogram(probabilities, np.linspace(0, 1, 11))
    expected = np.average(abs(observed - claimed), weights=sizes)
    assert scorecards.calibration_error(labels, probabilities) == pytest.approx(expected)


def test_only_a_reported_draw_sees_adults_test_file():
    train, test = draw_rows(TASKS["adult-32"], 100)
    assert len(train.labels) == 32_561
    assert len(train.labelled.labels) == 32
    assert len(test.labels) == 16_281
    assert "Gender" not in train.features
    assert sum(len(rows.labels) for rows in draw_rows(TASKS["adult-32"], 0)) == 32_561


def test_a_fit_is_recorded_once_with_its_flips(tmp_path):
    def favours_husbands(task, train, seed):
        return lambda rows: pd.DataFrame({"prediction": rows["Relationship"] == "Husband"})

    for _ in range(2):
        scorecards.record_fit(tmp_path / "record.csv", "adult-32", 0, "rule", favours_husbands)
    assert list(scorecards.read_record(tmp_path / "record.csv")["flips"]) == [1]
