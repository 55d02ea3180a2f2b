"""Verdicts on a limit, from counts."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats.contingency import relative_risk

from fairjudge.core.fairness.bounds import gap_bounds, ratio_bounds
from fairjudge.core.fairness.limits import Limits, answer_range
from fairjudge.report.limits import with_reason
from fairjudge.verdicts.limits import Evidence, findings_between_groups, verdict_on
from tests.support.judged import confirm


def counts(*groups):
    """From each group's rows, and how many get the answer 1. Every answer is right."""
    return np.array([[[rows - hits, 0], [0, hits]] for hits, rows in groups])


def share_met(sizes, rates, limits):
    """How often the limits between groups are met, in samples from these true rates."""
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(300):
        table = counts(*((rng.binomial(n, p), n) for n, p in zip(sizes, rates, strict=False)))
        evidence = Evidence(table, table, "ABC", "01")
        verdicts.append(verdict_on(findings_between_groups(evidence, limits)))
    return verdicts.count("met") / len(verdicts)


def test_the_bounds_are_those_of_newcombes_worked_example():
    # Statistics in Medicine 17 (1998), Table II, column (a), method 11: 0.0428 to 0.3422.
    table = counts((56, 70), (48, 80))
    assert gap_bounds(table, "dp_gap", 0.975)[1] == pytest.approx(0.3422, abs=1e-4)
    assert gap_bounds(table, "dp_gap", 0.95)[0] == pytest.approx(0.0428, abs=1e-4)


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        (counts((1500, 5000), (1550, 5000)), "met"),
        (counts((1500, 5000), (2000, 5000)), "not met"),
        (counts((15, 50), (15, 50)), "too few rows to tell"),
        (counts((1500, 5000), (0, 0)), "too few rows to tell"),
        (counts((0, 0), (0, 0)), "too few rows to tell"),
        (np.array([[[4000, 0], [1000, 0]]] * 2), "not met"),
        (np.array([[[2000, 2000], [500, 500]]] * 2), "not met"),
    ],
)
def test_verdicts(table, verdict):
    assert confirm(table, Limits("dp_gap", 0.05))["verdict"] == verdict


@pytest.mark.parametrize("rows", [(30, 60), (1000, 2000), (400, 400, 400)])
def test_met_is_rarely_wrong_even_when_the_gap_is_just_over_the_limit(rows):
    assert share_met(rows, [0.3, 0.5001, 0.4], Limits("dp_gap", 0.2, 0.9)) < 0.13


def test_on_many_rows_the_ratios_bounds_are_those_of_a_relative_risk():
    table, reference = counts((900, 3000), (1750, 5000)), relative_risk(900, 3000, 1750, 5000)
    low, high = ratio_bounds(table, 0.95)
    assert low == pytest.approx(reference.confidence_interval(0.9).low, abs=0.003)
    assert high == pytest.approx(reference.confidence_interval(0.95).high, abs=0.003)


@pytest.mark.parametrize("rows", [(40, 80), (1000, 2000), (400, 400, 400)])
def test_met_is_rarely_wrong_even_when_the_ratio_is_just_under_the_limit(rows):
    assert share_met(rows, [0.2999, 0.5, 0.4], Limits("dp_gap", 1, 0.9, 0.6)) < 0.13


@pytest.mark.parametrize(
    ("hits", "verdict"),
    [(1450, "met"), (1210, "too few rows to tell"), (900, "not met"), (0, "not met")],
)
def test_the_ratio_gets_a_verdict_of_its_own(hits, verdict):
    found = confirm(counts((hits, 5000), (1500, 5000)), Limits("dp_gap", 0.5, min_ratio=0.8))
    assert found["verdict"] == verdict
    assert found["ratio"]["verdict"] == verdict
    assert found["ratio"]["low"] <= found["ratio"]["value"] + 1e-9 <= found["ratio"]["high"] + 2e-9
    assert found["ratio"]["value"] == pytest.approx(hits / 1500)


def test_a_gap_closed_by_starving_is_not_met():
    # A quarter of the rows deserve a yes. 1% of one group get it, and 4.5% of the other.
    table = np.array([[[4000, 0], [950, 50]], [[7000, 0], [2550, 450]]])
    limits = Limits("dp_gap", 0.05, answer_range=answer_range(np.array([0.75, 0.25]), None))
    found = confirm(table, limits, label_names=["no", "yes"])
    assert found["verdict"] == "not met"
    assert 'answers "yes" for 3.3%, outside the 12.5% to 50.0%' in with_reason(found)["reason"]
    allowed = answer_range(np.array([0.75, 0.25]), (0.01, 0.1))
    assert confirm(table, replace(limits, answer_range=allowed))["verdict"] == "met"


@pytest.mark.parametrize(("given", "ends"), [((0.1, 0.3), [0.1, 0.3]), ((0.5, 3), [0.05, 0.3])])
def test_a_given_range_is_for_the_rarest_label(given, ends):
    assert answer_range(np.array([0.1, 0.9]), given) == pytest.approx(np.array([ends, [0, 1]]))


def test_unlabelled_answers_count_towards_the_gap_and_not_towards_accuracy():
    table, limits = counts((15, 50), (15, 50)), Limits("dp_gap", 0.05)
    alike = confirm(table, limits, unlabelled=np.array([[3500, 1500]] * 2))
    assert alike["verdict"] == "met"
    assert alike["rows"] == 10_100
    assert alike["accuracy"] == 1
    apart = confirm(table, limits, unlabelled=np.array([[3500, 1500], [2500, 2500]]))
    assert apart["verdict"] == "not met"
    assert apart["gap"] == pytest.approx(1000 / 5050)


@given(st.integers(30, 70), st.sampled_from([0.1, 0.2]))
def test_an_undecided_verdict_names_about_the_rows_that_would_decide_it(hits, limit):
    table, limits = counts((hits, 100), (50, 100)), Limits("dp_gap", limit)
    found = confirm(table, limits)
    if more := found["more_rows_needed"]:
        factor = 1 + more / 200
        assert f"About {more:,} more rows" in with_reason(found)["reason"]
        assert confirm(table * factor * 1.1, limits)["verdict"] != found["verdict"]
        assert confirm(table * max(factor * 0.7, 1), limits)["verdict"] == found["verdict"]
    else:
        assert found["verdict"] != "too few rows to tell" or abs(hits - 50) == round(100 * limit)


@pytest.mark.parametrize("rows", [(200, 400), (3000, 3000)])
def test_the_limit_that_inspect_promises_is_met_nine_times_in_ten_without_a_gap(rows):
    cells = np.outer(rows, [0.5, 0.5])
    limits = Limits("dp_gap", Limits("dp_gap", 1).smallest_confirmable(cells))
    rng = np.random.default_rng(0)
    tables = (counts(*((rng.binomial(n, 0.5), n) for n in rows)) for _ in range(400))
    assert 0.85 < np.mean([confirm(table, limits)["verdict"] == "met" for table in tables]) < 0.95
