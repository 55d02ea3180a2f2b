"""Whether some of the rows tell another story than the rest, and so must not be outvoted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.fairness.bounds import Rates
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.fairness.metrics import ratio
from fairjudge.documents import Finding
from fairjudge.table.column import learn_columns
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.findings import DOUBT, finding
from fairjudge.verdicts.limits import (
    SEVERITY_OF,
    evidence_of,
    findings_between_groups,
    is_clearly_over,
    measure,
    verdict_on,
)

_FALSE_ALARMS = 0.01
"""How often two sets of rows from one population are said to disagree, at most."""
_LEAST_SHIFT = 0.1
"""A smaller difference between two sides' shares of the rows is no shift, however clear."""
_CLEARLY = 3.0
_MOST_COMPARED = 20_000
_MOST_CATEGORIES = 20
_MOST_NAMED = 4


@dataclass(frozen=True)
class Part:
    """Some rows, to be compared with all the others."""

    kind: str
    """`labelled`, `test`, `file`, `period` or `lacking`."""
    rows: Bools
    name: str = ""
    """Of a period, or of the column that the rows have while they lack another."""
    shifted_columns: Callable[[], list[str]] = list


def disagreements(answers: Answers, parts: Sequence[Part], limits: Limits) -> Iterator[Finding]:
    """Sets that clearly differ say nothing of each other, so each must keep the limits alone."""
    for part in parts if limits.compare_groups else ():
        inside, outside = (evidence_of(answers.where(rows)) for rows in (part.rows, ~part.rows))
        counts = [side.for_gap(limits.gap) for side in (inside, outside)]
        if not all(side.any() for side in counts):
            continue
        first, second = (Rates.of(side / answers.overlap, limits.gap) for side in counts)
        if clearly_differ(first, second, only_in_gap=part.kind == "period"):
            alone = findings_between_groups(inside, limits)
            alone += findings_between_groups(outside, limits)
            severity = SEVERITY_OF[verdict_on(alone)]
        elif is_clearly_over(inside, limits) and not is_clearly_over(evidence_of(answers), limits):
            severity = DOUBT
        else:
            continue
        shares = [ratio(side.hits, side.rows) for side in (first, second)]
        moved = np.nan_to_num(abs(shares[0] - shares[1]))
        widest = np.unravel_index(moved.argmax(), moved.shape)
        yield finding(
            "disagreement",
            severity,
            part=part.kind,
            name=part.name,
            rows=[
                int(answers.where(side).rows_by_group().sum()) for side in (part.rows, ~part.rows)
            ],
            gaps=[measure(side, limits.gap)["gap"] for side in counts],
            group=answers.group_names[int(widest[0])],
            rates=[float(np.nan_to_num(side[widest])) for side in shares],
            columns=part.shifted_columns(),
        )


def clearly_differ(first: Rates, second: Rates, *, only_in_gap: bool = False) -> bool:
    """In a group's rate, or in the difference between two groups' rates.

    Rates may rise and fall with the seasons, so between periods only the second counts.
    """
    tests = first.pair_count + (0 if only_in_gap else 2 * first.rows.size)
    lower, least, most, upper = first.ends(1 - _FALSE_ALARMS / tests)
    other_lower, other_least, other_most, other_upper = second.ends(1 - _FALSE_ALARMS / tests)
    rise, rise_error = least - other_most, np.hypot(least - lower, other_upper - other_most)
    fall, fall_error = other_least - most, np.hypot(upper - most, other_least - other_lower)
    if not only_in_gap and ((rise > rise_error) | (fall > fall_error)).any():
        return True
    return bool((rise[:, None] + fall > np.hypot(rise_error[:, None], fall_error)).any())


def shifted_columns(cells: Mapping[str, pl.Series], rows: Bools, groups: Ints) -> list[str]:
    """Name the columns that, within some group, clearly differ between `rows` and the others."""
    from scipy.stats import chi2_contingency, ks_2samp

    sides = []
    for group in np.unique(groups):
        inside = np.flatnonzero((groups == group) & rows)[:_MOST_COMPARED]
        outside = np.flatnonzero((groups == group) & ~rows)[:_MOST_COMPARED]
        if len(inside) and len(outside):
            sides.append((inside, outside))
    p_values: dict[str, float] = {}
    for name, column in learn_columns(cells).items():
        for inside, outside in sides if column.kind != "identifier" else ():
            values = cells[name].gather(np.concatenate([inside, outside]))
            if column.kind == "number":
                numbers = np.nan_to_num(column.numbers(values), nan=-np.inf)
                test = ks_2samp(*np.split(numbers, [len(inside)]), method="asymp")
                shift = test.statistic
            else:
                counts = _commonest_by_side(values, len(inside))
                test = chi2_contingency(counts)
                shift = np.ptp(counts / counts.sum(axis=1, keepdims=True), axis=0).sum() / 2
            p_values[name] = min(p_values.get(name, 1), test.pvalue if shift > _LEAST_SHIFT else 1)
    clear = [name for name, p in p_values.items() if p * len(p_values) * len(sides) < _FALSE_ALARMS]
    return sorted(clear, key=p_values.__getitem__)[:_MOST_NAMED]


def are_easier(ranks: Floats, others: int) -> bool:
    """Whether a classifier is clearly surer of the labelled rows than of rows without a label.

    `ranks` give for each labelled row the share of the `others` of which it is less sure. They are
    spread evenly between 0 and 1 if both kinds of row are alike.
    """
    error = np.sqrt((1 / len(ranks) + 1 / others) / 12)
    return bool(ranks.mean() - 0.5 > max(_CLEARLY * error, _LEAST_SHIFT / 2))


def _commonest_by_side(values: pl.Series, first: int) -> Ints:
    """Count each common value, and all others as one, among the `first` values and in the rest."""
    # The test holds only if the smaller side can expect each value a few times.
    fewest = max(10, 3 * len(values) / min(first, len(values) - first))
    tally = values.alias("value").value_counts().filter(pl.col("count") >= fewest)
    common = tally.top_k(_MOST_CATEGORIES, by=["count", "value"])["value"]
    codes = values.replace_strict(common, range(len(common)), default=len(common)).to_numpy()
    table = np.array(
        [np.bincount(side, minlength=len(common) + 1) for side in np.split(codes, [first])]
    )
    return table[:, table.sum(axis=0) >= (fewest if len(common) else 1)]
