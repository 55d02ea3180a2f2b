"""Does the answer change when only what tells a row's group does? No labels are needed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.core.arrays import Ints
from fairjudge.core.fairness.intervals import wilson_interval
from fairjudge.core.rows import Rows
from fairjudge.documents import Flips, Record
from fairjudge.model.features import Values
from fairjudge.model.predictor import Models, Predictor
from fairjudge.swaps.swapper import Swapper, first_of_each_person

FLIPPED_PAIRS = "flipped_pairs"
PAIRS_FILE = "flipped-pairs.csv"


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
    names = rows.group_names
    known = np.flatnonzero([name in swapper.stand_ins for name in names])
    drawn = np.random.default_rng(0).permutation(len(rows))
    drawn = drawn[np.isin(rows.groups[drawn], known) & (len(known) > 1)]
    rows = rows.at(first_of_each_person(rows, drawn)[:most])
    turn = rows.row_ids % max(len(known) - 1, 1)  # Rows take the other groups in turn.
    others = known[turn + (turn >= np.searchsorted(known, rows.groups))]
    twins = []
    kept = []
    changed = set()
    for place, values in enumerate(rows.features()):
        twin = swapper.swapped(values, columns, names[rows.groups[place]], names[others[place]])
        if twin != values:
            twins.append(twin)
            kept.append(place)
            changed |= {name for name in columns if twin[name] != values[name]}
    places = np.array(kept, np.int64)
    changed_columns = [name for name in columns if name in changed]
    return Pairs(rows.at(places), others[places], twins, changed_columns, len(rows) - len(kept))


def swap_test(
    pairs: Pairs, predictor: Predictor, models: Models, label_names: Sequence[str]
) -> tuple[Flips, pa.Table]:
    """Give the rates of flips, and the pairs that flipped."""

    def texts(side: Values) -> list[str]:
        return ["; ".join(f"{name}: {row[name]}" for name in predictor.columns) for row in side]

    rows = pairs.rows
    before, _ = predictor.answers_to(models, rows.features())
    after, _ = predictor.answers_to(models, pairs.twins)
    groups = np.array(rows.group_names)
    words = np.array([*label_names, "no label"])
    table = pl.DataFrame(
        {
            "row_id": rows.row_ids,
            "group": groups[rows.groups],
            "swapped_group": groups[pairs.others],
            "answer": words[before],
            "swapped_answer": words[after],
            "text": texts(rows.features()),
            "swapped_text": texts(pairs.twins),
        }
    ).with_columns(changed=before != after, gained=(before != after) & (after == 1))
    directions: list[Record] = [
        {"from": group, "to": other, **_rate(part), "gained": int(part["gained"].sum())}
        for (group, other), part in table.sort("group", "swapped_group").group_by(
            "group", "swapped_group", maintain_order=True
        )
    ]
    flips = _rate(table) | {"directions": directions, "columns": pairs.columns}
    flips["unchanged"] = pairs.unchanged
    return flips, table.filter("changed").drop("changed", "gained").sort("row_id").to_arrow()


def _rate(pairs: pl.DataFrame) -> Flips:
    count = int(pairs["changed"].sum())
    interval = [float(end) for end in wilson_interval(count, len(pairs))]
    return {"rows": len(pairs), "changed": count, "rate": count / len(pairs), "interval": interval}
