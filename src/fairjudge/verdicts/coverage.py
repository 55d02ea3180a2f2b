"""Whether a verdict covers everyone: also the rows of no known group, and each protected column.

These functions take a frame with each row's `group`, `label`, `prediction` and `weight`, the `rows`
that it stands for, and its value in each protected column, from `category_0` on.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import polars as pl

from fairjudge.core.fairness.bounds import Rates
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.fairness.metrics import ratio
from fairjudge.documents import Finding
from fairjudge.table.grouping import joined_names
from fairjudge.verdicts.answers import UNLABELLED, Answers
from fairjudge.verdicts.findings import BAD, DOUBT, finding
from fairjudge.verdicts.limits import MET, NOT_MET, evidence_of, findings_between_groups, verdict_on
from fairjudge.verdicts.shift import Part, clearly_differ, disagreements

_MOST_COLUMNS_PAIRED = 4


def answers_in(
    rows: pl.DataFrame, labels: list[str], groups: list[str], weight: str = "weight"
) -> Answers:
    """Give the rows of these `groups` as the arrays that the statistics take."""
    rows = rows.filter(pl.col("group").is_in(groups))
    return Answers(
        rows["group"].cast(pl.Enum(groups)).to_physical().to_numpy().astype(np.int64),
        rows["label"].fill_null(UNLABELLED).to_numpy(),
        rows["prediction"].to_numpy(),
        groups,
        labels,
        rows[weight].to_numpy(),
        rows["rows"].to_numpy(),
    )


def groups_in(rows: pl.DataFrame, min_share: float | None = None) -> list[str]:
    """List the groups that have at least this share of the people whose group is known."""
    people = rows.drop_nulls("group").group_by("group").agg(pl.sum("weight"))
    is_large = pl.col("weight") >= (min_share or 0) * pl.sum("weight") - 1e-9
    return sorted(people.filter(is_large)["group"])


def groupings(rows: pl.DataFrame, protected: list[str]) -> dict[str, pl.DataFrame]:
    """Group the rows by each protected column alone, and then by their intersections."""
    count = len(protected)
    grouped = {}
    for size in range(1, count + 1) if count <= _MOST_COLUMNS_PAIRED else (1, count):
        for places in combinations(range(count), size):
            groups = joined_names([rows[f"category_{place}"] for place in places])
            title = " & ".join(protected[place] for place in places)
            grouped[title] = rows.with_columns(group=groups)
    return grouped


def about_unknown_groups(
    grouped: Mapping[str, pl.DataFrame], labels: list[str], gap: str
) -> Iterator[Finding]:
    """Find rows of no known group that clearly differ from the rest. They may hide any gap."""
    for column, rows in grouped.items():
        is_unknown = rows["group"].is_null()
        if not is_unknown.any():
            continue
        parts = [
            rows.filter(side).with_columns(group=pl.lit("")) for side in (is_unknown, ~is_unknown)
        ]
        sides = [
            Rates.of(evidence_of(answers_in(part, labels, [""])).for_gap(gap), gap)
            for part in parts
        ]
        if clearly_differ(*sides):
            shares = np.nan_to_num([ratio(side.hits, side.rows)[0] for side in sides])
            rates = shares[:, np.ptp(shares, axis=0).argmax()].tolist()
            count = int(parts[0]["rows"].sum())
            yield finding("unknown_group", DOUBT, column=column, rows=count, rates=rates)
            return


def about_each_column(
    grouped: Mapping[str, pl.DataFrame],
    labels: list[str],
    limits: Limits,
    min_share: float | None = None,
) -> Iterator[Finding]:
    """Judge each column alone. It has larger groups than the intersections, and rows that they lack."""
    *columns, (_, intersections) = grouped.items()
    for column, rows in columns if limits.compare_groups else ():
        groups = groups_in(rows, min_share)
        answers = answers_in(rows, labels, groups)
        verdict = verdict_on(findings_between_groups(evidence_of(answers), limits))
        is_lacking = intersections["group"].filter(rows["group"].is_in(groups)).is_null()
        if verdict == NOT_MET:
            yield finding("column_over_limit", BAD, column=column)
        elif is_lacking.any():
            yield from disagreements(
                answers, [Part("lacking", is_lacking.to_numpy(), column)], limits
            )
            if verdict != MET:
                yield finding("column_unconfirmed", DOUBT, column=column)
