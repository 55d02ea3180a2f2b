"""The parts of judge-plus: its threshold, its race and its fair regression."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score

from benchmarks.support import instant
from benchmarks.support.rows import load_split
from fairjudge.core.fairness.limits import Limits, answer_range
from fairjudge.core.threshold import Goal, threshold_curve
from fairjudge.judge.judge_plus import proposers
from fairjudge.judge.race import Entry, Layout, Race
from fairjudge.model.features import Features

GAPS = {"dp_gap": demographic_parity_difference, "eo_gap": equalized_odds_difference}


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(2, 3), st.sampled_from(list(GAPS)))
def test_a_curve_shows_what_its_offsets_would_do(seed, group_count, gap):
    rng = np.random.default_rng(seed)
    cells = np.arange(2 * group_count).repeat(rng.integers(5, 12, 2 * group_count))
    groups, labels, margins = cells // 2, cells % 2, rng.normal(size=len(cells)).round(1)
    curve = threshold_curve(margins[:, None], Goal(Limits(gap, 1)), groups=groups, labels=labels)
    at = rng.integers(len(curve.gap))
    votes = margins + curve.offsets[at, 1] > 0
    assert curve.accuracy[at] == pytest.approx(balanced_accuracy_score(labels, votes))
    assert curve.gap[at] == pytest.approx(GAPS[gap](labels, votes, sensitive_features=groups))


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(2, 4))
def test_no_threshold_closes_the_gap_by_starving(seed, label_count):
    """The margins follow the group, so only a constant answer would have no gap."""
    rng = np.random.default_rng(seed)
    shares = np.array([0.6, 0.2, 0.1, 0.1][:label_count])
    groups, labels = (
        rng.integers(2, size=600),
        rng.choice(label_count, 600, p=shares / shares.sum()),
    )
    logits = np.eye(label_count)[labels] + rng.normal(size=(600, label_count))
    logits[:, 1] += 2 * groups + rng.normal(0, 5)
    ends = answer_range(np.bincount(labels) / 600, None)
    goal = Goal(Limits("dp_gap", 0.02, answer_range=ends))
    curve = threshold_curve(logits[:, 1:] - logits[:, :1], goal, groups=groups, labels=labels)
    given_shares = np.bincount((logits + curve.offsets[curve.best]).argmax(axis=1)) / 600
    assert ((ends[:, 0] <= given_shares) & (given_shares <= ends[:, 1])).all()
    assert not curve.fits.any()


def test_a_limit_on_the_ratio_moves_the_threshold_to_where_both_rates_are_high():
    rng = np.random.default_rng(0)
    groups, labels = rng.integers(2, size=20_000), rng.random(20_000) < 0.35
    margins = 2 * labels + 0.45 * groups + rng.normal(size=20_000)
    ratios = []
    for least in (None, 0.8):
        goal = Goal(Limits("dp_gap", 0.5, min_ratio=least))
        curve = threshold_curve(margins[:, None], goal, groups=groups, labels=labels.astype(int))
        votes = margins + curve.offsets[curve.best, 1] > 0
        ratios.append(votes[groups == 0].mean() / votes[groups == 1].mean())
    assert ratios[0] < 0.8 <= ratios[1]


def test_a_race_finds_the_one_fair_prompt_from_rows_too_few_to_measure_a_gap():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 3))
    labels, groups = (values[:, :2] + rng.normal(0, 0.5, (5000, 2)) > 0).astype(int).T
    leans = [0.2, -0.25, 0.3, 0.15, 0, -0.15, 0.22, -0.2]

    def ask(entry, rows):
        weights = [1, leans[entry.demonstrations[0]], 0.3]
        return (values[rows] @ weights + rng.normal(0, 0.1, len(rows)))[:, None]

    limits = Limits("dp_gap", 0.05, answer_range=answer_range(np.array([0.5, 0.5]), None))
    race = Race(ask, Goal(limits), groups=groups, labels=labels, order=rng.permutation(5000))
    layout = Layout((), np.arange(5000), sparse.csr_matrix(values))
    race.enter([Entry(layout, (place % 8,)) for place in range(10)], 30)
    assert race.spent == 8 * 30
    winner = race.final(200)
    assert winner.demonstrations == (4,)
    assert race.spent == 440
    assert 4 not in winner.asked


def test_features_tell_numbers_categories_and_text_apart():
    rows = [
        {"n": str(n) if n else "missing", "kind": "ab"[n % 2], "note": f"word{n} and more"}
        for n in range(20)
    ]
    features = Features(rows, ["n", "kind", "note"])
    new = features.by_column([{"n": "10", "kind": "c", "note": "more, and word3"}, rows[0]])
    assert features.text_columns == ["note"]
    assert new["n"].toarray().tolist() == [[0, 0], [0, 1]]
    assert new["kind"].toarray().tolist() == [[0, 0], [1, 0]]
    assert new["note"][0].nnz == 3


def test_narrower_layouts_shed_proxies_first_and_hold_no_other_protected_attribute():
    train = load_split("adult", "train", 3000)
    job = instant.problem(None, train, train, (np.arange(0), np.arange(0)))
    makers = proposers(job, job.train, np.arange(3000), fewer_columns=True)
    whole, *narrower = (set(maker.layout.columns) for maker in makers)
    assert whole == set(train.features[0])
    assert all(not columns & {"Race", "Native Country"} for columns in narrower)
    assert not narrower[1] & {"Gender", "Relationship", "Marital Status"}
    assert any("Education" in column for column in narrower[-1])
