"""What all stages share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from prefect import Task, task
from prefect.cache_policies import NO_CACHE

from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.core._arrays import Ints
from fairjudge.core._methods import METHODS
from fairjudge.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")


def stage(function: Callable[P, R]) -> Task[P, R]:
    """Prefect's cache stays off: tables are named by their inputs, which does that job safely."""
    return task(cache_policy=NO_CACHE, persist_result=False)(function)


def methods_of(settings: Settings) -> list[str]:
    """The chosen method, then those it is compared with."""
    return list(dict.fromkeys([settings.method, *settings.compare]))


def uses_jury(settings: Settings) -> bool:
    return any(METHODS[name].uses_jury for name in methods_of(settings))


@dataclass(frozen=True)
class Data:
    """The serialized rows of a run."""

    rows: TableRef
    texts: TableRef


@dataclass(frozen=True)
class Split:
    """One split's rows, in order of row id."""

    row_ids: Ints
    texts: list[str]
    labels: Ints
    groups: Ints
    group_names: list[str]
    """Of all splits, sorted. `groups` indexes them."""

    def positions(self, row_ids: Any) -> Ints:
        return np.searchsorted(self.row_ids, np.asarray(row_ids, np.int64))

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
    rows = workspace.read(data.rows, ["row_id", "split", "group", "label"])
    group_names = sorted(rows["group"].unique().to_pylist())
    rows = rows.append_column("text", workspace.read(data.texts, [text])[text])
    rows = rows.filter(pc.equal(rows["split"], name))
    return Split(
        row_ids=rows["row_id"].to_numpy(),
        texts=rows["text"].to_pylist(),
        labels=rows["label"].to_numpy().astype(np.int64),
        groups=pc.index_in(rows["group"], pa.array(group_names)).to_numpy().astype(np.int64),
        group_names=group_names,
    )
