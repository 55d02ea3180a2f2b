"""The tables of the study in the docs come from its recorded answers."""

import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.metrics import balanced_accuracy_score

from benchmarks import claim
from benchmarks.support.replay import CLAIM
from tests.support import ROOT

RUNS, ANSWERS = pd.read_csv(CLAIM / "runs.csv"), pd.read_parquet(CLAIM / "answers.parquet")


def test_the_recorded_answers_give_the_recorded_figures():
    for run in RUNS[RUNS["seed"] == 5].itertuples():
        own = claim.run_answers(ANSWERS.query("method == @run.method and seed == 5"))
        assert len(own.labels) == 4000
        accuracy = balanced_accuracy_score(own.labels, own.predictions)
        gap = demographic_parity_difference(
            own.labels, own.predictions, sensitive_features=own.groups
        )
        assert accuracy == pytest.approx(run.balanced_accuracy, abs=1e-5)
        assert gap == pytest.approx(run.dp_gap, abs=1e-5)


def test_the_docs_show_those_tables():
    page = (ROOT / "docs/evidence.md").read_text()
    assert claim.equal_accuracy_table(ANSWERS) in page
    assert claim.objective_table(ANSWERS) in page
