"""The main job: ingest → serialize → embed → jury → prune → select → evaluate → record."""

import time
from collections.abc import Sequence
from pathlib import Path

from prefect import flow
from prefect.runtime import flow_run

from fairjudge.connectors.models.sources import look_in
from fairjudge.connectors.orchestration.artifacts import flow_run_tags, show_link
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.runs import run_page, tracked_run
from fairjudge.flows.gpu_stage import ModelStages
from fairjudge.pipeline.result import Outcome
from fairjudge.settings import Settings
from fairjudge.tasks.embed import embed
from fairjudge.tasks.evaluate import evaluate
from fairjudge.tasks.ingest import ingest
from fairjudge.tasks.jury import build_jury, prune
from fairjudge.tasks.plan import plan
from fairjudge.tasks.record import record
from fairjudge.tasks.select import select_each
from fairjudge.tasks.serialize import serialize
from fairjudge.tasks.stage import Data, uses_jury, working_in
from fairjudge.tasks.tune import tune


def _title(settings: Settings) -> str:
    return f"{settings.method} on {Path(settings.source).name}"


@flow(
    name="fairjudge-select",
    flow_run_name=lambda: run_name(
        _title(Settings.model_validate(flow_run.parameters["settings"]))
    ),
    persist_result=False,
)
def select_flow(
    settings: Settings, pooled: bool = False, module_folders: Sequence[str] = ()
) -> Path:
    """Choose demonstrations, evaluate them, and return the path of `result.json`.

    With `pooled`, the model's stages run on the GPU pool.
    """
    look_in(module_folders)
    with working_in(settings):
        started = time.time()
        return chain(settings, serialize(settings, ingest(settings)), started, pooled=pooled)


def chain(
    settings: Settings,
    data: Data,
    started: float,
    *,
    pooled: bool = False,
    cell: tuple[str, str] | None = None,
) -> Path:
    """The stages after `serialize`. `cell` is a study's MLflow run, and this run's name in it."""
    workspace, on_gpu = Workspace(settings.workspace), ModelStages(pooled)
    sizes = plan(settings, data).sizes
    tags = flow_run_tags() | ({"mlflow.parentRunId": cell[0]} if cell else {})
    with tracked_run(workspace, cell[1] if cell else _title(settings), tags) as run_id:
        show_link("mlflow-run", "Open this run in MLflow", run_page(workspace, run_id))
        pools = tuned = None
        if uses_jury(settings):
            embeddings = on_gpu(embed, settings, data)
            if settings.tune:
                tuned = on_gpu(tune, settings, data, embeddings)
                best = {"omega": tuned.best.omega, "jury_size": tuned.best.jury_size}
                settings = settings.model_copy(update=best)
                sizes = plan(settings, data).sizes
            jury = build_jury(settings, data, embeddings, sizes)
            pools = prune(settings, data, embeddings, jury, sizes.candidates)
        chosen = on_gpu(select_each, settings, data, pools)
        tables = {name: one.demonstrations for name, one in chosen.items()}
        measured = on_gpu(evaluate, settings, data, tables)
        outcome = Outcome(run_id, started, data, sizes, tuned, pools, chosen, measured)
        return record(settings, outcome, register=cell is None)
