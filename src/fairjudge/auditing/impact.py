"""Impact ratios: each category's rate of an answer, as a share of the highest category's."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fairjudge.core.fairness.bounds import impact_bounds, ratio_bounds
from fairjudge.core.fairness.intervals import share_interval
from fairjudge.core.fairness.metrics import defined, gap_ratios, positives
from fairjudge.documents import Record
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.coverage import answers_in, groups_in

IMPACT_COLUMNS = pl.Schema(
    dict.fromkeys(["column", "category", "answer"], pl.String)
    | dict.fromkeys(["people", "selected", "rate", "rate_low", "rate_high"], pl.Float64)
    | dict.fromkeys(["impact_ratio", "low", "high"], pl.Float64)
    | {"is_compared": pl.Boolean}
)


def impact_ratios(
    rows: pl.DataFrame, labels: list[str], min_share: float | None, confidence: float | None
) -> Iterator[Record]:
    """Give a line for each category and answer, and one for the people of no known category.

    A category under `min_share` has no ratio, and is never the highest. `confidence` is that of a
    limit on the ratio, whose bounds are then the interval.
    """
    categories = groups_in(rows)
    compared = groups_in(rows, min_share)
    counts = answers_in(rows, labels, categories).counts()
    is_compared = np.isin(categories, compared)
    people = counts.sum(axis=(1, 2))
    bounds = np.array(impact_bounds(counts[is_compared], confidence)) if compared else np.empty(0)
    for column, label in enumerate(positives(len(labels))):
        selected = counts[..., label].sum(axis=1)
        rates = selected / people
        highest = rates[is_compared].max(initial=0)
        for place, category in enumerate(categories):
            rate_low, rate_high = share_interval(selected[place], people[place])
            line = {
                "category": category,
                "answer": labels[label],
                "people": _as_count(people[place]),
                "selected": _as_count(selected[place]),
                "rate": float(rates[place]),
                "rate_low": rate_low,
                "rate_high": rate_high,
                "is_compared": category in compared,
            }
            if category in compared and highest > 0:
                line["impact_ratio"] = float(rates[place] / highest)
                line["low"], line["high"] = bounds[:, compared.index(category), column].tolist()
            yield line
    unknown = float(rows.filter(pl.col("group").is_null())["weight"].sum())
    yield {"category": "(unknown)", "people": _as_count(unknown), "is_compared": False}


def lowest_ratio(answers: Answers, confidence: float | None) -> Record:
    """Give the lowest impact ratio for the positive answer, and whose it is."""
    counts = answers.counts()
    rates = counts[..., 1].sum(axis=1) / counts.sum(axis=(1, 2))
    low, high = ratio_bounds(counts, confidence)
    return {
        "lowest": answers.group_names[rates.argmin()],
        "low": low,
        "high": high,
        "impact_ratio": defined(gap_ratios(counts)["dp_ratio"]),
    }


def _as_count(people: float) -> float:
    """Round to a whole number, unless people have several rows with different answers."""
    rounded = round(float(people), 2)
    return int(rounded) if rounded.is_integer() else rounded
