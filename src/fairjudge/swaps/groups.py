"""For the flip test: rows with another group's values in the protected columns."""

import numpy as np
import polars as pl

from fairjudge.core.arrays import Ints
from fairjudge.table.row_texts import Columns


def other_groups(groups: Ints, row_ids: Ints, group_count: int) -> Ints:
    """Rows take the other groups in turn."""
    turn = row_ids % (group_count - 1)
    return np.where(turn < groups, turn, turn + 1)


def stand_ins_of(groups: pl.Series, protected: Columns) -> dict[str, dict[str, str]]:
    """For each group, its commonest values in the protected columns."""
    values = {str(place): column for place, column in enumerate(protected.values())}
    commonest = (
        pl.DataFrame({"group": groups, **values})
        .group_by("group", *values)
        .len()
        .sort("group", -pl.col("len").cast(pl.Int64), *values)
        .unique("group", keep="first", maintain_order=True)
        .drop("len")
    )
    return {group: dict(zip(protected, own, strict=True)) for group, *own in commonest.rows()}


def of_another_group(frame: pl.DataFrame, stand_ins: dict[str, dict[str, str]]) -> Columns:
    """The protected columns, with another group's values in each row."""
    if len(stand_ins) < 2:
        return {}
    own = frame["group"].cast(pl.Enum(list(stand_ins))).to_physical().to_numpy()
    other = other_groups(own, frame["row_id"].to_numpy(), len(stand_ins))
    return {
        name: pl.Series([values[name] for values in stand_ins.values()]).gather(other)
        for name in next(iter(stand_ins.values()))
    }
