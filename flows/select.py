"""The flow of `fit` and `run`: ingest → serialize → embed → jury → prune → select → evaluate.

Each stage is a task in `tasks/`, which loads its input, calls plain code in `fitting/`, and stores
what that gives. `fitting/in_memory.py` takes the same steps without Prefect.

The stages from `embed` to `select` call the steps of a `Method`: for `fit` that is `BLEND` in
`model/blend/__init__.py`, and for `run` it is `JUDGE` in `judge/judge.py`.
"""

import time
from collections.abc import Sequence

from prefect import flow
from prefect.runtime import flow_run

from fairjudge.addresses import Place
from fairjudge.connectors.orchestration.artifacts import flow_run_tags, show_link
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.tracking.entries import CellOfStudy
from fairjudge.connectors.tracking.runs import run_page, tracked_run
from fairjudge.fitting.job import Job, title_of
from fairjudge.settings import Settings
from fairjudge.tasks.embed import embed
from fairjudge.tasks.evaluate import evaluate
from fairjudge.tasks.handoff import GpuStages
from fairjudge.tasks.ingest import ingest, with_defaults_for
from fairjudge.tasks.jury import jury
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.prune import prune
from fairjudge.tasks.record import Run, record
from fairjudge.tasks.select import select, tune
from fairjudge.tasks.serialize import Data, serialize


def _name() -> str:
    return run_name(title_of(Settings.model_validate(flow_run.parameters["settings"])))


@flow(name="fairjudge-select", flow_run_name=_name, persist_result=False)
def select_flow(
    settings: Settings,
    pooled: bool = False,
    module_folders: Sequence[str] = (),
    sent: str | None = None,
) -> Place:
    """Make a classifier, evaluate it, and return the path of `result.json`.

    With `pooled`, the model's stages run on the GPU pool. `sent` has copies of the caller's files.
    """
    with open_job(settings, module_folders, sent) as job:
        started = time.time()
        rows = ingest(job)  # Stored already, if the command has checked the job.
        job = with_defaults_for(job, rows, pooled=pooled)
        data = serialize(job, rows)
        return select_and_record(job, data, started, pooled=pooled)


def select_and_record(
    job: Job, data: Data, started: float, *, pooled: bool = False, cell: CellOfStudy | None = None
) -> Place:
    """Run the stages after `serialize`. One that none of the job's methods has is skipped."""
    on_gpu = GpuStages(data.stages_with_model if pooled else [])
    tags = flow_run_tags() | ({"mlflow.parentRunId": cell.study_run_id} if cell else {})
    with tracked_run(job.workspace, cell.title if cell else job.long_title, tags) as run_id:
        show_link("mlflow-run", "Open this run in MLflow", run_page(job.workspace, run_id))

        embeddings = {}
        if data.methods_that_embed:
            embeddings = on_gpu(embed, job, data)
        tuned = None
        if job.settings.tune:
            tuned = on_gpu(tune, job, data, embeddings)
            job = tuned.applied_to(job)
        juries = jury(job, data, embeddings) if data.methods_with_jury else {}
        candidates = prune(job, data, embeddings, juries) if juries else {}
        demonstrations = on_gpu(select, job, data, juries, candidates)
        metrics = on_gpu(evaluate, job, data, demonstrations)
        run = Run(run_id, started, data, embeddings, tuned, demonstrations, metrics)
        return record(job, run, cell)
