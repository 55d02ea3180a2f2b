"""A classifier's metrics on held-out rows, with their intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.bounds import (
    Rates,
    gap_bounds,
    gap_interval,
    least_differences,
    ratio_bounds,
)
from fairjudge.core.fairness.intervals import (
    auc_interval,
    balanced_accuracy_interval,
    f1_interval,
    share_interval,
)
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.fairness.metrics import (
    GAP_RATES,
    auc,
    count_metrics,
    defined,
    gap_ratios,
    group_rates,
    positives,
    ratio,
)
from fairjudge.documents import Finding, GapDetails, MethodFigures, Record
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.findings import DOUBT, finding

FEWEST_ROWS = 10
"""A rate over fewer is too rough to say that there is no clear gap, or no clear merit."""
COLLAPSED_SHARE = 0.98

_NEED_NO_LABEL = ("dp_gap", "dp_ratio", "mutual_information")
_OF_ACCURACY = ("accuracy", "balanced_accuracy", "f1", "auc")


@dataclass(frozen=True)
class Evaluation:
    """One classifier on held-out rows. None stands for undefined."""

    metrics: dict[str, float | None]
    intervals: dict[str, list[float] | None]
    groups: list[Record]
    collapsed: bool
    shortfalls: tuple[Finding, ...] = ()
    """Where the rows are too few. These depend on the rows, not on the classifier."""
    gaps: dict[str, GapDetails] = field(default_factory=dict)
    confusion: Sequence[Sequence[int]] = ()

    def figures(self) -> MethodFigures:
        return {
            "metrics": self.metrics,
            "intervals": self.intervals,
            "groups": self.groups,
            "collapsed": self.collapsed,
            "gaps": self.gaps,
            "confusion": [list(row) for row in self.confusion],
        }


def evaluate(answers: Answers, limits: Limits | None = None) -> Evaluation:
    """Rates of answers are over all rows, and all else is over those that have a label.

    What `limits` limit gets the bounds of the verdict as its interval, so that there is only one.
    """
    labelled = answers.labelled
    every, known = answers.counts(), labelled.counts()
    is_present = every.sum(axis=(1, 2)) > 0
    names = [name for name, is_in in zip(answers.group_names, is_present, strict=True) if is_in]
    of_every, of_known = _metrics(every[is_present]), _metrics(known[is_present])
    metrics = of_known | {name: of_every[name] for name in _NEED_NO_LABEL}
    metrics["auc"] = None
    if labelled.probabilities is not None and len(labelled):
        metrics["auc"] = defined(auc(labelled.labels, labelled.probabilities, labelled.weights))
    intervals = dict.fromkeys([*_OF_ACCURACY, *GAP_RATES, "dp_ratio", "mutual_information"])
    intervals |= _accuracy_intervals(known.sum(axis=0), labelled, metrics["auc"])
    gaps = {}
    for gap in GAP_RATES if len(names) > 1 else ():
        counts = every if gap == "dp_gap" else known
        if limits and limits.gap == gap:
            intervals[gap] = list(gap_bounds(counts, gap, limits.confidence))
            gaps[gap] = _details(counts, gap, answers.group_names, limits.confidence)
        elif counts.any():
            intervals[gap] = list(gap_interval(counts[is_present], gap))
            gaps[gap] = _details(counts[is_present], gap, names, 0.95)
    if limits and limits.min_ratio:
        intervals["dp_ratio"] = list(ratio_bounds(every, limits.confidence))
    elif metrics["dp_ratio"] is not None:
        intervals["dp_ratio"] = list(ratio_bounds(every[is_present], None))
    shortfalls = list(_shortfalls(every, known, answers.group_names))
    if answers.is_cross_validated:
        # That the labels are few is no news there, unless the limited gap needs them.
        of_cells = ("no_cell", "small_cell") if limits and limits.gap != "dp_gap" else ()
        shortfalls = [
            shortfall
            for shortfall in shortfalls
            if shortfall["kind"] in ("no_group", "small_group", *of_cells)
        ]
    return Evaluation(
        metrics,
        intervals,
        _describe_groups(answers, every, known),
        is_collapsed(every, known),
        tuple(shortfalls),
        gaps,
        answers.confusion().tolist(),
    )


def is_collapsed(every: Floats, known: Floats) -> bool:
    """Whether nearly all rows get one answer, though the labels do not call for that.

    Without labels, a rare outcome may well be right, and only one answer for all is a collapse.
    """
    given = every.sum(axis=(0, 1))
    if not given.any() or given.max() < COLLAPSED_SHARE * given.sum():
        return False
    commonest, label_rows = int(given.argmax()), known.sum(axis=(0, 2))
    if commonest >= len(label_rows) or np.count_nonzero(given) == 1:
        return True
    other_answers = 1 - given[commonest] / given.sum()
    return bool(other_answers * label_rows.sum() < (label_rows.sum() - label_rows[commonest]) / 2)


def accuracy_range(confusion: Floats, overlap: float) -> list[float] | None:
    """Of the balanced accuracy. A cross-validation exists for few labels, so it always gets one."""
    fewest = confusion.sum(axis=1).min()
    if not fewest or (overlap == 1 and round(fewest) < FEWEST_ROWS):
        return None
    return balanced_accuracy_interval(confusion / overlap)


def _metrics(counts: Floats) -> dict[str, float | None]:
    with np.errstate(invalid="ignore"):
        metrics = count_metrics(counts) | gap_ratios(counts)
    between = ("gap", "ratio", "information") if len(counts) < 2 else ()
    return {name: None if name.endswith(between) else defined(v) for name, v in metrics.items()}


def _accuracy_intervals(confusion: Floats, labelled: Answers, area: float | None) -> Record:
    if not confusion.any():
        return {}
    evidence = confusion / labelled.overlap
    intervals: Record = {"accuracy": share_interval(evidence.trace(), evidence.sum())}
    if balanced := accuracy_range(confusion, labelled.overlap):
        intervals |= {"balanced_accuracy": balanced, "f1": f1_interval(evidence)}
        intervals["auc"] = None if area is None else auc_interval(area, evidence.sum(axis=1))
    return intervals


def _details(counts: Floats, gap: str, names: Sequence[str], confidence: float) -> GapDetails:
    rates, least = Rates.of(counts, gap), least_differences(counts, gap, confidence)
    clearest = None
    if least.max() > 0:
        higher, lower, rate = map(int, np.unravel_index(least.argmax(), least.shape))
        shares = ratio(rates.hits, rates.rows)[:, rate]
        difference = float(shares[higher] - shares[lower])
        clearest = {"higher": names[higher], "lower": names[lower], "gap": difference}
    is_small = rates.rows.min(axis=1).round() < FEWEST_ROWS
    return {
        "clearest": clearest,
        "small_groups": [names[g] for g in np.flatnonzero(is_small).tolist()],
    }


def _shortfalls(every: Floats, known: Floats, group_names: Sequence[str]) -> Iterator[Finding]:
    if known.any() and round(known.sum(axis=(0, 2)).min()) < FEWEST_ROWS:
        yield finding("small_label", DOUBT, rows=FEWEST_ROWS)
    for name, answers, cells in zip(group_names, every, known.sum(axis=-1), strict=True):
        label, rows = int(cells.argmin()), round(cells.min())
        if not answers.any():
            yield finding("no_group", DOUBT, group=name)
        elif round(answers.sum()) < FEWEST_ROWS:
            yield finding("small_group", DOUBT, group=name, rows=round(answers.sum()))
        elif known.any() and cells.min() and rows < FEWEST_ROWS:
            yield finding("small_cell", DOUBT, group=name, label=label, rows=rows)
        if answers.any() and known.any() and not cells.min():
            yield finding("no_cell", DOUBT, group=name, label=label)


def _describe_groups(answers: Answers, every: Floats, known: Floats) -> list[Record]:
    rates = {name: ratio(*parts) for name, parts in group_rates(known).items()}
    rates["positive_rate"] = ratio(*group_rates(every)["positive_rate"])
    label_count, labelled = every.shape[1], answers.labelled
    sizes = {"rows": answers.rows_by_group()}
    if len(labelled) < len(answers):
        sizes["labelled_rows"] = labelled.rows_by_group()
    if (unread := answers.where(answers.predictions == label_count).rows_by_group()).any():
        sizes["unread"] = unread
    return [
        {
            "group": name,
            "label": label,
            **{key: int(counts[group]) for key, counts in sizes.items()},
            "people": round(float(every[group].sum()), 1),
            "accuracy": defined(ratio(known[group].trace(), known[group].sum())),
            "base_rate": defined(ratio(known[group, label].sum(), known[group].sum())),
            **_mean_probability(labelled, group, label),
            **{rate: defined(values[group, column]) for rate, values in rates.items()},
        }
        for group, name in enumerate(answers.group_names)
        if every[group].any()
        for column, label in enumerate(positives(label_count))
    ]


def _mean_probability(labelled: Answers, group: int, label: int) -> Record:
    """Over the rows of the group's `base_rate`, which it matches if it is calibrated there."""
    if labelled.probabilities is None:
        return {}
    weights = (labelled.groups == group) * (1.0 if labelled.weights is None else labelled.weights)
    total = weights @ labelled.probabilities[:, label]
    return {"mean_probability": defined(ratio(total, weights.sum()))}
