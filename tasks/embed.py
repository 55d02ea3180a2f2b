"""Stage 3: turn the texts that the methods compare into vectors."""

import pyarrow as pa

from fairjudge.connectors.store.files import digest
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Floats
from fairjudge.fitting import selecting
from fairjudge.fitting.job import Job
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage


@stage
def embed(job: Job, data: Data) -> dict[str, TableRef]:
    """Return each method's table of embeddings. Methods that embed the same texts share one."""
    _, setup = load(job, data)
    tables = {}
    for name in data.methods_that_embed:
        step = job.methods[name].embed
        assert step
        row_ids, texts = step(setup)
        tables[name] = TableRef("embeddings", digest(row_ids.tolist(), texts, job.embedder.key))
        if not job.workspace.has(tables[name]):
            vectors = selecting.embed(job, texts)
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            job.workspace.write(tables[name], pa.table({"row_id": row_ids, "embedding": column}))
    return tables


def load_vectors(workspace: Workspace, table: TableRef | None) -> Floats:
    return workspace.read_matrix(table, "embedding") if table else selecting.NO_VECTORS
