"""`fairjudge.run`, `inspect`, `study` and `refresh`."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairjudge.connectors.config.study_file import locate_study, read_study
from fairjudge.connectors.config.task_file import SUFFIXES, read_task
from fairjudge.connectors.models.embedders import open_embedder
from fairjudge.connectors.models.language_models import LocalModel, open_model
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.models.sources import look_in
from fairjudge.connectors.orchestration.embedded import require_server, run_here
from fairjudge.connectors.orchestration.pools import SELECT, STUDY, PoolRun, run_on_pool
from fairjudge.connectors.store.files import replacing, require_writable
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.errors import InputError
from fairjudge.flows.refresh import refresh_flow, refresh_settings
from fairjudge.flows.select import select_flow
from fairjudge.flows.study import study_flow
from fairjudge.methods.registry import METHODS
from fairjudge.operations.study_cost import describe_study_cost, study_cost
from fairjudge.pipeline.columns import shown_columns
from fairjudge.pipeline.cost import describe_data, describe_estimate, time_here
from fairjudge.pipeline.problem import concept_model
from fairjudge.pipeline.wording import template_for
from fairjudge.progress import say
from fairjudge.settings import Options, Settings
from fairjudge.settings.parsing import parse
from fairjudge.tasks.ingest import ingest, summary_of
from fairjudge.tasks.plan import plan
from fairjudge.tasks.serialize import serialize
from fairjudge.tasks.stage import Data, load_split, methods_of, working_in


def run(source: Any, *, deployed: bool = False, **settings: Any) -> dict[str, Any]:
    """Choose demonstrations for `source`, evaluate them, and return the content of `result.json`.

    `source` is a built-in data set's name, a data file, a task file, or a pandas or Polars frame.
    `settings` are the fields of `fairjudge.Settings`. Unusable input raises `InputError` before any
    model is loaded. Progress goes to standard error. With `deployed`, the work pools do the work.
    """
    with _job(source, settings) as job:
        if deployed:
            require_server()
        # The same stages open the flow. Running them first puts errors and the cost ahead of the
        # start of Prefect's server; the flow then finds their tables stored.
        found = _survey(job, serialize.fn(job, ingest.fn(job)), timed=not deployed)
        _check_models(job, found["label_words"])
        if job.out:
            require_writable(job.out, "--out")
        warnings = [f"Warning: {warning}" for warning in found["warnings"]]
        say("\n".join([*describe_data(found), *warnings, *describe_estimate(found["estimate"])]))
        if not deployed:
            return _read(run_here(select_flow, job))
        out = job.out or job.workspace / "runs" / uuid.uuid4().hex
        given = job.model_dump(mode="json", exclude_defaults=True) | {"out": str(out)}
        name = f"{job.method} on {Path(job.source).name}"
        _on_the_pools(
            SELECT, PoolRun(name, {"settings": given, "module_folders": look_in([])}), job
        )
        return _read(out / "result.json")


def study(
    file: str | os.PathLike[str], *, dry_run: bool = False, deployed: bool = False, **settings: Any
) -> dict[str, Any]:
    """Run a study file, or a shipped study by name, and return the content of `study.json`.

    `settings` replace the file's in every cell; `out` is the study's own folder. A cell that fails is
    listed under `failed`. With `dry_run`, nothing is run and the cost is returned.
    """
    path = locate_study(Path(file))
    planned = read_study(path, settings)
    first = planned.cells[0].settings
    with working_in(first):
        if deployed:
            require_server()
        cost = study_cost(planned, timed=not deployed)
        if sum(problem["cells"] for problem in cost["problems"]) == cost["cells"]:
            raise InputError(cost["problems"][0]["error"])
        if dry_run:
            return cost
        if all(model["error"] for model in cost["models"]):
            raise InputError(cost["models"][0]["error"])
        require_writable(planned.out, "--out")
        say("\n".join(describe_study_cost(cost)))
        overrides = first.model_dump(mode="json", include={*settings, "workspace"})
        overrides["out"] = str(planned.out)
        if not deployed:
            return _read(run_here(study_flow, path, overrides))
        given = {
            "study_file": str(path),
            "overrides": overrides,
            "module_folders": look_in([str(Path.cwd())]),
        }
        _on_the_pools(STUDY, PoolRun(f"study {planned.name}", given), first)
        return _read(planned.out / "study.json")


def refresh(task_file: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
    """Rerun a task in this process if its source has changed, and put the result through the gate.

    Returns `decision` (`unchanged`, `promoted` or `refused`), `reason` and both sides' figures.
    """
    path = Path(task_file).expanduser().resolve()
    job = refresh_settings(path, settings)
    overrides = job.model_dump(mode="json", include={*settings, "workspace"})
    return run_here(refresh_flow, path, overrides)


def _read(path: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(path.read_bytes())
    return document


def _on_the_pools(deployment: str, job: PoolRun, settings: Settings) -> None:
    say("Handed to the work pools. Prefect's UI shows the progress; Ctrl-C cancels it.")
    [fault] = run_on_pool(deployment, [job], settings.worker_wait)
    if fault:
        raise fault


def _check_models(settings: Settings, label_words: list[str]) -> None:
    if isinstance(model := open_model(settings), ServerModel):
        model.check_labels(label_words)
    methods = [METHODS[name] for name in methods_of(settings)]
    if any(method.uses_jury or method.uses_embedder for method in methods):
        open_embedder(settings)
    if "fairicl" in methods_of(settings):
        concept_model(settings)


def inspect(
    source: Any, *, write_task: str | os.PathLike[str] | None = None, **settings: Any
) -> dict[str, Any]:
    """What `run` would read, show the model and cost. No weights are loaded.

    With `write_task`, the settings are also written there as a task file to edit.
    """
    with _job(source, settings) as job:
        data = serialize.fn(job, ingest.fn(job))
        found = _survey(job, data)
        if write_task:
            shown = {"feature": found["shown_columns"]}
            write_task(Path(write_task).expanduser(), job, shown)
            say(f"Wrote {write_task}")
        return found


@contextmanager
def _job(source: Any, settings: dict[str, Any]) -> Iterator[Settings]:
    if not isinstance(source, str | os.PathLike):
        source = _stored_frame(source, parse(Options, settings))
    values = {"source": os.fspath(source)}
    if Path(source).suffix.lower() in SUFFIXES:
        values = read_task(Path(source).expanduser())
    job = parse(Settings, values | settings)
    with working_in(job):
        yield job


def _stored_frame(frame: Any, settings: Options) -> Path:
    """Stages pass references, so a frame becomes a file in the workspace."""
    grid = read_frame(frame)
    path = Workspace(settings.workspace).root / "frames" / f"frame-{grid.digest()}.parquet"
    with replacing(path) as partial:
        pq.write_table(pa.table(grid.columns), partial)
    return path


def _survey(settings: Settings, data: Data, *, timed: bool = True) -> dict[str, Any]:
    job, workspace = plan.fn(settings, data), Workspace(settings.workspace)
    train, template = load_split(workspace, data, "train"), template_for(settings, data.rows)
    shown = min(2, settings.k) * METHODS[settings.method].shots
    estimate = job.estimate
    if (
        timed
        and estimate["tokenizer_used"]
        and isinstance(model := open_model(settings), LocalModel)
    ):
        estimate |= time_here(model, estimate["tokens"])
    return {
        **summary_of(workspace, data.rows),
        "shown_columns": list(shown_columns(settings, data.rows)),
        "label_words": list(template.labels),
        "example": workspace.read(data.texts, ["text"])["text"][0].as_py(),
        "prompt": template.prompt(train.examples(range(shown))).fill(train.texts[-1]),
        "estimate": estimate,
        "warnings": workspace.read_note(data.texts)["warnings"] + job.sizes.warnings,
    }
