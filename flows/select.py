"""The main job: ingest → serialize → embed → jury → prune → select → evaluate → record."""

import time
from collections.abc import Sequence

from prefect import flow
from prefect.runtime import flow_run

from fairjudge.addresses import Place
from fairjudge.connectors.orchestration.artifacts import flow_run_tags, show_link
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.tracking.runs import run_page, tracked_run
from fairjudge.pipeline.record.result import Outcome
from fairjudge.pipeline.records import CellOfStudy, Data
from fairjudge.settings import Settings
from fairjudge.tasks.evaluate import evaluate
from fairjudge.tasks.handoff import ModelStages
from fairjudge.tasks.ingest import ingest
from fairjudge.tasks.job import Job, open_job, title_of
from fairjudge.tasks.plan import plan
from fairjudge.tasks.record import record
from fairjudge.tasks.select import build_jury, embed, prune, select_each, tune
from fairjudge.tasks.serialize import serialize


@flow(
    name="fairjudge-select",
    flow_run_name=lambda: run_name(
        title_of(Settings.model_validate(flow_run.parameters["settings"]))
    ),
    persist_result=False,
)
def select_flow(
    settings: Settings,
    pooled: bool = False,
    module_folders: Sequence[str] = (),
    sent: str | None = None,
) -> Place:
    """Choose demonstrations, evaluate them, and return the path of `result.json`.

    With `pooled`, the model's stages run on the GPU pool. `sent` has copies of the caller's files.
    """
    with open_job(settings, module_folders, sent) as job:
        started = time.time()
        data = serialize(job, ingest(job))
        return select_and_record(job, data, started, pooled=pooled)


def select_and_record(
    job: Job,
    data: Data,
    started: float,
    *,
    pooled: bool = False,
    cell: CellOfStudy | None = None,
) -> Place:
    """The stages after `serialize`. A study's runs are nested in its own, and are not registered."""
    on_gpu, tags = ModelStages(pooled), flow_run_tags()
    if cell:
        tags["mlflow.parentRunId"] = cell.study_run_id
    sizes = plan(job, data)
    with tracked_run(job.workspace, cell.title if cell else job.long_title, tags) as run_id:
        show_link("mlflow-run", "Open this run in MLflow", run_page(job.workspace, run_id))
        search = tuned = None
        if job.uses_jury:
            embeddings = on_gpu(embed, job, data)
            if job.settings.tune:
                tuned = on_gpu(tune, job, data, embeddings)
                job = job.changed(omega=tuned.best.omega, jury_size=tuned.best.jury_size)
                sizes = plan(job, data)
            jury = build_jury(job, data, embeddings, sizes)
            search = prune(job, data, embeddings, jury, sizes.candidates)
        chosen = on_gpu(select_each, job, data, search)
        tables = {name: one.demonstrations for name, one in chosen.items()}
        measured = on_gpu(evaluate, job, data, tables, search)
        outcome = Outcome(run_id, started, data, sizes, tuned, search, chosen, measured)
        return record(job, outcome, cell)
