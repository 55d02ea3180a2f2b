"""Does the answer change when only what tells a row's group does? No labels are needed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.core.arrays import Ints
from fairjudge.core.fairness.intervals import wilson_interval
from fairjudge.core.rows import PERSON, Rows
from fairjudge.documents import Flips, Record
from fairjudge.model.features import Values
from fairjudge.model.predictor import Models, Predictor
from fairjudge.swaps.swapper import Swapper

FLIPPED_PAIRS, PAIRS_FILE = "flipped_pairs", "flipped-pairs.csv"


@dataclass(frozen=True)
class Pairs:
    """Rows beside their swapped twins, which differ from them in `columns`."""

    rows: Rows
    others: Ints
    """Each twin's group."""
    twins: Values
    columns: list[str]
    unchanged: int
    """The drawn rows in which nothing told the group."""


def swapped_pairs(rows: Rows, swapper: Swapper, columns: Sequence[str], most: int) -> Pairs:
    """Swap the `columns` that are read in a fixed random sample, with one row of each person."""
    drawn, names = np.random.default_rng(0).permutation(len(rows)), rows.group_names
    known = np.flatnonzero([name in swapper.stand_ins for name in names])
    drawn = drawn[np.isin(rows.groups[drawn], known) & (len(known) > 1)]
    if PERSON in rows.marks:
        drawn = drawn[np.sort(np.unique(rows.marks[PERSON][drawn], return_index=True)[1])]
    rows = rows.at(drawn[:most])
    turn = rows.row_ids % max(len(known) - 1, 1)  # Rows take the other groups in turn.
    others = known[turn + (turn >= np.searchsorted(known, rows.groups))]
    twins = [
        swapper.swapped(values, columns, names[own], names[other])
        for values, own, other in zip(rows.features(), rows.groups, others, strict=True)
    ]
    both = list(zip(rows.features(), twins, strict=True))
    kept = np.flatnonzero([dict(values) != twin for values, twin in both])
    changed = [name for name in columns if any(values[name] != twin[name] for values, twin in both)]
    twins = [twins[place] for place in kept]
    return Pairs(rows.at(kept), others[kept], twins, changed, len(rows) - len(kept))


def swap_test(
    pairs: Pairs, predictor: Predictor, models: Models, label_names: Sequence[str]
) -> tuple[Flips, pa.Table]:
    """Give the rates of flips, and the pairs that flipped."""
    rows, groups = pairs.rows, np.array(pairs.rows.group_names)
    before, after = (
        predictor.answers_to(models, side)[0] for side in (rows.features(), pairs.twins)
    )
    texts, twins = (
        ["; ".join(f"{name}: {row[name]}" for name in predictor.columns) for row in side]
        for side in (rows.features(), pairs.twins)
    )
    words = np.array([*label_names, "no label"])
    table = pl.DataFrame(
        {
            "row_id": rows.row_ids,
            "group": groups[rows.groups],
            "swapped_group": groups[pairs.others],
            "answer": words[before],
            "swapped_answer": words[after],
            "text": texts,
            "swapped_text": twins,
        }
    ).with_columns(changed=before != after, gained=(before != after) & (after == 1))
    directions: list[Record] = [
        {"from": own, "to": other, **_rate(part), "gained": int(part["gained"].sum())}
        for (own, other), part in table.sort("group", "swapped_group").group_by(
            "group", "swapped_group", maintain_order=True
        )
    ]
    flips = _rate(table) | {"directions": directions, "columns": pairs.columns}
    flips["unchanged"] = pairs.unchanged
    return flips, table.filter("changed").drop("changed", "gained").sort("row_id").to_arrow()


def _rate(pairs: pl.DataFrame) -> Flips:
    count, rows = int(pairs["changed"].sum()), len(pairs)
    interval = [float(end) for end in wilson_interval(count, rows)]
    return {"rows": rows, "changed": count, "rate": count / rows, "interval": interval}
