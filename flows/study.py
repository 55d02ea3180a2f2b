"""A study: many runs that share their embeddings, scores and loaded models."""

import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from fairjudge.connectors.config.study_file import StudyCell, read_study
from fairjudge.connectors.models.language_models import MODEL_SETTINGS, close_models
from fairjudge.connectors.models.sources import look_in
from fairjudge.connectors.orchestration.artifacts import flow_run_tags, show_link
from fairjudge.connectors.orchestration.faults import is_disk_full
from fairjudge.connectors.orchestration.pools import GPU_STAGE, run_name, run_on_pool
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.runs import run_page, tracked_run
from fairjudge.errors import FairjudgeError
from fairjudge.flows.gpu_stage import Handoff, discarding
from fairjudge.flows.select import chain
from fairjudge.progress import say
from fairjudge.settings import Settings
from fairjudge.tasks.ingest import ingest
from fairjudge.tasks.serialize import serialize
from fairjudge.tasks.stage import working_in
from fairjudge.tasks.summarize import CellOutcome, summarize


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
) -> Path:
    """Run every cell, and return the path of `study.json`. With `pooled`, on the GPU pool."""
    look_in(module_folders)
    study = read_study(study_file, overrides)
    first = study.cells[0].settings
    workspace = Workspace(first.workspace)
    with (
        working_in(first),
        tracked_run(workspace, f"study {study.name}", flow_run_tags()) as run_id,
    ):
        show_link("mlflow-run", "Open this study in MLflow", run_page(workspace, run_id))
        cells = sorted(study.cells, key=lambda cell: _batch(cell, study.cells))
        outcomes = _fan_out(cells, run_id) if pooled else run_cells(first, cells, run_id)
        return summarize(study, dict(zip((c.key for c in cells), outcomes, strict=True)), run_id)


def _model_of(cell: StudyCell) -> str:
    return cell.settings.model_dump_json(include=MODEL_SETTINGS)


def _batch(cell: StudyCell, among: list[StudyCell]) -> tuple[int, int, int]:
    """Cells of one model, data set and seed share the most, so they run together, in file order."""
    model = next(i for i, other in enumerate(among) if other.model == cell.model)
    dataset = next(i for i, other in enumerate(among) if other.dataset == cell.dataset)
    return model, dataset, cell.settings.seed


def run_cells(settings: Settings, cells: list[StudyCell], parent_run_id: str) -> list[CellOutcome]:
    """A cell that fails does not stop the others. `settings` name the workspace."""
    outcomes, loaded = [], _model_of(cells[0])
    for number, cell in enumerate(cells, 1):
        if _model_of(cell) != loaded:
            close_models()
            loaded = _model_of(cell)
        say(f"Cell {number} of {len(cells)}: {cell.title}")
        try:
            named = _cell_flow.with_options(flow_run_name=run_name(cell.title))
            outcomes.append(CellOutcome(result=named(cell.settings, parent_run_id, cell.title)))
        except Exception as error:
            if is_disk_full(error):
                raise
            outcomes.append(CellOutcome(error=_described(error)))
            say(f"Cell {number} failed: {outcomes[-1].error}")
    return outcomes


@flow(name="fairjudge-study-cell", persist_result=False)
def _cell_flow(settings: Settings, parent_run_id: str, title: str) -> Path:
    started = time.time()
    return chain(
        settings, serialize(settings, ingest(settings)), started, cell=(parent_run_id, title)
    )


def _fan_out(cells: list[StudyCell], run_id: str) -> list[CellOutcome]:
    """Each batch is one run on the GPU pool, which whichever worker is free takes."""
    batches = [list(batch) for _, batch in groupby(cells, lambda cell: _batch(cell, cells))]
    handoffs = [Handoff(run_cells, batch[0].settings, (batch, run_id)) for batch in batches]
    jobs = [
        handoff.job(f"of {cell.dataset}, {cell.model}, seed {cell.settings.seed}")
        for handoff, (cell, *_) in zip(handoffs, batches, strict=True)
    ]
    outcomes: list[CellOutcome] = []
    with discarding(handoffs):
        faults = run_on_pool(GPU_STAGE, jobs, cells[0].settings.worker_wait)
        for batch, handoff, fault in zip(batches, handoffs, faults, strict=True):
            outcomes += [CellOutcome(error=str(fault))] * len(batch) if fault else handoff.result()
    return outcomes


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, FairjudgeError) else repr(error)
