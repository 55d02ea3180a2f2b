"""Stage 5: cut the training rows down to the candidates, which may become demonstrations."""

import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.fitting.job import Job
from fairjudge.tasks.embed import load_vectors
from fairjudge.tasks.jury import load_positions
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage


@stage
def prune(
    job: Job, data: Data, embeddings: dict[str, TableRef], juries: dict[str, TableRef]
) -> dict[str, TableRef]:
    """Return each method's candidates, as positions among the training rows."""
    _, setup = load(job, data)
    tables = {}
    for name, jury in juries.items():
        step = job.methods[name].prune
        assert step
        tables[name] = TableRef.of("candidates", jury)
        if not job.workspace.has(tables[name]):
            vectors = load_vectors(job.workspace, embeddings.get(name))
            candidates = step(setup, vectors, load_positions(job.workspace, jury))
            job.workspace.write(tables[name], pa.table({"position": candidates}))
    return tables
