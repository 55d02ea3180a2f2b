"""A head's `probability` against the known truth of new rows, and its `score` against its answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from fairjudge.classifier import Classifier
from fairjudge.model.calibration import fit_calibration
from tests.support.in_memory import fit, report, run


def applicants(count, seed):
    """Few are hired, more of them men, and the club hints at the sex."""
    rng = np.random.default_rng(seed)
    is_man = rng.random(count) < 0.5
    skill = rng.normal(0.5 * is_man - 0.25).round(2)
    return pd.DataFrame(
        {
            "skill": skill,
            "club": np.where(is_man == (rng.random(count) < 0.6), "chess", "choir"),
            "sex": np.where(is_man, "M", "F"),
            "hired": np.where(2 * skill + rng.logistic(size=count) > 1.5, "yes", "no"),
        }
    )


def calibration_error(chances, is_label):
    fifths = np.array_split(np.argsort(chances), 5)
    return np.mean([abs(chances[rows].mean() - is_label[rows].mean()) for rows in fifths])


NEW = applicants(4000, 1)
TASK = {"label": "hired", "group": "sex", "max_gap": 0.1}


@pytest.fixture(scope="module")
def blend():
    table = applicants(2000, 0)
    return fit(table.assign(hired=table["hired"][:500]), **TASK)


@pytest.mark.parametrize("method", ["blend", "logistic", "fair-logistic"])
def test_the_probability_is_calibrated_and_the_threshold_is_for_the_score(method, blend):
    fitted = blend
    if method != "blend":
        fitted = run(applicants(1200, 0), **TASK, method=method, model=None)
    classifier = Classifier(fitted.saved)
    answers = classifier.predict(NEW)
    is_hired = (NEW["hired"] == "yes").to_numpy()
    assert calibration_error(answers["probability"].to_numpy(), is_hired) < 0.04
    assert answers.sort_values("score")["probability"].is_monotonic_increasing
    assert (answers["prediction"] == (answers["score"] > classifier.threshold)).all()
    assert (classifier.predict_proba(NEW)[:, 1] == answers["probability"]).all()


def test_the_runs_threshold_divides_the_scores_of_every_fold(blend):
    answers = blend.answers.filter(classifier="blend")
    is_above = answers["scores"].to_numpy()[:, 1] > blend.result["threshold"]
    assert answers["prediction"].to_list() == is_above.tolist()


def test_the_report_shows_each_groups_mean_probability(blend):
    answers = blend.answers.filter(classifier="blend", role="fold", group="F")
    mean = answers["probabilities"].to_numpy()[:, 1].mean()
    [women] = [group for group in blend.result["groups"] if group["group"] == "F"]
    assert women["mean_probability"] == pytest.approx(mean, abs=0.002)
    assert "Mean probability" in report(blend)
    assert f"{women['mean_probability']:.1%}" in report(blend)


def test_overconfident_and_tilted_scores_of_several_labels_are_calibrated():
    rng = np.random.default_rng(0)
    truth = rng.normal([1, 0, 0, -1], 1.5, (6000, 4))
    labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    scores = 2 * truth + [-2, 0, 0, 2]
    few = np.where(np.arange(3000) < 400, labels[:3000], -1)
    calibration = fit_calibration(2 * truth[:3000], scores[:3000], few)
    answers = scores[3000:].argmax(axis=1)
    chances = calibration.of(answers, softmax(scores[3000:], axis=1))
    assert calibration_error(chances[np.arange(3000), answers], answers == labels[3000:]) < 0.04
    assert chances.mean(axis=0) == pytest.approx(np.bincount(labels) / 6000, abs=0.04)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 60), st.sampled_from([0, 1, 1000]))
def test_any_calibration_gives_probabilities_that_rise_with_the_score(seed, width, count, spread):
    rng = np.random.default_rng(seed)
    logits = spread * rng.normal(size=(count, width))
    calibration = fit_calibration(logits, logits, rng.integers(-1, width, count))
    scores = softmax(rng.normal(0, 5, (50, width)), axis=1)
    chances = calibration.of(np.ones(50, int), scores)
    assert chances.min() >= 0
    assert chances.sum(axis=1) == pytest.approx(1)
    assert np.diff(chances[scores[:, 1].argsort(), 1]).min() >= 0
