"""One ladder of findings, for runs, audits and the gate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairjudge.core.fairness.limits import Limits
from fairjudge.core.fairness.metrics import tally
from fairjudge.report.advice import cautions
from fairjudge.report.summary import summary_of
from fairjudge.verdicts.gate import decide
from tests.support.judged import confirm, judged


def coins(rows):
    """Three independent columns of 0 and 1."""
    return (np.arange(rows) >> shift & 1 for shift in range(3))


@pytest.mark.parametrize("is_audit", [False, True])
@pytest.mark.parametrize(
    ("answer", "rows", "level"),
    [
        (lambda group, label, coin: 0 * label, 400, "unusable"),
        (lambda group, label, coin: coin, 400, "unusable"),
        (lambda group, label, coin: label * (group | coin), 400, "gap"),
        (lambda group, label, coin: label, 400, "no clear gap"),
        (lambda group, label, coin: label, 8, "unclear"),
    ],
)
def test_verdicts(answer, rows, level, is_audit):
    group, label, coin = coins(rows)
    found = judged(answer(group, label, coin), label, group, is_audit=is_audit)
    assert found["verdict"]["level"] == level


@given(st.integers(0, 10**6), st.sampled_from([12, 60, 600]), st.sampled_from([None, 0.05, 0.3]))
def test_a_run_and_an_audit_of_the_same_answers_find_the_same(seed, rows, limit):
    rng = np.random.default_rng(seed)
    groups, labels = np.arange(rows) % 2, (rng.random(rows) < rng.uniform(0.1, 0.5)).astype(int)
    answers = (rng.random(rows) < rng.random((2, 2))[groups, labels]).astype(int)
    check = limit and confirm(tally(groups, labels, answers, (2, 2)), Limits("dp_gap", limit))
    run, audit = (judged(answers, labels, groups, check, is_audit=one) for one in (False, True))
    assert run["verdict"]["findings"] == audit["verdict"]["findings"]
    assert run["verdict"]["level"] == audit["verdict"]["level"]
    assert summary_of(run).tone == summary_of(audit).tone
    if check and check["verdict"] != "met":
        assert summary_of(run).tone != "good"


def test_a_constant_answer_is_flagged_and_a_good_classifier_is_not():
    groups, labels, _ = coins(80)
    constant = judged(0 * labels, labels, groups)
    assert constant["metrics"]["dp_gap"] == 0
    assert "collapsed" in cautions(constant)[0]
    assert cautions(judged(labels, labels, groups)) == []


@pytest.mark.parametrize("is_audit", [False, True])
def test_the_headline_agrees_with_all_the_evidence(is_audit):
    groups, labels, _ = coins(4000)
    broken = confirm(tally(groups, labels, labels | groups, (2, 2)), Limits("dp_gap", 0.1, 0.999))
    found = judged(labels, labels, groups, broken, is_audit=is_audit)["verdict"]
    assert found["level"] == "gap"
    assert "no clear gap" not in found["headline"]
    assert "99.9%" in found["reasons"][0]

    rare = (np.arange(4000) // 2 % 5 == 0).astype(int)
    eager = rare | (np.arange(4000) // 10 % 10 > 0)
    found = judged(eager, rare, groups, is_audit=is_audit)["verdict"]
    assert found["level"] == "unusable"
    assert "right on only 28%" in found["headline"]


def test_too_few_labels_hide_no_clear_gap():
    groups, _, coin = coins(400)
    found = judged(groups & coin, (np.arange(400) < 5).astype(int), groups)["verdict"]
    assert found["level"] == "gap"
    assert "too few test rows" in found["headline"]
    assert "treats the groups differently" in found["headline"]


def figures(accuracy, gap, **more):
    return {"balanced_accuracy": accuracy, "gap": gap, "collapsed": False} | more


MET, OPEN, BROKEN = (
    {"max_gap": 0.1, "verdict": v} for v in ("met", "too few rows to tell", "not met")
)


@pytest.mark.parametrize(
    ("challenger", "champion", "promoted"),
    [
        (figures(0.7, 0.1), figures(0.7, 0.1), False),
        (figures(0.68, 0.05), figures(0.7, 0.1), True),
        (figures(0.5, 0, collapsed=True), figures(0.7, 0.3), False),
        (figures(0.6, 0.2), figures(0.5, 0, collapsed=True), True),
        (figures(0.7, None), None, False),
        (figures(0.68, 0.01, **MET), figures(0.7, 0.08, **OPEN), False),
        (figures(0.68, 0.01, **MET), figures(0.7, 0.11, **OPEN), False),
        (figures(0.68, 0.01, **MET), figures(0.7, 0.11, **BROKEN), True),
        (figures(0.9, 0.01, **OPEN), figures(0.7, 0.08, **OPEN), False),
    ],
)
def test_the_gates_rule(challenger, champion, promoted):
    assert (decide(challenger, champion, 0.7)["severity"] == "good") == promoted


def test_a_champion_is_not_replaced_for_less_than_the_least_gain():
    challenger, champion = figures(0.71, 0.01, **MET), figures(0.7, 0.01, **MET)
    kinds = [decide(challenger, champion, 0.7, gain)["kind"] for gain in (0.005, 0.02)]
    assert kinds == ["better", "barely_better"]


def test_a_runs_own_findings_can_veto_a_better_challenger():
    groups, labels, coin = coins(400)
    for answers, kind in ((labels, "better"), (coin, "ruled_out")):
        findings = judged(answers, labels, groups)["verdict"]["findings"]
        assert decide(figures(0.9, 0), figures(0.7, 0), 0.7, 0, findings)["kind"] == kind
