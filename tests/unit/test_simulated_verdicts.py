"""The promises of verdicts and intervals on simulated answers, and reports that keep to them."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from benchmarks import verdicts
from fairjudge.core.fairness.intervals import auc_interval, f1_interval, share_interval
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.fairness.metrics import GAP_OF, auc
from fairjudge.report.limits import with_reason
from fairjudge.report.page import render_summary
from fairjudge.report.summary import summary_of
from fairjudge.report.verdict import verdict_of
from fairjudge.settings import Options
from fairjudge.verdicts.answers import UNLABELLED, Answers
from fairjudge.verdicts.evaluation import evaluate
from fairjudge.verdicts.limits import confirm, evidence_of, limits_in_effect
from fairjudge.verdicts.paired import RunAnswers, paired_differences
from fairjudge.verdicts.shift import Part, disagreements


@pytest.mark.parametrize("place", [1, 3, 11, 13])
def test_no_rate_of_error_is_clearly_over_its_promise(place):
    case, trials = verdicts.CASES[place], 60
    rates = verdicts.rates(verdicts.verdicts, case, trials) | verdicts.rates(
        verdicts.intervals, case, trials
    )
    errors = {name: rate for name, rate in rates.items() if not name.startswith('"')}
    assert len(errors) == 8
    assert max(errors.values()) < 0.14, errors


@pytest.mark.parametrize("count", [2, 10])
def test_a_paired_interval_allows_for_the_gap_that_chance_adds(count):
    rng, groups, misses = np.random.default_rng(0), np.repeat(np.arange(count), 50), 0
    for _ in range(60):
        luck, labels = rng.random(len(groups)), rng.integers(0, 2, len(groups))
        answers = luck < 0.4, luck < np.where(groups == 0, 0.6, 0.4)
        pair = [
            RunAnswers(np.arange(len(groups)), groups, labels, one.astype(int)) for one in answers
        ]
        _, low, high = paired_differences([pair], ["dp_gap"])["dp_gap"]
        misses += not low <= -0.2 <= high
    assert misses <= 5


@given(st.integers(1, 300), st.floats(0, 1))
def test_a_shares_interval_is_scipys(rows, share):
    reference = binomtest(round(share * rows), rows).proportion_ci(method="wilsoncc")
    assert share_interval(round(share * rows), rows) == pytest.approx(list(reference), abs=1e-6)


def test_the_intervals_of_f1_and_auc_cover_the_truth():
    rng, labels, covered = np.random.default_rng(0), np.repeat([0, 1], [60, 20]), []
    for _ in range(200):
        scores = rng.normal(size=80) + 2 * labels
        area = auc(labels, np.stack([scores] * 2, axis=1))
        confusion = np.bincount(2 * labels + (scores > 1), minlength=4).reshape(2, 2)
        ends = auc_interval(area, np.array([60, 20])), f1_interval(confusion)
        # The area is Φ(√2), and each label is right with a chance of Φ(1).
        covered.append(
            [low < truth < high for (low, high), truth in zip(ends, (0.9214, 0.7261), strict=True)]
        )
    assert (np.mean(covered, axis=0) > 0.93).all()


@st.composite
def audits(draw):
    """Groups from empty to large, rare and common outcomes, few labels, odd answers, and a shift."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    sizes = [30, *rng.choice([3, 30, 400, 4000], rng.integers(1, 4))]
    sizes[0] = rng.choice([30, 400, 4000])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = (rng.random(len(groups)) < rng.choice([0.01, 0.3, 0.5])).astype(int)
    is_new = rng.random(len(groups)) < 0.2
    lean = rng.choice([0, 0, 0.05, 0.4], len(sizes))[groups] * np.where(
        rng.random() < 0.3, is_new, 1
    )
    errs = rng.choice([0, 0.2, 0.5])
    given = np.where(rng.random(len(groups)) < errs, 1 - labels, labels) | (
        rng.random(len(groups)) < lean
    )
    given[rng.random(len(groups)) < rng.choice([0, 0, 0.05])] = 2
    share = rng.choice([0, 0.05, 1, 1])
    labels[rng.random(len(groups)) >= share] = UNLABELLED
    answers = Answers(groups, labels, given, "ABCD"[: len(sizes)], ["no", "yes"])
    fairness = rng.choice(list(GAP_OF)) if share == 1 else "demographic-parity"
    gap, ratio = [(None, None), (0.1, None), (0.3, None), (1, 0.8), (0.1, 0.8)][rng.integers(5)]
    limits = gap and Limits(GAP_OF[fairness], gap, rng.choice([0.8, 0.95, 0.99]), ratio)
    in_effect, check = limits and limits_in_effect(evidence_of(answers), limits), None
    if limits:
        of_parts = list(disagreements(answers, [Part("period", is_new, "May")], in_effect))
        check = with_reason(confirm(evidence_of(answers), limits, None, of_parts))
    known = answers.labelled
    majority = (
        {"majority": evaluate(replace(known, predictions=0 * known.labels)).figures()}
        if len(known)
        else {}
    )
    result = evaluate(answers, in_effect).figures() | {
        "confirmation": check,
        "comparisons": majority,
    }
    result |= {"settings": Options(fairness=fairness).model_dump(), "segments": [], "out": ""}
    result["data"] = {"labels": ["no", "yes"], "protected": ["group"]}
    return result | {"verdict": verdict_of(result)}


@settings(max_examples=120)
@given(audits())
def test_no_sentence_contradicts_another_or_the_figures(result):
    page = re.sub(r"<style>.*</style>|<[^>]*>", "", render_summary(result), flags=re.S)
    text = " ".join([*page.split(), *result["verdict"]["reasons"]])
    check, level, metrics = result["confirmation"], result["verdict"]["level"], result["metrics"]
    gap = GAP_OF[result["settings"]["fairness"]]
    (low, high), (ratio_low, ratio_high) = (
        result["intervals"][name] or (0, 1) for name in (gap, "dp_ratio")
    )
    verdict = check and check["verdict"]
    claims = {
        "Within the": verdict == "met" and level != "unusable" and not result["collapsed"],
        ": met.": verdict == "met",
        "Not met": verdict == "not met",
        "Too few rows to confirm": verdict == "too few rows to tell",
        "no clear gap": low == 0,
        "No clear gap": low == 0,
        "differ by": low > 0,
        "treated differently": low > 0,
        "clearly less often": result["intervals"]["dp_gap"][0] > 0,
        "cannot tell whether that is chance": result["intervals"]["dp_gap"][0] == 0,
        ": clearly below": ratio_high < 0.8,
        "not clearly below": ratio_high >= 0.8,
        ": clearly at or above": ratio_low >= 0.8,
        "would decide it": verdict == "too few rows to tell",
    }
    assert [words for words, holds in claims.items() if words in text and not holds] == []
    assert not re.search(r"\bnan\b|None", text)
    assert metrics[gap] is None or low - 1e-9 <= metrics[gap] <= high + 1e-9
    if check:
        assert check["gap"] == metrics[gap]
        assert check["low"] == low
        assert check["high"] == high
        assert (summary_of(result).tone == "good") == (verdict == "met")
        is_clearly_over = low > check["max_gap"] or (check["ratio"] and ratio_high < 0.8)
        assert verdict == "not met" or not is_clearly_over
        assert verdict != "met" or (
            high <= check["max_gap"] and (not check["ratio"] or ratio_low >= 0.8)
        )
