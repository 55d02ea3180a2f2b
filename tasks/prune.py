"""Stage 5: cut the training rows down to the candidates, which may become demonstrations."""

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.fitting.job import Job
from fairjudge.tasks.embed import load_vectors
from fairjudge.tasks.jury import listing, load_positions
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage


@stage
def prune(
    job: Job, data: Data, embeddings: dict[str, TableRef], juries: dict[str, TableRef]
) -> dict[str, TableRef]:
    """Returns each method's candidates."""
    workspace, (_, setup) = job.workspace, load(job, data)
    tables = {}
    for name, jury in juries.items():
        step = job.methods[name].prune
        assert step
        tables[name] = TableRef.of("candidates", jury, job.settings.candidates)
        if not workspace.has(tables[name]):
            vectors = load_vectors(workspace, embeddings, name)
            candidates = step(setup, vectors, load_positions(workspace, jury, setup.train))
            workspace.write(tables[name], listing(setup.train, candidates))
    return tables
