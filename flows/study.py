"""A study: many runs that share their embeddings, scores and loaded models."""

import time
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from fairjudge.addresses import Place
from fairjudge.connectors.config.study_file import StudyCell, read_study
from fairjudge.connectors.models.opening import model_identity
from fairjudge.connectors.orchestration.artifacts import flow_run_tags, show_link
from fairjudge.connectors.orchestration.faults import disclosed, is_disk_full
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.tracking.entries import CellOfStudy
from fairjudge.connectors.tracking.runs import run_page, tracked_run
from fairjudge.errors import FairjudgeError, InputError
from fairjudge.fitting.job import Job
from fairjudge.flows.select import select_and_record
from fairjudge.progress import say
from fairjudge.settings import Settings
from fairjudge.settings.field_types import AbsolutePlace
from fairjudge.tasks.handoff import call_on_pool
from fairjudge.tasks.ingest import ingest
from fairjudge.tasks.opening import open_job, reading_privately
from fairjudge.tasks.serialize import serialize
from fairjudge.tasks.study import summarize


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
    """Run every cell, and return the path of `study.json`.

    With `pooled`, each batch of cells goes to whichever worker of the GPU pool is free.
    """
    with opening_once(sent):
        study = read_study(study_file, overrides)
    with (
        reading_privately(*(cell.settings for cell in study.cells), sent=sent),
        open_job(study.cells[0].settings, [*module_folders, *study.module_folders], sent) as job,
        tracked_run(job.workspace, f"study {study.name}", flow_run_tags()) as run_id,
    ):
        show_link("mlflow-run", "Open this study in MLflow", run_page(job.workspace, run_id))
        batches = study.batches()
        if not pooled:
            errors = run_cells(job, list(chain(*batches.values())), study.name, study.out, run_id)
            return summarize(job.workspace, study, errors, run_id)
        calls = {name: (cells, study.name, study.out, run_id) for name, cells in batches.items()}
        errors = {}
        for cells, reply in zip(batches.values(), call_on_pool(run_cells, job, calls), strict=True):
            has_failed = isinstance(reply, FairjudgeError)
            errors |= {cell.key: str(reply) for cell in cells} if has_failed else reply
        return summarize(job.workspace, study, errors, run_id)


def run_cells(
    job: Job, cells: list[StudyCell], study: str, out: AbsolutePlace, run_id: str
) -> dict[str, str]:
    """Run each cell as a subflow that shares `job`'s open models, and return the errors by cell."""

    # Inside this function, because Prefect would store a job that was a flow's parameter.
    @flow(name="fairjudge-study-cell", persist_result=False)
    def cell_flow(settings: Settings, title: str) -> Place:
        started = time.time()
        cell_job = job.with_settings(settings)
        if cell_job.settings.method != settings.method:
            raise InputError(
                f"{settings.method} needs {{{{examples}}}} in {settings.prompt}. Add it."
            )
        data = serialize(cell_job, ingest(cell_job))
        return select_and_record(cell_job, data, started, cell=CellOfStudy(study, run_id, title))

    errors = {}
    loaded_model = model_identity(cells[0].settings)
    for number, cell in enumerate(cells, 1):
        if model_identity(cell.settings) != loaded_model:
            job.models.close_language_models()
            loaded_model = model_identity(cell.settings)
        say(f"Cell {number} of {len(cells)}: {cell.title}")
        settings = cell.settings.model_copy(update={"out": cell.folder_in(out)})
        try:
            with reading_privately(settings):
                cell_flow.with_options(flow_run_name=run_name(cell.title))(settings, cell.title)
        except Exception as raised:
            error = disclosed(raised)
            if is_disk_full(error):
                raise
            errors[cell.key] = str(error) if isinstance(error, FairjudgeError) else repr(error)
            say(f"Cell {number} failed: {errors[cell.key]}")
    return errors
