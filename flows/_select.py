"""The main job: ingest → serialize → embed → jury → prune → select → evaluate → record."""

import re
import time
from pathlib import Path

from prefect import flow
from prefect.runtime import flow_run

from fairjudge.connectors._tracking import tracked_run
from fairjudge.connectors._workspace import Workspace
from fairjudge.settings import Settings
from fairjudge.tasks._embed import embed
from fairjudge.tasks._evaluate import evaluate
from fairjudge.tasks._ingest import ingest
from fairjudge.tasks._jury import build_jury, prune
from fairjudge.tasks._plan import plan
from fairjudge.tasks._record import Outcome, record
from fairjudge.tasks._select import select
from fairjudge.tasks._serialize import serialize
from fairjudge.tasks._stage import methods_of, uses_jury


def _run_name(settings: Settings | None = None) -> str:
    settings = settings or flow_run.parameters["settings"]
    # Prefect refuses names that hold any of these.
    return re.sub(r"[/%&><{}]", "_", f"{settings.method} on {Path(settings.source).name}")


@flow(name="fairjudge-select", flow_run_name=_run_name, persist_result=False)
def select_flow(settings: Settings) -> Path:
    """Choose demonstrations, evaluate them, and return the path of `result.json`."""
    started = time.time()
    data = serialize(settings, ingest(settings))
    job = plan(settings, data)
    name, tags = _run_name(settings), {"prefect_flow_run_id": str(flow_run.id)}
    with tracked_run(Workspace(settings.workspace), name, tags) as run_id:
        pools = None
        if uses_jury(settings):
            embeddings = embed(settings, data)
            jury = build_jury(settings, data, embeddings, job.sizes)
            pools = prune(settings, data, embeddings, jury, job.sizes.candidates)
        chosen = {method: select(settings, data, method, pools) for method in methods_of(settings)}
        measured = evaluate(settings, data, {name: c.demonstrations for name, c in chosen.items()})
        return record(settings, Outcome(run_id, started, data, job, pools, chosen, measured))
