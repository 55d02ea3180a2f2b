"""A split of the stored rows, as methods take it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.folds import contents_of, lots_of
from fairjudge.core.rows import IS_FROM_FILE, IS_NEWEST, PERSON, Rows
from fairjudge.pipeline.records import Data
from fairjudge.table.row_texts import marks_of


class Split(Rows):
    """Rows that can be saved as a table."""

    def table(self, positions: Any) -> pa.Table:
        positions = np.asarray(positions, np.int64)
        names = [self.group_names[group] for group in self.groups[positions]]
        return pa.table(
            {
                "row_id": self.row_ids[positions],
                "text": pa.array([self.texts[position] for position in positions], pa.string()),
                "group": pa.array(names, pa.string()),
                "label": self.labels[positions],
            }
        )

    def ranked(self, positions: Any) -> pa.Table:
        """The same, with each row's place in the order given, from 1."""
        table = self.table(positions)
        return table.add_column(0, "position", pa.array(np.arange(1, len(table) + 1)))


def load_split(workspace: Workspace, data: Data, name: str, text: str = "text") -> Split:
    """`text` is the column of the texts' table that stands for each row."""
    rows = workspace.read(data.rows, ["row_id", "split", "group", "label"])
    group_names = list(data.groups) or sorted(rows["group"].unique().to_pylist())
    rows = rows.append_column("text", workspace.read(data.texts, [text])[text])
    within = pc.equal(rows["split"], name)
    rows = rows.filter(within)

    @cache
    def features() -> list[dict[str, str]]:
        column = workspace.read(data.rows, ["features"])["features"].filter(within)
        return [dict(pairs) for pairs in column.to_pylist()]

    return Split(
        row_ids=rows["row_id"].to_numpy(),
        texts=rows["text"].to_pylist(),
        labels=rows["label"].to_numpy().astype(np.int64),
        groups=pc.index_in(rows["group"], pa.array(group_names)).to_numpy().astype(np.int64),
        group_names=group_names,
        features=features,
        marks=marks_of(workspace, data.rows, rows["row_id"].to_numpy()),
    )


def load_unlabelled(workspace: Workspace, data: Data, group_names: list[str]) -> Rows | None:
    if not data.unlabelled:
        return None
    rows = workspace.read(data.unlabelled)
    return Rows(
        row_ids=rows["row_id"].to_numpy(),
        texts=rows["text"].to_pylist(),
        labels=np.zeros(len(rows), np.int64),
        groups=pc.index_in(rows["group"], pa.array(group_names)).to_numpy().astype(np.int64),
        group_names=group_names,
        features=cache(lambda: [dict(pairs) for pairs in rows["features"].to_pylist()]),
        marks={
            name: rows[name].to_numpy()
            for name in (PERSON, IS_NEWEST, IS_FROM_FILE)
            if name in rows.column_names
        },
    )


def halved(rows: Rows, columns: Sequence[str]) -> tuple[Rows, Rows]:
    """Those to learn from and those to confirm on, each in random order.

    Only a row's person or content decides, so no row that one run learned from confirms a later one.
    """
    lots = lots_of(contents_of(rows, columns), "unlabelled")
    order, half = np.argsort(lots), lots % 2
    if (people := rows.marks.get(PERSON)) is not None:
        half = np.where(people < 0, half, people % 2)
    return rows.at(order[half[order] == 0]), rows.at(order[half[order] == 1])
