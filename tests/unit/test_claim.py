"""The tables of the study in the docs come from its recorded answers."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from benchmarks import claim
from benchmarks.support.replay import CLAIM
from tests.support import ROOT

RUNS = {task: claim.read_runs(task) for task in claim.GAPS}


@pytest.mark.parametrize("task", claim.GAPS)
def test_the_figures_are_fairlearns(task):
    own = pd.read_parquet(CLAIM / f"{task}-0.parquet").query("method == 'judge' and centred")
    figures = {name: values[0, 0] for name, values in RUNS[task]["judge", True].items()}
    assert figures[claim.ACCURACY] == pytest.approx(
        balanced_accuracy_score(own["label"], own["prediction"])
    )
    for name, gap in {
        "ΔDP": metrics.demographic_parity_difference,
        "ΔTPR": metrics.true_positive_rate_difference,
        "ΔFPR": metrics.false_positive_rate_difference,
    }.items():
        expected = gap(own["label"], own["prediction"], sensitive_features=own["group"])
        assert figures[name] == pytest.approx(expected)


def test_equal_accuracy_is_what_coin_tosses_give():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(2, size=(200_000, 2)), columns=["group", "label"])
    answers = (2 * rows["label"] + rows["group"] + rng.normal(size=len(rows)) > 1.5).to_numpy(float)
    tossed = np.where(rng.random(len(rows)) < 0.4, rng.integers(2, size=len(rows)), answers)
    own, other = (
        claim.figures_of(rows, a[None], np.ones((len(rows), 1))) for a in (answers, tossed)
    )
    for first, second in ((own, other), (other, own)):
        narrowed = claim.at_equal_accuracy(first, second, claim.ERRORS)
        assert narrowed == pytest.approx(other[claim.ERRORS], abs=0.005)


def test_the_interval_is_students_where_the_rows_play_no_part():
    differences = np.random.default_rng(0).normal(size=8)
    mean, half_width = claim.paired(np.tile(differences[:, None], 5))
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert (mean - half_width, mean + half_width) == pytest.approx(expected)


@pytest.mark.parametrize("task", claim.GAPS)
def test_the_docs_show_those_tables(task):
    page = (ROOT / "docs/evidence.md").read_text()
    assert claim.methods_table(RUNS[task], claim.GAPS[task]) in page
    assert claim.differences_table(RUNS[task], claim.GAPS[task]) in page


def test_the_docs_show_the_deciding_comparison_on_all_seeds():
    runs = {task: claim.read_runs(task, claim.DECIDING, claim.SEEDS) for task in claim.GAPS}
    assert claim.deciding_table(runs) in (ROOT / "docs/evidence.md").read_text()
