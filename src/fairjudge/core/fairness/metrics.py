"""Accuracy and group fairness (Appendix A) from counts of shape (..., groups, labels, predictions).

NaN stands for undefined. With two labels, 1 is the positive one. With more, each label is taken as
positive in turn: gaps report the worst, F1 and AUC the mean. If there is one more prediction than there
are labels, it stands for an answer that is no label: it is wrong, and is never the positive one.
"""

import numpy as np

from fairjudge.core.arrays import Floats, Ints


def tally(groups: Ints, labels: Ints, predictions: Ints, shape: tuple[int, int]) -> Ints:
    """`shape` is the number of groups and of labels."""
    counts = np.zeros((*shape, max(shape[1], predictions.max(initial=0) + 1)), np.int64)
    np.add.at(counts, (groups, labels, predictions), 1)
    return counts


def positives(label_count: int) -> list[int]:
    """The labels that are taken as positive in turn."""
    return [1] if label_count == 2 else list(range(label_count))


def ratio(above: np.ndarray, below: np.ndarray) -> Floats:
    """NaN where `below` is 0."""
    quotient: Floats = above / np.where(below > 0, below, np.nan)
    return quotient


def defined(value: float | np.ndarray) -> float | None:
    """Give a metric as JSON has it, with None for NaN."""
    return None if np.isnan(value) else float(value)


def group_rates(counts: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each rate as (hits, rows), both of shape (..., groups, positive labels)."""
    kept = positives(counts.shape[-2])
    rows = counts.sum(axis=(-2, -1))[..., None]
    actual, predicted = counts.sum(axis=-1)[..., kept], counts.sum(axis=-2)[..., kept]
    hits = counts.diagonal(axis1=-2, axis2=-1)[..., kept]
    return {
        "positive_rate": (predicted, np.broadcast_to(rows, predicted.shape)),
        "true_positive_rate": (hits, actual),
        "false_positive_rate": (predicted - hits, rows - actual),
    }


GAP_OF = {
    "demographic-parity": "dp_gap",
    "equalized-odds": "eo_gap",
    "equal-opportunity": "opportunity_gap",
    "false-positive-rate": "fpr_gap",
}
"""The metric that each `--fairness` stands for."""
GAP_RATES = {
    "dp_gap": ("positive_rate",),
    "eo_gap": ("true_positive_rate", "false_positive_rate"),
    "opportunity_gap": ("true_positive_rate",),
    "fpr_gap": ("false_positive_rate",),
}


def gap_rates(counts: np.ndarray, gap: str) -> Floats:
    """(..., groups, rates): the rates whose widest difference between two groups is `gap`."""
    rates = group_rates(counts)
    return np.concatenate([ratio(*rates[name]) for name in GAP_RATES[gap]], axis=-1)


def gap_ratios(counts: np.ndarray) -> dict[str, Floats]:
    """For each gap, the lowest rate over the highest, passing over rates that are always 0."""
    ratios = {}
    for gap in GAP_RATES:
        rates = gap_rates(counts, gap)
        lowest = np.fmin.reduce(ratio(rates.min(axis=-2), rates.max(axis=-2)), axis=-1)
        undefined = np.isnan(rates).any(axis=(-2, -1))
        ratios[gap.replace("gap", "ratio")] = np.where(undefined, np.nan, lowest)
    return ratios


def count_metrics(counts: np.ndarray) -> dict[str, Floats]:
    """Every metric that needs no probabilities, by its name in `result.json`."""
    confusion = counts.sum(axis=-3)
    hits = confusion.diagonal(axis1=-2, axis2=-1)
    actual, predicted = confusion.sum(axis=-1), confusion.sum(axis=-2)[..., : hits.shape[-1]]
    f1 = ratio(2 * hits, actual + predicted)[..., positives(counts.shape[-2])]
    return {
        "accuracy": ratio(hits.sum(axis=-1), actual.sum(axis=-1)),
        "balanced_accuracy": ratio(hits, actual).mean(axis=-1),
        "f1": f1.mean(axis=-1),
        **{gap: np.ptp(gap_rates(counts, gap), axis=-2).max(axis=-1) for gap in GAP_RATES},
        "mutual_information": mutual_information(counts.sum(axis=-2)),
    }


def mutual_information(counts: Ints) -> Floats:
    """Eq. 20 in nats, from counts of shape (..., groups, predictions)."""
    joint = counts / counts.sum(axis=(-2, -1), keepdims=True)
    independent = joint.sum(axis=-1, keepdims=True) * joint.sum(axis=-2, keepdims=True)
    terms = joint * np.log(np.where(joint > 0, ratio(joint, independent), 1))
    information: Floats = np.maximum(terms.sum(axis=(-2, -1)), 0)
    return information


def auc(labels: Ints, probabilities: Floats, weights: Floats | None = None) -> float:
    """Give the area under the ROC curve. Ties count half."""
    weights = np.ones(len(labels)) if weights is None else weights
    areas = []
    for label in positives(probabilities.shape[1]):
        ranks = np.unique(probabilities[:, label], return_inverse=True)[1]
        above = np.bincount(ranks, weights * (labels == label))
        below = np.bincount(ranks, weights * (labels != label))
        areas.append(ratio(above @ (below.cumsum() - below / 2), above.sum() * below.sum()))
    return float(np.mean(areas))


def row_max(values: Floats) -> Floats:
    """Over the last axis, which is kept. For a few labels, this layout is many times faster."""
    largest: Floats = np.asfortranarray(values).max(axis=-1, keepdims=True)
    return np.ascontiguousarray(largest)


def softmax(log_probs: Floats) -> Floats:
    weights: Floats = np.exp(log_probs - row_max(log_probs))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights
