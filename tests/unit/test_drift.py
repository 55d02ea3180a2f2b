"""The tests that compare a batch with the fit's rows. benchmarks/batches.py simulates whole years."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

from fairjudge.core.fairness.limits import Limits
from fairjudge.verdicts.drift import UsualColumn, _clearly_differ, batches_over_limit, changes_in


def amounts(rows, seed, zeros=0.5):
    rng = np.random.default_rng(seed)
    return rng.lognormal(8, 1.5, rows).round() * (rng.random(rows) > zeros)


def change(usual, new, kind="amount"):
    return changes_in({"x": UsualColumn(usual, kind)}, {"x": new})["x"]


def counts(rows, *rates):
    table = np.zeros((len(rates), 2, 3))
    table[:, 0, :2] = rows * np.column_stack([1 - np.array(rates), rates])
    return table


@pytest.mark.parametrize("hits", [0, 3, 30])
def test_shares_differ_when_fishers_test_says_so(hits):
    table = [[hits, 40 - hits], [60, 140]]
    p_value = 2 * min(fisher_exact(table, side).pvalue for side in ("less", "greater"))
    assert _clearly_differ(hits, 40, 60, 200, p_value * 1.001)
    assert not _clearly_differ(hits, 40, 60, 200, p_value * 0.999)


@pytest.mark.parametrize(("usual_rows", "rows"), [(40, 1), (40, 5000), (2000, 5), (2000, 300)])
def test_rows_of_the_same_kind_raise_no_alarm_however_few(usual_rows, rows):
    for seed in range(40):
        found = change(amounts(usual_rows, seed), amounts(rows, 1000 + seed))
        assert not found.has_drifted
        assert found.fault is None


@pytest.mark.parametrize("factor", [100, 0.001])
def test_another_unit_is_a_fault_even_if_most_amounts_are_zero(factor):
    found = change(amounts(5000, 0, zeros=0.95), factor * amounts(1000, 1, zeros=0.95))
    assert "times as large" in found.fault


def test_a_doubling_is_drift_and_no_fault():
    found = change(amounts(5000, 0, zeros=0), 2 * amounts(1000, 1, zeros=0))
    assert found.has_drifted
    assert found.fault is None


def test_a_column_that_was_mostly_empty_is_broken_when_it_is_wholly_so():
    usual = np.where(np.arange(2000) < 200, 1.0, np.nan)
    assert "in 100% of the rows, against 90%" in change(usual, np.full(500, np.nan)).fault


def test_the_distance_of_categories_is_the_largest_change_in_a_share():
    found = change(np.repeat([0.0, 1, 2], [50, 30, 20]), np.repeat([0.0, 2], [6, 4]), "category")
    assert found.distance == pytest.approx(0.3)


def test_small_batches_show_a_broken_limit_only_together():
    limits = Limits("dp_gap", 0.05)
    assert batches_over_limit([counts(10_000, 0.3, 0.4)], limits) == 1
    assert batches_over_limit([counts(500, 0.3, 0.4)], limits) is None
    assert batches_over_limit([counts(500, 0.3, 0.4)] * 9, limits) == 7
    assert batches_over_limit([counts(10_000, 0.3, 0.35)] * 40, limits) is None


def test_a_limit_on_the_ratio_is_watched_too():
    limits = Limits("dp_gap", 1.0, min_ratio=0.8)
    assert batches_over_limit([counts(10_000, 0.04, 0.08)], limits) == 1
    assert batches_over_limit([counts(10_000, 0.07, 0.08)], limits) is None
