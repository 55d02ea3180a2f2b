"""How two methods differ on the same test rows, allowing for the luck of rows and of seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import GAP_RATES, group_rates, ratio
from fairjudge.documents import Difference

PAIRED_METRICS = ("accuracy", "balanced_accuracy", "dp_gap", "eo_gap")
_RESAMPLES = 400
# A rate of 0 in 20 is 0 in every resample. So each rate also gets an error of this many rows.
_ROWS_OF_DOUBT = 1.2
# A pair of groups may be the truly widest unless it is this many standard errors under the widest.
_CLEARLY_UNDER = 3.0
_MOST_PAIRS = 2000


@dataclass(frozen=True)
class RunAnswers:
    """One run's answers on the test rows."""

    row_ids: Ints
    groups: np.ndarray
    labels: Ints
    predictions: Ints
    weights: Floats | None = None
    """As in `Answers`."""


class _Measured(NamedTuple):
    """A metric is the largest of several terms. For a gap, each is one group's rate less another's."""

    value: float
    errors: Floats
    """(resamples, terms), of those terms that may truly be the largest."""


def paired_differences(
    pairs: Sequence[tuple[RunAnswers, RunAnswers]], names: Sequence[str] = PAIRED_METRICS
) -> dict[str, tuple[float, float, float]]:
    """For each metric, the first's mean over seeds less the second's, and a 95% interval.

    Its variance is that of a bootstrap, in which all runs share their resampled rows, plus that of
    the mean over seeds. With one seed, only the rows count. A measured gap tends to be too wide, by
    an amount that the rows cannot tell, so each end allows for the most that this could be.
    Empty if the runs were not tested on the same rows.
    """
    runs = [run for pair in pairs for run in pair]
    if not runs or not all(np.array_equal(run.row_ids, runs[0].row_ids) for run in runs):
        return {}
    counts, inflation = _resampled_counts(runs)
    rng = np.random.default_rng(0)
    intervals = {}
    for name in names:
        measured = [_measure(name, resampled, inflation, rng) for resampled in counts]
        by_seed = list(zip(measured[::2], measured[1::2], strict=True))
        differences = np.array([first.value - second.value for first, second in by_seed])
        mean = float(differences.mean())
        if np.isnan(mean):
            continue
        below = _reach([_overshoot(first, second) for first, second in by_seed], differences)
        above = _reach([_overshoot(second, first) for first, second in by_seed], differences)
        intervals[name] = mean, max(mean - below, -1.0), min(mean + above, 1.0)
    return intervals


def _resampled_counts(runs: Sequence[RunAnswers]) -> tuple[list[Floats], float]:
    """Each run's counts, first as they are. And by what to widen errors, if rows share a person."""
    first, rng = runs[0], np.random.default_rng(0)
    groups = np.unique(first.groups, return_inverse=True)[1]
    weights = np.ones(len(groups)) if first.weights is None else first.weights
    # Rows that are alike in all of these can be drawn as one.
    kinds = groups
    for column in (first.labels, weights, *(run.predictions for run in runs)):
        values, codes = np.unique(column, return_inverse=True)
        _, rows, kinds = np.unique(
            kinds * len(values) + codes, return_index=True, return_inverse=True
        )
    times = np.tile(np.bincount(kinds), (_RESAMPLES + 1, 1))
    for group, size in enumerate(np.bincount(groups)):
        in_group = groups[rows] == group
        times[1:, in_group] = rng.multinomial(size, times[0, in_group] / size, _RESAMPLES)
    labels = 1 + max(first.labels.max(), 1)
    shape = (groups.max() + 1, labels, max(labels, *(1 + run.predictions.max() for run in runs)))
    counts = []
    for run in runs:
        cells = np.ravel_multi_index((groups[rows], run.labels[rows], run.predictions[rows]), shape)
        drawn = np.zeros((np.prod(shape), len(times)))
        np.add.at(drawn, cells, (times * weights[rows]).T)
        counts.append(drawn.T.reshape(-1, *shape))
    return counts, float(np.sqrt(weights.sum() / (weights**2).sum()))


def _measure(name: str, counts: Floats, inflation: float, rng: np.random.Generator) -> _Measured:
    hits, rows = _shares(name, counts)
    rates = ratio(hits[0], rows[0])
    doubt = _ROWS_OF_DOUBT / (rows[0] + 1) * rng.normal(size=hits[1:].shape)
    errors = inflation * np.nan_to_num(ratio(hits[1:], rows[1:]) - rates) + doubt
    if name not in GAP_RATES:
        return _Measured(float(rates.mean()), errors.mean(axis=1, keepdims=True))
    terms = rates[:, None] - rates
    spreads = np.hypot(errors.std(axis=0)[:, None], errors.std(axis=0))
    terms[np.diag_indices(len(rates))] = -np.inf if len(rates) > 1 else np.nan
    shortfall = (terms.max() - terms) / np.hypot(spreads, spreads.flat[terms.argmax()])
    nearest = np.argsort(shortfall, axis=None)[:_MOST_PAIRS]
    nearest = nearest[shortfall.flat[nearest] < _CLEARLY_UNDER]
    higher, lower, rate = np.unravel_index(nearest, terms.shape)
    return _Measured(float(terms.max()), errors[:, higher, rate] - errors[:, lower, rate])


def _shares(name: str, counts: Floats) -> tuple[Floats, Floats]:
    """The hits and the rows of the rates that make up a metric, for each resample."""
    if name in GAP_RATES:
        rates = group_rates(counts)
        hits, rows = (np.dstack([rates[rate][side] for rate in GAP_RATES[name]]) for side in (0, 1))
        return hits, rows
    confusion = counts.sum(axis=1)
    hits, rows = confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=2)
    if name == "accuracy":
        return hits.sum(axis=1, keepdims=True), rows.sum(axis=1, keepdims=True)
    return hits, rows


def _overshoot(first: _Measured, second: _Measured) -> Floats:
    """For each resample, by how much `first` less `second` could have come out too large.

    Any of the first's terms may have overshot. The second is at least its truly largest term, and
    the worst case is taken for which one that is.
    """
    cases = first.errors.max(axis=1, keepdims=True) - second.errors
    return np.asarray(cases[:, (cases.mean(axis=0) + 2 * cases.std(axis=0)).argmax()])


def _reach(overshoots: Sequence[Floats], differences: Floats) -> float:
    """Student's t has Satterthwaite's degrees of freedom."""
    from scipy.special import stdtrit

    errors, count = np.mean(overshoots, axis=0), len(differences)
    of_rows = errors.var()
    of_seeds = differences.var(ddof=1) / count if count > 1 else 0
    freedom = (count - 1) * (1 + of_rows / of_seeds) ** 2 if of_seeds > 1e-12 else 1e9
    return float(max(errors.mean(), 0) + stdtrit(freedom, 0.975) * np.sqrt(of_rows + of_seeds))


def clear_sign(paired: Difference, metric: str) -> int:
    """1 or -1 if the difference's interval lies above or below zero, and else 0."""
    low, high = paired["intervals"].get(metric, (0, 0))
    return (low > 0) - (high < 0)
