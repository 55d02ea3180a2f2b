"""The verdict on a classifier's limits, from rows that did not choose it.

Runs, audits and the gate all get it from `confirm`. Counts have shape (groups, labels, predictions).
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.bounds import Rates, gap_bounds, ratio_bounds
from fairjudge.core.fairness.intervals import wilson_interval
from fairjudge.core.fairness.limits import NO_GAP_LIMIT, Limits
from fairjudge.core.fairness.metrics import count_metrics, defined, gap_ratios
from fairjudge.documents import Confirmation, Figures, Finding, RatioCheck
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.evaluation import COLLAPSED_SHARE, accuracy_range, is_collapsed
from fairjudge.verdicts.findings import BAD, DOUBT, GOOD, finding, first_of

MET, NOT_MET, TOO_FEW = "met", "not met", "too few rows to tell"
SEVERITY_OF = {NOT_MET: BAD, TOO_FEW: DOUBT, MET: GOOD}
UNCOVERED = ("unknown_group", "labels_unlike")
"""The findings that some rows are unlike those which were judged."""
FOUR_FIFTHS = 0.8
_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Evidence:
    """Counts of people, with the names of their groups and labels."""

    known: Floats
    """Of the rows with a label."""
    answers: Floats
    """Of all rows. Those without a label count under the first."""
    group_names: Sequence[str]
    label_names: Sequence[str]
    overlap: float = 1.0
    """How many labelled rows count as one for the accuracy."""

    def for_gap(self, gap: str) -> Floats:
        return self.answers if gap == "dp_gap" else self.known


def evidence_of(answers: Answers) -> Evidence:
    names = answers.group_names, answers.label_names
    return Evidence(answers.labelled.counts(), answers.counts(), *names, answers.overlap)


def confirm(
    evidence: Evidence,
    given: Limits,
    rows_by_source: dict[str, int] | None = None,
    of_parts: Sequence[Finding] = (),
) -> Confirmation:
    """Give the figures with their bounds, the findings on all the limits, and the verdict.

    `of_parts` are findings on some of the rows alone, which the whole must not outvote.
    """
    limits = limits_in_effect(evidence, given)
    answers = evidence.answers
    label_count = len(evidence.label_names)
    counts = evidence.for_gap(limits.gap)
    people = float(counts.sum())
    findings = [*_findings_on(evidence, limits), *of_parts]
    verdict = verdict_on(findings)
    # More rows would not settle a doubt about a part.
    doubts = [part for part in of_parts if part["severity"] == DOUBT]
    is_open = verdict == TOO_FEW and not first_of(doubts, *UNCOVERED, "disagreement")
    if limits is not given:
        findings.append(finding("rare_outcome", GOOD))
    if unread := counts[..., label_count:].sum():
        findings.append(finding("unread", GOOD, share=float(unread / people)))
    low, high = gap_bounds(counts, limits.gap, limits.confidence)
    rows = sum(rows_by_source.values()) if rows_by_source else round(people)
    confirmation = {
        "verdict": verdict,
        "findings": findings,
        **measure(evidence.known, limits.gap),
        "rows": rows,
        "gap": measure(counts, limits.gap)["gap"],
        "collapsed": is_collapsed(answers, evidence.known),
        "copies": round(rows / people, 6) if people else 1.0,
        "max_gap": limits.max_gap,
        "confidence": limits.confidence,
        "low": low,
        "high": high,
        "ratio": _ratio_check(answers, limits) if limits.min_ratio else None,
        "answer_rates": (answers.sum(axis=(0, 1))[:label_count] / (answers.sum() or 1)).tolist(),
        "answer_range": None if limits.answer_range is None else limits.answer_range.tolist(),
        "rows_by_source": rows_by_source or {"validation": rows},
        "more_rows_needed": _more_rows_needed(evidence, limits) if is_open else None,
        "more_labels_needed": None,
    }
    return cast(Confirmation, confirmation)


def measure(counts: np.ndarray, gap: str) -> Figures:
    """Give the few figures by which classifiers are compared."""
    metrics = count_metrics(counts) if counts.any() else {}
    return {
        "rows": round(counts.sum()),
        "accuracy": defined(metrics.get("accuracy", np.nan)),
        "balanced_accuracy": defined(metrics.get("balanced_accuracy", np.nan)),
        "gap": defined(metrics.get(gap, np.nan)),
        "collapsed": is_collapsed(counts, counts),
    }


def limits_in_effect(evidence: Evidence, limits: Limits) -> Limits:
    """Two rare outcomes are never many points apart, so their ratio is limited too."""
    given = evidence.answers.sum(axis=(0, 1))
    is_rare = given.any() and given.max() >= COLLAPSED_SHARE * given.sum()
    limits_only_the_gap = limits.gap == "dp_gap" and limits.compare_groups and not limits.min_ratio
    if is_rare and limits_only_the_gap and not is_collapsed(evidence.answers, evidence.known):
        return replace(limits, min_ratio=FOUR_FIFTHS)
    return limits


def _findings_on(evidence: Evidence, limits: Limits) -> list[Finding]:
    useless = _useless(evidence)
    if useless and useless["severity"] == BAD:
        return [useless]
    others = [_answer_rate(evidence, limits), useless, _missing(evidence, limits)]
    return [*findings_between_groups(evidence, limits), *filter(None, others)]


def findings_between_groups(evidence: Evidence, limits: Limits) -> list[Finding]:
    """Judge the gap and the ratio, if they are limited."""
    findings = []
    if limits.max_gap < NO_GAP_LIMIT or not limits.min_ratio:
        low, high = gap_bounds(evidence.for_gap(limits.gap), limits.gap, limits.confidence)
        severity = DOUBT if high > limits.max_gap else GOOD
        findings.append(finding("gap", BAD if low > limits.max_gap else severity))
    if limits.min_ratio:
        verdict = _ratio_check(evidence.answers, limits)["verdict"]
        findings.append(finding("ratio", SEVERITY_OF[verdict]))
    return findings


def verdict_on(findings: Sequence[Finding]) -> str:
    """Take the worst. "Met" needs every finding, so it is wrong no more often than any one is."""
    severities = {finding["severity"] for finding in findings}
    return next(verdict for verdict, severity in SEVERITY_OF.items() if severity in severities)


def is_clearly_over(evidence: Evidence, limits: Limits) -> bool:
    return verdict_on(findings_between_groups(evidence, limits)) == NOT_MET


def more_labels_needed(evidence: Evidence, limits: Limits) -> int | None:
    """Where rows without a label can settle the gap, labels need only settle the accuracy."""
    known = evidence.known
    if limits.gap == "dp_gap" and evidence.answers.sum() > known.sum():
        known = np.stack([known.sum(axis=0) / 2] * 2)
        limits = Limits(limits.gap, NO_GAP_LIMIT)
    return _more_rows_needed(replace(evidence, known=known, answers=known), limits)


def _more_rows_needed(evidence: Evidence, limits: Limits) -> int | None:
    """Say to two digits how many would decide an open verdict, if they showed the same rates."""

    def decides(factor: float) -> bool:
        larger = replace(evidence, known=factor * evidence.known, answers=factor * evidence.answers)
        return verdict_on(_findings_on(larger, limits)) != TOO_FEW

    people = evidence.for_gap(limits.gap).sum()
    if not people or decides(1):
        return None
    factors = np.geomspace(1.1, max(_MOST_ROWS / people, 1.1), 50)
    place = bisect_left(factors.tolist(), True, key=decides)
    if place == len(factors):
        return None
    return int(float(f"{np.ceil((factors[place] - 1) * people):.2g}"))


def _useless(evidence: Evidence) -> Finding | None:
    """Answers to rows that all lack a label can only be checked for a collapse."""
    if is_collapsed(evidence.answers, evidence.known):
        return finding("constant", BAD)
    confusion = evidence.known.sum(axis=0)
    if not confusion.sum(axis=1).all():
        return None
    chance, likely = 1 / len(confusion), accuracy_range(confusion, evidence.overlap)
    if likely and count_metrics(evidence.known)["balanced_accuracy"] <= chance:
        return finding("constant", BAD)
    return None if likely and likely[0] > chance else finding("near_chance", DOUBT)


def _missing(evidence: Evidence, limits: Limits) -> Finding | None:
    """Find a group, or a group's label, without which the gap or the accuracy is undefined."""
    names, cells = evidence.group_names, evidence.known.sum(axis=-1)
    if not (sizes := evidence.answers.sum(axis=(1, 2))).all():
        return finding("missing", DOUBT, group=names[sizes.argmin()], label=None)
    has_rates = Rates.of(evidence.for_gap(limits.gap), limits.gap).rows.all()
    if has_rates and (cells.sum(axis=0).all() or not cells.any()):
        return None
    group, label = np.unravel_index(cells.argmin(), cells.shape)
    return finding("missing", DOUBT, group=names[group], label=evidence.label_names[label])


def _ratio_check(answers: Floats, limits: Limits) -> RatioCheck:
    assert limits.min_ratio
    low, high = ratio_bounds(answers, limits.confidence)
    verdict = MET if low >= limits.min_ratio else TOO_FEW
    return {
        "verdict": NOT_MET if high < limits.min_ratio else verdict,
        "min_ratio": limits.min_ratio,
        "value": defined(gap_ratios(answers)["dp_ratio"]),
        "low": low,
        "high": high,
    }


def _answer_rate(evidence: Evidence, limits: Limits) -> Finding | None:
    """A gap is easily closed by giving nearly everyone one answer, so that does not count."""
    names, rows = evidence.label_names, evidence.answers.sum()
    if limits.answer_range is None or not rows:
        return None
    given = evidence.answers.sum(axis=(0, 1))[: len(names)]
    least, most = limits.answer_range.T
    lower, upper = wilson_interval(given, rows, limits.z)
    for severity, outside in (
        (BAD, (upper < least) | (lower > most)),
        (DOUBT, (given / rows < least) | (given / rows > most)),
    ):
        if outside.any():
            label = int(outside.argmax())
            return finding("answer_rate", severity, label=label, name=names[label])
    return None
