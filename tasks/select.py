"""Stage 6: let each method choose its demonstrations, and fit its threshold or its head."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.rows import Rows
from fairjudge.fitting import selecting
from fairjudge.fitting.job import Job
from fairjudge.fitting.result import demonstrations_of, steps_of
from fairjudge.fitting.selecting import Chosen, Tuned
from fairjudge.model.problem import Setup
from fairjudge.tasks.embed import load_vectors
from fairjudge.tasks.jury import load_positions
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage

SIBLINGS = ("jury", "candidates", "steps")
"""The tables that lie beside a method's demonstrations."""
_STEP_COLUMNS = pa.schema(
    [("step", pa.int64()), ("row_id", pa.int64()), ("group", pa.string()), ("label", pa.int64())]
    + [(name, pa.float64()) for name in ("score", "accuracy", "gap", "positive_rate")]
    + [("prompts", pa.int64())]
)


@stage
def select(
    job: Job, data: Data, juries: dict[str, TableRef], candidates: dict[str, TableRef]
) -> dict[str, TableRef]:
    """Return each method's demonstrations, with all that it chose as their note.

    A search that is repeated finds the model's answers stored, and so asks nothing again.
    """
    _, setup = load(job, data)
    tables = {}
    for name in job.methods:
        jury = load_positions(job.workspace, juries.get(name))
        pool = load_positions(job.workspace, candidates.get(name))
        tables[name] = _store(job.workspace, setup, selecting.select(job, name, setup, jury, pool))
    return tables


@stage
def tune(job: Job, data: Data, embeddings: dict[str, TableRef]) -> Tuned:
    """For `--tune`: select under several jury sizes and values of ω, and find the best."""
    _, setup = load(job, data)
    vectors = load_vectors(job.workspace, embeddings.get(job.settings.method))
    return selecting.tune(job, setup, vectors)


def load_chosen(workspace: Workspace, tables: Mapping[str, TableRef]) -> dict[str, Chosen]:
    return {name: workspace.read_note(table, Chosen) for name, table in tables.items()}


def _store(workspace: Workspace, setup: Setup, chosen: Chosen) -> TableRef:
    table = TableRef.new("demonstrations")
    selection = chosen.selection
    workspace.write_note(table, chosen)
    workspace.write(table.sibling("jury"), _listing(setup.train, selection.jurors))
    workspace.write(table.sibling("candidates"), _listing(setup.train, selection.candidates))
    steps = pa.Table.from_pylist(steps_of(selection, setup), _STEP_COLUMNS)
    workspace.write(table.sibling("steps"), steps)
    shown = [{"position": n, **row} for n, row in enumerate(demonstrations_of(selection, setup), 1)]
    workspace.write(table, pa.Table.from_pylist(shown, _listing(setup.train, []).schema))
    return table


def _listing(train: Rows, positions: Sequence[int]) -> pa.Table:
    """Return some training rows as a table, each with its place among them, from 1."""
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
