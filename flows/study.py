"""A study: many runs that share their embeddings, scores and loaded models."""

import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from fairjudge.addresses import Place
from fairjudge.connectors.config.study_file import StudyCell, read_study
from fairjudge.connectors.models.opening import model_identity
from fairjudge.connectors.orchestration.artifacts import flow_run_tags, show_link
from fairjudge.connectors.orchestration.faults import is_disk_full
from fairjudge.connectors.orchestration.pools import GPU_STAGE, run_name, run_on_pool
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.tracking.entries import CellOfStudy
from fairjudge.connectors.tracking.runs import run_page, tracked_run
from fairjudge.errors import FairjudgeError, InputError
from fairjudge.fitting.job import Job
from fairjudge.flows.select import select_and_record
from fairjudge.progress import say
from fairjudge.settings import Settings
from fairjudge.tasks.handoff import Handoff, discarding
from fairjudge.tasks.ingest import ingest
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.serialize import serialize
from fairjudge.tasks.study import summarize
from fairjudge.tasks.study_files import CellOutcome


@flow(
    name="fairjudge-study",
    flow_run_name=lambda: run_name(f"study {Path(flow_run.parameters['study_file']).stem}"),
    persist_result=False,
)
def study_flow(
    study_file: Path,
    overrides: dict[str, Any],
    pooled: bool = False,
    module_folders: Sequence[str] = (),
    sent: str | None = None,
) -> Place:
    """Run every cell, and return the path of `study.json`. With `pooled`, on the GPU pool."""
    with opening_once(sent):
        study = read_study(study_file, overrides)
    with (
        open_job(study.cells[0].settings, [*module_folders, *study.module_folders], sent) as job,
        tracked_run(job.workspace, f"study {study.name}", flow_run_tags()) as run_id,
    ):
        show_link("mlflow-run", "Open this study in MLflow", run_page(job.workspace, run_id))
        cells = sorted(study.cells, key=lambda cell: _batch(cell, study.cells))
        outcomes = (_fan_out if pooled else run_cells)(job, cells, study.name, run_id)
        by_key = {cell.key: outcome for cell, outcome in zip(cells, outcomes, strict=True)}
        return summarize(job.workspace, study, by_key, run_id)


def _batch(cell: StudyCell, among: list[StudyCell]) -> tuple[int, int, int]:
    """Cells of one model, data set and seed share the most, so they run together, in file order."""
    model = next(i for i, other in enumerate(among) if other.model == cell.model)
    dataset = next(i for i, other in enumerate(among) if other.dataset == cell.dataset)
    return model, dataset, cell.settings.seed


def run_cells(
    job: Job, cells: list[StudyCell], study: str, parent_run_id: str
) -> list[CellOutcome]:
    """Each cell as a subflow that shares `job`'s open models. One that fails stops no other."""

    # Inside this function, because Prefect would store a job that was a flow's parameter.
    @flow(name="fairjudge-study-cell", persist_result=False)
    def cell_flow(settings: Settings, title: str) -> Place:
        own, started = job.with_settings(settings), time.time()
        if own.settings.method != settings.method:
            raise InputError(
                f"{settings.method} needs {{{{examples}}}} in {settings.prompt}. Add it."
            )
        data = serialize(own, ingest(own))
        return select_and_record(own, data, started, cell=CellOfStudy(study, parent_run_id, title))

    outcomes, loaded = [], model_identity(cells[0].settings)
    for number, cell in enumerate(cells, 1):
        if model_identity(cell.settings) != loaded:
            job.models.close_language_models()
            loaded = model_identity(cell.settings)
        say(f"Cell {number} of {len(cells)}: {cell.title}")
        try:
            named = cell_flow.with_options(flow_run_name=run_name(cell.title))
            outcomes.append(CellOutcome(result=named(cell.settings, cell.title)))
        except Exception as error:
            if is_disk_full(error):
                raise
            outcomes.append(CellOutcome(error=_described(error)))
            say(f"Cell {number} failed: {outcomes[-1].error}")
    return outcomes


def _fan_out(job: Job, cells: list[StudyCell], study: str, run_id: str) -> list[CellOutcome]:
    """Each batch is one run on the GPU pool, which whichever worker is free takes."""
    batches = [list(batch) for _, batch in groupby(cells, lambda cell: _batch(cell, cells))]
    handoffs = [Handoff(run_cells, job, (batch, study, run_id)) for batch in batches]
    runs = [
        handoff.pool_run(f"of {cell.dataset}, {cell.model}, seed {cell.settings.seed}")
        for handoff, (cell, *_) in zip(handoffs, batches, strict=True)
    ]
    outcomes: list[CellOutcome] = []
    with discarding(handoffs):
        faults = run_on_pool(GPU_STAGE, runs, job.settings.worker_wait)
        for batch, handoff, fault in zip(batches, handoffs, faults, strict=True):
            outcomes += [CellOutcome(error=str(fault))] * len(batch) if fault else handoff.result()
    return outcomes


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, FairjudgeError) else repr(error)
