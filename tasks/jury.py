"""Stage 4: seat the jury, the labelled rows on which demonstrations are tried."""

import numpy as np
import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Ints
from fairjudge.fitting.job import Job
from fairjudge.fitting.selecting import NO_ROWS
from fairjudge.settings import Settings
from fairjudge.settings.declaring import Role
from fairjudge.tasks.embed import load_vectors
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage

_WITHOUT_EFFECT = {*Settings.names(Role.NO_RESULT), "model", "omega"}
"""The settings that change neither a jury nor its candidates."""


@stage
def jury(job: Job, data: Data, embeddings: dict[str, TableRef]) -> dict[str, TableRef]:
    """Return each method's jury, as positions among the training rows."""
    _, setup = load(job, data)
    settings = job.settings.model_dump(mode="json", exclude=_WITHOUT_EFFECT)
    tables = {}
    for name in data.methods_with_jury:
        step = job.methods[name].jury
        assert step
        tables[name] = TableRef.of("jury", name, data.texts, embeddings.get(name), settings)
        if not job.workspace.has(tables[name]):
            jurors = step(setup, load_vectors(job.workspace, embeddings.get(name)))
            job.workspace.write(tables[name], pa.table({"position": jurors}))
    return tables


def load_positions(workspace: Workspace, table: TableRef | None) -> Ints:
    return np.array(workspace.read(table)["position"]) if table else NO_ROWS
