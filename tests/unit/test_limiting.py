"""One score within the limits, measured on new rows by Fairlearn."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from fairjudge.classifier import Classifier
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.threshold import Goal
from fairjudge.errors import InputError
from fairjudge.model.blend.gaps import Rates, Sample
from fairjudge.model.blend.learning import learn
from fairjudge.model.blend.limiting import within_limits
from fairjudge.model.blend.weighing import block_of
from tests.support import in_memory

MEASURES = {
    "dp_gap": fairlearn.demographic_parity_difference,
    "opportunity_gap": fairlearn.true_positive_rate_difference,
    "fpr_gap": fairlearn.false_positive_rate_difference,
    "eo_gap": fairlearn.equalized_odds_difference,
}


def population(seed, groups=2, labels=2, count=8000, link=2.5):
    """The first features hint at the group, and the first of those moves label 1."""
    rng = np.random.default_rng(seed)
    hints, logits = rng.normal(size=(count, groups)), rng.normal(0, 1.3, (count, labels))
    features = np.hstack([hints, logits])
    logits[:, 1] += hints[:, 0]
    group, label = (np.argmax(x + rng.gumbel(size=x.shape), axis=1) for x in (link * hints, logits))
    return features, group, label


def fitted(rows, limits):
    """Returns the rule, and a function that answers new rows from their features alone."""
    features, groups, labels = rows
    count = labels.max() + 1
    learned = learn([block_of("all", features, 2.0)], np.arange(len(labels)), labels, count)
    sample = Sample.of(learned.logits, groups, labels)
    rule = within_limits(learned, sample, Goal(limits), np.zeros(count))
    return rule, lambda new: (rule.learned.linear().logits(new) + rule.offsets).argmax(axis=1)


def widest(gap, rows, answers):
    _, groups, labels = rows
    asked = range(labels.max() + 1) if labels.max() > 1 else [1]
    return max(
        MEASURES[gap](1 * (labels == y), 1 * (answers == y), sensitive_features=groups)
        for y in asked
    )


@pytest.mark.parametrize("gap", MEASURES)
@pytest.mark.parametrize(("groups", "labels"), [(2, 2), (4, 2), (3, 3)])
def test_it_closes_every_kind_of_gap_on_new_rows(gap, groups, labels):
    known, new = population(0, groups, labels), population(1, groups, labels)
    plain, limited = (fitted(known, Limits(gap, limit))[1](new[0]) for limit in (1, 0.03))
    assert widest(gap, new, limited) < 0.07
    assert widest(gap, new, plain) > 0.08
    assert (limited == new[2]).mean() > (plain == new[2]).mean() - 0.05


def test_it_keeps_a_ratio():
    known, (features, groups, labels) = population(0, 3), population(1, 3)
    before, after = (
        fairlearn.demographic_parity_ratio(
            labels, fitted(known, limits)[1](features), sensitive_features=groups
        )
        for limits in (Limits("dp_gap", 1), Limits("dp_gap", 1, min_ratio=0.9))
    )
    assert before < 0.7
    assert after == pytest.approx(0.9, abs=0.04)


def test_it_is_as_accurate_as_fairlearns_reduction():
    known, new = population(0, count=3000), population(1)
    rival = ExponentiatedGradient(LogisticRegression(), DemographicParity(difference_bound=0.015))
    theirs = rival.fit(known[0], known[2], sensitive_features=known[1]).predict(new[0], 0)
    ours = fitted(known, Limits("dp_gap", 0.03))[1](new[0])
    assert widest("dp_gap", new, ours) < widest("dp_gap", new, theirs) + 0.02
    assert (ours == new[2]).mean() > (theirs == new[2]).mean() - 0.01


def test_a_gap_that_is_only_luck_costs_no_accuracy():
    features, _, labels = population(99, link=0)
    costs = []
    for seed in range(10):
        known = population(seed, count=250, link=0)
        plain, limited = (fitted(known, Limits("dp_gap", limit))[1] for limit in (1, 0.02))
        costs.append((plain(features) == labels).mean() - (limited(features) == labels).mean())
    assert np.mean(costs) < 0.005


def test_copies_of_the_rows_make_a_gap_no_less_likely_to_be_luck():
    features, groups, labels = population(0, count=200)
    sample = Sample.of(features[:, 2:], groups, labels)
    copied = replace(sample.at(np.repeat(np.arange(200), 6)), copies=np.full(1200, 6.0))
    once, repeated = (Rates(rows, ["eo_gap"]).luck(rows.chances) for rows in (sample, copied))
    assert once.any()
    assert repeated == pytest.approx(once)


@pytest.mark.parametrize("limit", [1, 0.03])
@pytest.mark.parametrize("ends", [(0.05, 0.1), (0.8, 0.9)])
def test_the_share_of_an_answer_stays_in_its_range(limit, ends):
    limits = Limits("dp_gap", limit, answer_range=np.array([(0, 1), ends]))
    share = fitted(population(0), limits)[1](population(1)[0]).mean()
    assert ends[0] - 0.015 < share < ends[1] + 0.015


def in_steps(seed, edges):
    """One column of a few categories, which goes with the group and with the label."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=1000)
    skill = rng.normal(size=1000) + 2.5 * (groups - 0.5)
    labels = 1 * (skill + 0.4 * rng.normal(size=1000) > 0)
    return np.eye(len(edges) + 1)[np.digitize(skill, edges)], groups, labels


@pytest.mark.parametrize("edges", [[0], [-0.7, 0, 0.7]])
@pytest.mark.parametrize("seed", range(4))
def test_with_only_a_few_kinds_of_row_the_estimates_are_those_of_the_saved_rule(edges, seed):
    rows = in_steps(seed, edges)
    limits = Limits("dp_gap", 0.02, answer_range=np.array([(0.25, 1), (0.25, 1)]))
    rule, answer = fitted(rows, limits)
    assert np.array_equal(rule.answers, answer(rows[0]))
    assert balanced_accuracy_score(rows[2], rule.answers) > 0.5


def posts(count, seed, difference):
    """Posts about one group are hateful more often, by `difference`, and their topic shows it."""
    rng = np.random.default_rng(seed)
    is_first = rng.random(count) < 0.5
    is_hateful = rng.random(count) < 0.45 + difference * (is_first - 0.5)
    return pd.DataFrame(
        {
            "anger": (2.5 * is_hateful + rng.normal(size=count)).round(2),
            "topic": (is_first + rng.normal(size=count)).round(2),
            "target": np.where(is_first, "first", "second"),
            "hateful": np.where(is_hateful, "yes", "no"),
        }
    )


POSTS = {"label": "hateful", "group": "target"}


def test_a_costly_limit_that_nobody_chose_stops_with_the_choices_and_their_prices():
    with pytest.raises(InputError, match=r"would cost about 0\.[123]") as stop:
        in_memory.fit(posts(1500, 0, 0.7), **POSTS)
    prices = {
        line.split(" costs ")[0].strip(): float(line.split(" costs ")[1][:4])
        for line in str(stop.value).splitlines()[1:]
    }
    assert prices["--fairness demographic-parity"] > 0.1
    assert prices["--fairness false-positive-rate"] < 0.06
    assert prices["--max-gap 1"] == 0


def test_the_stop_offers_no_gap_that_a_file_without_labels_rules_out(tmp_path):
    posts(300, 1, 0.7).drop(columns="hateful").to_csv(tmp_path / "more.csv", index=False)
    given = {"method": "fair-logistic", "unlabelled": str(tmp_path / "more.csv")}
    with pytest.raises(InputError, match="would cost") as stop:
        in_memory.fit(posts(600, 0, 0.7), **POSTS, **given)
    assert re.findall(r"--fairness (\S+)", str(stop.value)) == ["demographic-parity"]


def test_the_price_of_a_rivals_limit_stops_nothing():
    rivals = {"method": "logistic", "compare": "blend"}
    assert in_memory.fit(posts(400, 0, 0.7), **POSTS, **rivals).saved.head


@pytest.mark.parametrize(
    "choice", [{"fairness": "demographic-parity"}, {"max_gap": 0.05}, {"min_ratio": 0.8}]
)
def test_a_costly_limit_that_the_user_chose_is_kept(choice):
    result = in_memory.fit(posts(1500, 0, 0.7), **POSTS, **choice).result
    assert result["metrics"]["dp_gap"] < 0.08


@pytest.fixture(scope="module")
def cheap():
    return in_memory.fit(posts(3000, 0, 0.2), **POSTS)


def test_a_cheap_limit_asks_nothing_and_gives_one_linear_score(cheap):
    assert cheap.saved.head.correction is None
    new = posts(8000, 1, 0.2)
    answers = Classifier(cheap.saved).predict(new[["anger", "topic"]])["prediction"].fillna(0)
    gap = fairlearn.demographic_parity_difference(
        answers, answers, sensitive_features=new["target"]
    )
    assert gap < 0.05


def test_the_frontier_and_the_alternatives_agree_with_new_rows(cheap):
    details, new = cheap.result["details"], posts(8000, 1, 0.2)
    answers = Classifier(cheap.saved).predict(new)["answer"].fillna("no")
    [chosen] = [point for point in details["tradeoff"] if point["chosen"]]
    accuracy = balanced_accuracy_score(new["hateful"], answers)
    assert chosen["balanced_accuracy"] == pytest.approx(accuracy, abs=0.02)
    assert details["tradeoff"][0]["gap"] > 0.1
    tried = {entry["name"]: entry for entry in details["alternatives"]}
    assert tried["no limit"]["balanced_accuracy"] > tried["chosen"]["balanced_accuracy"]
    assert tried["without anger"]["balanced_accuracy"] < 0.6
    assert details["goes_with_group"][0]["name"] == "topic"
