"""An audit's stored rows by category: the impact ratios, and how they move with the cut-off."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import polars as pl

from fairjudge.auditing.note import AuditedNote
from fairjudge.core.fairness.bounds import ratio_bounds
from fairjudge.core.fairness.metrics import gap_ratios
from fairjudge.documents import Record
from fairjudge.table.grouping import joined_names
from fairjudge.verdicts.answers import UNLABELLED, Answers
from fairjudge.verdicts.impact import UNKNOWN_CATEGORY, are_compared, as_count, impact_ratios

IMPACT_COLUMNS = pl.Schema(
    dict.fromkeys(["column", "category", "answer"], pl.String)
    | dict.fromkeys(["people", "selected", "rate", "rate_low", "rate_high"], pl.Float64)
    | dict.fromkeys(["impact_ratio", "low", "high"], pl.Float64)
    | {"is_compared": pl.Boolean}
)
_MOST_COLUMNS_PAIRED = 4


def answers_in(
    rows: pl.DataFrame, labels: list[str], names: list[str] | None = None, weight: str = "weight"
) -> Answers:
    """Of the rows whose `group` is among `names`, which are by default all that there are."""
    names = names or sorted(rows["group"].drop_nulls().unique())
    rows = rows.filter(pl.col("group").is_in(names))
    return Answers(
        rows["group"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64),
        rows["label"].fill_null(UNLABELLED).to_numpy(),
        rows["prediction"].to_numpy(),
        names,
        labels,
        rows[weight].to_numpy(),
        rows["rows"].to_numpy(),
    )


def compared_groups(rows: pl.DataFrame, min_share: float | None) -> list[str]:
    people = rows.drop_nulls("group").group_by("group").agg(pl.sum("weight")).sort("group")
    return people["group"].filter(are_compared(people["weight"].to_numpy(), min_share)).to_list()


def groupings(rows: pl.DataFrame, protected: list[str]) -> Iterator[tuple[str, pl.DataFrame]]:
    """The rows grouped by each protected column alone, and then by their intersections."""
    count = len(protected)
    sizes = range(1, count + 1) if count <= _MOST_COLUMNS_PAIRED else (1, count)
    for places in (one for size in sizes for one in combinations(range(count), size)):
        names = joined_names([rows[f"category_{place}"] for place in places])
        yield " & ".join(protected[place] for place in places), rows.with_columns(group=names)


def impact_table(
    rows: pl.DataFrame, note: AuditedNote, min_share: float | None, confidence: float | None
) -> list[Record]:
    """After each column's categories comes a line for the people whose category is unknown."""
    table = []
    for column, grouped in groupings(rows, note.protected):
        found = impact_ratios(answers_in(grouped, note.labels), min_share, confidence)
        unknown = as_count(float(grouped.filter(pl.col("group").is_null())["weight"].sum()))
        for line in (
            *found,
            {"category": UNKNOWN_CATEGORY, "people": unknown, "is_compared": False},
        ):
            table.append(dict.fromkeys(IMPACT_COLUMNS) | line | {"column": column})
    return table


def ratios_by_cutoff(
    rows: pl.DataFrame, note: AuditedNote, min_share: float | None, confidence: float | None
) -> list[Record]:
    """For each other cut-off and each grouping, the lowest impact ratio and whose it is."""
    found = []
    for band, cutoff in enumerate(note.cutoff["others"] if note.cutoff else ()):
        is_blank = pl.col("prediction") == len(note.labels)
        selection = pl.when(is_blank).then("prediction").otherwise(pl.col("band") > band)
        cut = rows.with_columns(prediction=selection.cast(pl.Int32))
        share = float(np.average(cut["prediction"] == 1, weights=cut["weight"]))
        for column, grouped in groupings(cut, note.protected):
            answers = answers_in(grouped, note.labels, compared_groups(grouped, min_share))
            counts = answers.counts()
            rates = counts[..., 1].sum(axis=1) / counts.sum(axis=(1, 2))
            ratio, (low, high) = gap_ratios(counts)["dp_ratio"], ratio_bounds(counts, confidence)
            found.append(
                {"cutoff": cutoff, "selected_share": share, "column": column}
                | {"lowest": answers.group_names[rates.argmin()], "low": low, "high": high}
                | {"impact_ratio": None if np.isnan(ratio) else float(ratio)}
            )
    return found
