import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from fairjudge.report.advice import about_shortfalls
from tests.support.judged import evaluate_answers


def measure(groups, labels, predictions, scores=None):
    names, codes = np.unique(groups, return_inverse=True)
    scores = np.array(predictions if scores is None else scores, float)
    return evaluate_answers(
        np.array(predictions),
        np.stack([1 - scores, scores], axis=1),
        labels=np.array(labels),
        groups=codes,
        group_names=names.tolist(),
    )


@settings(max_examples=4)
@given(st.integers(0, 2**32 - 1), st.integers(2, 4))
def test_metrics_equal_fairlearn_and_scikit_learn(seed, group_count):
    rng = np.random.default_rng(seed)
    groups, labels = rng.integers(group_count, size=200), rng.integers(2, size=200)
    scores = np.clip(rng.random(200) + 0.2 * labels - 0.1 * groups, 0, 1).round(1)
    predictions = (scores > 0.5).astype(int)
    found, pair = measure(groups, labels, predictions, scores), (labels, predictions)
    expected = {
        "accuracy": sklearn.accuracy_score(*pair),
        "balanced_accuracy": sklearn.balanced_accuracy_score(*pair),
        "f1": sklearn.f1_score(*pair),
        "auc": sklearn.roc_auc_score(labels, scores),
        "dp_gap": fairlearn.demographic_parity_difference(*pair, sensitive_features=groups),
        "eo_gap": fairlearn.equalized_odds_difference(*pair, sensitive_features=groups),
        "opportunity_gap": fairlearn.equal_opportunity_difference(*pair, sensitive_features=groups),
        "fpr_gap": fairlearn.false_positive_rate_difference(*pair, sensitive_features=groups),
        "fpr_ratio": fairlearn.false_positive_rate_ratio(*pair, sensitive_features=groups),
        "dp_ratio": fairlearn.demographic_parity_ratio(*pair, sensitive_features=groups),
        "eo_ratio": fairlearn.equalized_odds_ratio(*pair, sensitive_features=groups),
        "opportunity_ratio": fairlearn.equal_opportunity_ratio(*pair, sensitive_features=groups),
        "mutual_information": sklearn.mutual_info_score(groups, predictions),
    }
    assert {name: found.metrics[name] for name in expected} == pytest.approx(expected)
    for group, rates in enumerate(found.groups):
        own = labels[groups == group], predictions[groups == group]
        assert rates["positive_rate"] == pytest.approx(fairlearn.selection_rate(*own))
        assert rates["true_positive_rate"] == pytest.approx(fairlearn.true_positive_rate(*own))
        assert rates["false_positive_rate"] == pytest.approx(fairlearn.false_positive_rate(*own))


def test_a_case_worked_by_hand():
    found = measure(list("aaaabbbb"), [1, 1, 0, 0, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0, 0, 0]).metrics
    assert found["accuracy"] == 0.75
    assert found["dp_gap"] == 0.5
    assert found["eo_gap"] == 0.5
    assert found["mutual_information"] == pytest.approx(0.75 * np.log(1.5) + 0.25 * np.log(0.5))


def test_a_group_without_positives_leaves_the_odds_gap_undefined():
    found = measure(list("AABB"), [0, 1, 0, 0], [0, 1, 0, 0])
    assert found.metrics["eo_gap"] is found.groups[1]["true_positive_rate"] is None
    assert "ΔEO is undefined: group B has no test rows with label 1." in " ".join(
        about_shortfalls(found, "test rows")
    )


def test_a_group_of_two_leaves_the_gap_wide_open():
    labels = [0, 1] * 251
    found = measure(["a"] * 500 + ["b"] * 2, labels, labels)
    assert found.intervals["dp_gap"] == [0, pytest.approx(0.48, abs=0.02)]
    assert found.gaps["dp_gap"] == {"clearest": None, "small_groups": ["b"]}
    assert found.intervals["accuracy"] == [pytest.approx(0.99, abs=0.002), 1]
    assert any(
        "Group b has 2 test rows: too few" in note for note in about_shortfalls(found, "test rows")
    )


def test_a_group_of_one_has_one_row():
    found = measure(list("AAAAB"), [0, 1, 0, 1, 1], [0, 1, 0, 1, 1])
    notes = " ".join(about_shortfalls(found, "test rows"))
    assert "Group B has 1 test row:" in notes
    assert "group B has no test rows with label 0" in notes


@pytest.mark.parametrize("gap", [0, 0.2])
def test_intervals_cover_the_truth(gap):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        groups, labels = rng.integers(2, size=(2, 300))
        predictions = (rng.random(300) < 0.2 + 0.4 * labels + gap * groups).astype(int)
        intervals = measure(groups, labels, predictions).intervals
        truth = {"accuracy": 0.7, "dp_gap": gap, "eo_gap": gap}
        covered.append([intervals[n][0] <= value <= intervals[n][1] for n, value in truth.items()])
        assert np.ptp(intervals["accuracy"]) == pytest.approx(3.92 * np.sqrt(0.21 / 300), rel=0.2)
    assert (np.mean(covered, axis=0) >= 0.88).all()


def test_with_three_labels_a_gap_is_the_worst_of_one_against_the_rest():
    rng = np.random.default_rng(0)
    groups, labels = rng.integers(3, size=(2, 600))
    probabilities = (
        rng.dirichlet([1, 1, 1], 600) + 0.3 * np.eye(3)[labels] + 0.2 * np.eye(3)[groups]
    )
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predictions = probabilities.argmax(axis=1)
    found = evaluate_answers(
        predictions, probabilities, labels=labels, groups=groups, group_names="abc"
    )

    def each(metric):
        return [metric(labels == c, predictions == c, sensitive_features=groups) for c in range(3)]

    expected = {
        "dp_gap": max(each(fairlearn.demographic_parity_difference)),
        "eo_gap": max(each(fairlearn.equalized_odds_difference)),
        "dp_ratio": min(each(fairlearn.demographic_parity_ratio)),
        "balanced_accuracy": sklearn.balanced_accuracy_score(labels, predictions),
        "f1": sklearn.f1_score(labels, predictions, average="macro"),
        "auc": sklearn.roc_auc_score(labels, probabilities, multi_class="ovr"),
    }
    assert {name: found.metrics[name] for name in expected} == pytest.approx(expected)


def test_a_group_without_test_rows_is_named_and_one_group_has_no_gap():
    labels = np.array([0, 1] * 20)
    found = evaluate_answers(
        labels, np.eye(2)[labels], labels=labels, groups=0 * labels, group_names="ab"
    )
    assert found.metrics["dp_gap"] is found.intervals["dp_gap"] is None
    assert "Group b has no test rows" in about_shortfalls(found, "test rows")[0]
