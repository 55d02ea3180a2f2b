"""Whether new rows are like those that a classifier was fitted on, and still get fair answers.

A column is an array of numbers or of categories' codes, with NaN where a value cannot be used. Every
test compares the shares of the rows that have some trait, by Fisher's exact test. The tests of a
year of steady daily batches together raise a false alarm with a chance of at most 5%.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.limits import Limits
from fairjudge.verdicts.limits import Evidence, is_clearly_over

BROKEN_FEED = "broken feed"
LIMIT_BROKEN = "limit broken"

_BATCHES_A_YEAR = 365
_FALSE_ALARMS_OF_COLUMNS = 0.01
_FALSE_ALARMS_OF_GAP = {1: 0.03, 7: 0.005, 30: 0.005}
"""By how many of the latest batches are judged together. Small batches tell little alone."""

LEAST_DRIFT = 0.1
"""A smaller change in a share of the rows is no drift, however clear."""
_MOST_LOST = 0.2
"""A column is broken if a larger share of the rows loses its value, or if hardly any keep one."""
_HARDLY_ANY = 0.1
_OTHER_UNIT = 4
"""The least factor by which amounts in another unit differ."""
_DECILES = np.arange(1, 10) / 10
_FEW_VALUES = 4
"""A column with no more numbers than this is a flag or a code, and has no unit."""


@dataclass(frozen=True)
class Change:
    """How a column of new rows differs from the usual one."""

    distance: float
    """The largest change in the share of the rows that have a value, a category or up to a decile."""
    has_drifted: bool
    fault: str | None
    """Why it looks broken, in words that follow its name and quote no value."""


class UsualColumn:
    """A column of the rows that a classifier was fitted on."""

    def __init__(self, values: Floats, kind: Literal["amount", "score", "category"]) -> None:
        self._kind = kind
        self._rows = len(values)
        usable = values[~np.isnan(values)]
        self._marks = np.unique(usable)
        is_varied = kind == "amount" and len(self._marks) > _FEW_VALUES
        self._sizes = _sizes_of(values) if is_varied else np.zeros(0)
        self._size_marks = np.quantile(self._sizes, [0.1, 0.5, 0.9]) if is_varied else None
        if kind != "category" and len(usable):
            self._marks = np.unique(np.quantile(usable, _DECILES, method="lower"))
        self._counts = self._traits_of(values)

    def change_in(self, values: Floats, false_alarms: float) -> Change:
        level = false_alarms / (len(self._counts) + 3)
        counts = self._traits_of(values)
        distances = abs(counts / len(values) - self._counts / self._rows)
        has_drifted = any(
            _clearly_differ(counts[trait], len(values), self._counts[trait], self._rows, level)
            for trait in np.flatnonzero(distances > LEAST_DRIFT)
        )
        fault = self._lost_values(counts[0], len(values), level)
        return Change(float(distances.max()), has_drifted, self._other_unit(values, level) or fault)

    def _traits_of(self, values: Floats) -> Ints:
        """Count the usable values, and then those that equal, or do not exceed, each mark."""
        usable = np.sort(values[~np.isnan(values)])
        counts = np.searchsorted(usable, self._marks, "right")
        if self._kind == "category":
            counts -= np.searchsorted(usable, self._marks, "left")
        return np.append(len(usable), counts)

    def _lost_values(self, usable: int, rows: int, level: float) -> str | None:
        before = self._counts[0] / self._rows
        is_lost = usable / rows < max(before - _MOST_LOST, _HARDLY_ANY * before)
        if not (is_lost and _clearly_differ(usable, rows, self._counts[0], self._rows, level)):
            return None
        return (
            f"is empty, unreadable or far from all known values in {1 - usable / rows:.0%} of the "
            f"rows, against {1 - before:.0%} in the fit"
        )

    def _other_unit(self, values: Floats, level: float) -> str | None:
        """Zeros are the same in any unit, so only the other amounts are compared."""
        if self._size_marks is None:
            return None
        sizes = _sizes_of(values)
        usual = self._sizes
        if len(sizes) / len(values) < _HARDLY_ANY * len(usual) / self._rows:
            is_clear = _clearly_differ(len(sizes), len(values), len(usual), self._rows, level)
            is_zero = is_clear and np.mean(values == 0) > 0.5
            return "is 0 in nearly all rows, unlike in the fit" if is_zero else None
        low, middle, high = self._size_marks
        median = np.median(sizes)
        if median > max(high, _OTHER_UNIT * middle):
            beyond = (sizes > high).sum(), len(sizes), (usual > high).sum(), len(usual)
        elif median < min(low, middle / _OTHER_UNIT):
            beyond = (sizes < low).sum(), len(sizes), (usual < low).sum(), len(usual)
        else:
            return None
        factor = float(f"{median / middle:.1g}")
        is_clear = _clearly_differ(*beyond, level)
        return f"is about {factor:g} times as large as in the fit" if is_clear else None


def changes_in(
    usual: Mapping[str, UsualColumn], columns: Mapping[str, Floats]
) -> dict[str, Change]:
    false_alarms = _FALSE_ALARMS_OF_COLUMNS / _BATCHES_A_YEAR / max(len(columns), 1)
    return {name: usual[name].change_in(values, false_alarms) for name, values in columns.items()}


def batches_over_limit(counts: Sequence[Floats], limits: Limits) -> int | None:
    """Say how many of the latest batches together are clearly over the limits, if any are.

    `counts` are each batch's, oldest first, as `Answers.counts` gives them.
    """
    for number, false_alarms in _FALSE_ALARMS_OF_GAP.items():
        pooled = np.sum(counts[-number:], axis=0)
        strict = replace(limits, confidence=1 - false_alarms / _BATCHES_A_YEAR)
        if is_clearly_over(Evidence(pooled, pooled, [], []), strict):
            return min(number, len(counts))
    return None


def _sizes_of(values: Floats) -> Floats:
    sizes = abs(values)
    return sizes[sizes > 0]


def _clearly_differ(hits: int, rows: int, usual_hits: int, usual_rows: int, level: float) -> bool:
    from scipy.stats import hypergeom

    higher = (hits, rows) if hits / rows > usual_hits / usual_rows else (usual_hits, usual_rows)
    tail = hypergeom.sf(higher[0] - 1, rows + usual_rows, hits + usual_hits, higher[1])
    return bool(2 * tail < level)
