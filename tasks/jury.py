"""Stage 4: seat the jury, the labelled rows on which demonstrations are tried."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import Rows
from fairjudge.fitting.job import Job
from fairjudge.tasks.embed import load_vectors
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage


@stage
def jury(job: Job, data: Data, embeddings: dict[str, TableRef]) -> dict[str, TableRef]:
    """Returns each method's jury. Methods that seat theirs alike share one."""
    workspace, (_, setup) = job.workspace, load(job, data)
    choices = job.settings.model_dump(include={"jury_size", "jury_sampling", "k", "seed"})
    tables = {}
    for name in data.methods_with_jury:
        step = job.methods[name].jury
        assert step
        tables[name] = TableRef.of("jury", step.__name__, data.texts, embeddings.get(name), choices)
        if not workspace.has(tables[name]):
            jurors = step(setup, load_vectors(workspace, embeddings, name))
            workspace.write(tables[name], listing(setup.train, jurors))
    return tables


def listing(train: Rows, positions: Ints | Sequence[int]) -> pa.Table:
    """Some training rows as a table to store, each with its place among them, from 1."""
    rows = train.at(np.asarray(positions, np.int64))
    return pa.table(
        {
            "position": np.arange(1, len(rows) + 1),
            "row_id": rows.row_ids,
            "text": pa.array(rows.texts, pa.string()),
            "group": pa.array(rows.group_names).take(rows.groups),
            "label": rows.labels,
        }
    )


def load_positions(workspace: Workspace, table: TableRef | None, train: Rows) -> Ints:
    """The positions among the training rows of those in a `listing`."""
    return train.positions(workspace.read(table, ["row_id"])["row_id"] if table else [])
