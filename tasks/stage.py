"""What all stages share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from prefect import Task, task
from prefect.cache_policies import NO_CACHE

from fairjudge.connectors.models.embedders import close_embedders
from fairjudge.connectors.models.language_models import close_models
from fairjudge.connectors.orchestration.artifacts import showing_progress
from fairjudge.connectors.orchestration.faults import is_transient
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.relocation import repair_paths
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.rows import Rows
from fairjudge.methods.registry import METHODS
from fairjudge.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")

RETRY_SECONDS = [2.0, 20.0]


def stage(function: Callable[P, R]) -> Task[P, R]:
    """Prefect's cache stays off: tables are named by their inputs, which does that job safely."""

    @wraps(function)
    def watched(*arguments: P.args, **options: P.kwargs) -> R:
        with showing_progress():
            return function(*arguments, **options)

    name = function.__name__.replace("_", " ")
    return task(
        name=name,
        task_run_name=f"{name} {{method}}" if "method" in signature(function).parameters else name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )(watched)


def _may_pass(task: Any, run: Any, state: Any) -> bool:
    return isinstance(state.data, BaseException) and is_transient(state.data)


@contextmanager
def working_in(settings: Settings) -> Iterator[None]:
    """Around a whole job: keeps `fairjudge disk` off its workspace, and frees its models after."""
    workspace = Workspace(settings.workspace)
    try:
        with holding(workspace):
            repair_paths(workspace)
            yield
    finally:
        close_models()
        close_embedders()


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
    rows = workspace.read(data.rows, ["row_id", "split", "group", "label"])
    group_names = sorted(rows["group"].unique().to_pylist())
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
    )
