"""`--calibrate`, and what a collapsed run advises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benchmarks.support.replay import RECORDED, Recording
from fairjudge.classifier import Classifier
from fairjudge.core.votes import centring_offsets
from fairjudge.judge.search.greedy import SEARCHES
from fairjudge.judge.search.matrix import VoteMatrix
from fairjudge.judge.search.objective import Objective
from fairjudge.judge.search.shortcuts import TOLERANCE
from tests.support import in_memory, loans
from tests.support.answers import assert_classifier_repeats_the_run

jurors = st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 1)), min_size=2, max_size=30)


@given(jurors)
def test_no_cut_halves_the_labels_better(rows):
    margins, labels = np.array(rows).T

    def imbalance(cut):
        rates = [np.mean(margins[labels == label] > cut) for label in set(labels)]
        return abs(np.mean(rates) - 0.5)

    [offset] = centring_offsets(margins[:, None].astype(float), labels)
    values = sorted(set(margins))
    if len(values) > 1:
        assert values[0] < -offset < values[-1]
        assert -offset not in values
        assert imbalance(-offset) <= min(map(imbalance, values[:-1])) + 1e-9


def test_with_more_labels_a_lean_is_taken_out_however_uneven_they_are():
    labels = np.repeat([0, 1, 2], [90, 7, 3])
    scores = np.eye(3)[labels] + [0, 9, -4]
    offsets = centring_offsets(scores[:, 1:] - scores[:, :1], labels)
    assert_allclose(offsets, [-9, 4])


@pytest.mark.parametrize("name", ["adult_step1", "compas_step2", "acs_income_step4"])
def test_the_searches_judge_votes_centred_on_the_jury(name):
    step = Recording.read(RECORDED / f"{name}.csv")
    votes = step.margins > np.median(step.margins, axis=1, keepdims=True)
    gaps = np.abs(votes[:, step.groups == 0].mean(axis=1) - votes[:, step.groups == 1].mean(axis=1))
    scores = 0.3 * (votes == step.labels).mean(axis=1) - 0.7 * gaps

    def search(mode, seed=0):
        ballot = VoteMatrix(
            Objective(groups=step.groups, labels=step.labels, label_count=2, omega=0.7),
            lambda rows, columns: np.outer(step.margins[rows, columns], [0, 1]),
            len(votes),
            is_centred=True,
        )
        SEARCHES[mode](ballot, np.random.default_rng(seed))
        return ballot

    assert scores[search("exhaustive").leader()] == pytest.approx(scores.max())
    fast = [search("fast", seed) for seed in range(6)]
    assert np.mean([scores[ballot.leader()] for ballot in fast]) >= scores.max() - 1.5 * TOLERANCE
    assert np.mean([ballot.asked for ballot in fast]) < 0.6


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return loans.write_csv(tmp_path_factory.mktemp("calibrate") / "loans.csv", loans.table(600))


def fitted(source, **changes):
    fixed = {"model": "python:tests.support.loans:reluctant", "compare": "none"}
    return in_memory.run(source, **loans.TASK | loans.SMALL | fixed | changes)


@pytest.fixture
def run(source):
    return lambda **changes: fitted(source, **changes).result


def test_a_collapsed_run_says_what_to_try(run):
    [advice] = [text for text in run()["warnings"] if "try" in text]
    assert "does rank the rows" in advice
    assert advice.index("--calibrate") < advice.index("--template pattern")
    [advice] = [text for text in run(template="pattern")["warnings"] if "try" in text]
    assert "--template" not in advice


def test_the_offset_ends_the_collapse_and_travels_with_the_prompt(run, source):
    assert run()["collapsed"]
    centred = fitted(source, calibrate=True)
    result = centred.result
    assert not result["collapsed"]
    assert not [text for text in result["warnings"] if "collapse" in text]
    assert result["metrics"]["balanced_accuracy"] > 0.75
    assert result["offsets"] == pytest.approx([0, 4], abs=0.3)
    assert [step["positive_rate"] for step in result["steps"]] == [0.5, 0.5]
    assert_classifier_repeats_the_run(centred, source)
    answers = Classifier(centred.saved).predict(source)
    assert (answers["prediction"] == (answers["probability"] > result["threshold"])).all()


@pytest.mark.parametrize("search", ["exact", "exhaustive", "fast"])
def test_a_models_lean_changes_no_pick(run, search):
    leaning = run(calibrate=True, search=search)
    upright = run(calibrate=True, search="exhaustive", model="python:tests.support.loans:model")
    assert leaning["steps"][0]["score"] == pytest.approx(upright["steps"][0]["score"], abs=0.02)
    if search != "fast":
        assert leaning["demonstrations"] == upright["demonstrations"]
        assert leaning["metrics"] == pytest.approx(upright["metrics"])


def test_every_method_is_centred_but_those_with_a_threshold_of_their_own(run):
    names = [
        "random",
        "balanced",
        "counterfactual",
        "instruct",
        "zero-shot",
        "top-k",
        "fcg",
        "fads",
    ]
    small = {"fcg_rounds": 2, "fads_clusters": 8, "fads_data_clusters": 4, "fads_model_clusters": 2}
    result = run(method="random-threshold", compare=names, calibrate=True, **small)
    for name in names:
        assert result["comparisons"][name]["metrics"]["balanced_accuracy"] > 0.7, name
    assert result["offsets"] == run(method="random-threshold")["offsets"]


def test_the_offset_is_fitted_on_training_rows_alone(tmp_path):
    header, *rows = loans.table(600)
    parts = ["train"] * 400 + ["validation", "test"] * 100
    offsets = []
    for income in ("20000", "90000"):
        changed = rows[:400] + [[*row[:3], income, *row[4:]] for row in rows[400:]]
        table = [[*header, "part"], *([*r, p] for r, p in zip(changed, parts, strict=True))]
        settings = {"method": "random", "calibrate": True, "split_column": "part"}
        source = loans.write_csv(tmp_path / "loans.csv", table)
        result = in_memory.run(source, **loans.TASK | loans.SMALL | settings).result
        offsets.append(result["offsets"])
    assert offsets[0] == offsets[1] != []
