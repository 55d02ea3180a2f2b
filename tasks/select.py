"""Stage 6: let each method choose its demonstrations, and fit its threshold or its head."""

from collections.abc import Mapping

import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.fitting import selecting
from fairjudge.fitting.job import Job
from fairjudge.fitting.result import demonstrations_of, steps_of
from fairjudge.fitting.selecting import Chosen, Tuned
from fairjudge.model.problem import Setup
from fairjudge.tasks.embed import load_vectors
from fairjudge.tasks.jury import listing, load_positions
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
    """Returns each method's demonstrations, with all that it chose as their note.

    A search that is repeated finds the model's answers stored, and so asks nothing again.
    """
    workspace, (_, setup) = job.workspace, load(job, data)
    tables = {}
    for name in job.methods:
        jury = load_positions(workspace, juries.get(name), setup.train)
        pool = load_positions(workspace, candidates.get(name), setup.train)
        tables[name] = _store(workspace, setup, selecting.select(job, name, setup, jury, pool))
    return tables


@stage
def tune(job: Job, data: Data, embeddings: dict[str, TableRef]) -> Tuned:
    """For `--tune`: select under several jury sizes and values of ω, and find the best."""
    _, setup = load(job, data)
    return selecting.tune(job, setup, load_vectors(job.workspace, embeddings, job.settings.method))


def load_chosen(workspace: Workspace, tables: Mapping[str, TableRef]) -> dict[str, Chosen]:
    return {name: workspace.read_note(table, Chosen) for name, table in tables.items()}


def _store(workspace: Workspace, setup: Setup, chosen: Chosen) -> TableRef:
    table, selection = TableRef.new("demonstrations"), chosen.selection
    workspace.write_note(table, chosen)
    workspace.write(table.sibling("jury"), listing(setup.train, selection.jurors))
    workspace.write(table.sibling("candidates"), listing(setup.train, selection.candidates))
    steps = pa.Table.from_pylist(steps_of(selection, setup), _STEP_COLUMNS)
    workspace.write(table.sibling("steps"), steps)
    shown = [{"position": n, **row} for n, row in enumerate(demonstrations_of(selection, setup), 1)]
    workspace.write(table, pa.Table.from_pylist(shown, listing(setup.train, []).schema))
    return table
