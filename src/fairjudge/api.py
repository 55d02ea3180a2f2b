"""`fairjudge.run` and its siblings, one for each command."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairjudge.addresses import Place
from fairjudge.connectors.config.study_file import locate_study, read_study
from fairjudge.connectors.config.task_file import (
    is_task_file,
    path_of_yaml,
    read_task,
    write_task_file,
)
from fairjudge.connectors.models.sources import with_callables_named
from fairjudge.connectors.orchestration.embedded import require_server, run_here
from fairjudge.connectors.orchestration.server_start import start_server_soon
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.privacy import private_folder
from fairjudge.connectors.store.run_folder import STUDY_FILES, require_safe_to_write
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.connectors.tracking.runs import open_experiment, tracking_uri
from fairjudge.errors import InputError
from fairjudge.fitting.defaults import spelled_out, with_fit_defaults
from fairjudge.fitting.inspection import check_models, inspect_job
from fairjudge.fitting.job import Job
from fairjudge.flows.audit import audit_flow
from fairjudge.flows.refresh import refresh_flow
from fairjudge.flows.select import select_flow
from fairjudge.flows.study import study_flow
from fairjudge.operations.deployed import run_deployed, study_deployed
from fairjudge.operations.study_cost import study_cost
from fairjudge.progress import say
from fairjudge.refreshing.state import refresh_settings
from fairjudge.report.notebook import ShownResult
from fairjudge.report.survey import describe_job, describe_study_cost
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.declaring import parse
from fairjudge.tasks.audit import audit_workspace, checked_ahead
from fairjudge.tasks.ingest import ingest_ahead, table_unstored
from fairjudge.tasks.opening import open_job, reading_privately


def run(source: Any, *, deployed: bool = False, **settings: Any) -> dict[str, Any]:
    """Choose demonstrations for `source`, evaluate them, and return the content of `result.json`.

    `source` is a built-in data set's name, a data file, a task file, or a pandas or Polars frame.
    `settings` are the fields of `fairjudge.Settings`. Unusable input raises `InputError` before any
    model is loaded. Progress goes to standard error. With `deployed`, the work pools do the work.
    """
    with _job_for(source, _named(settings, deployed), deployed) as given:
        if deployed:
            require_server()
        else:
            start_server_soon()
            tracking_uri(given.workspace)
        # Faults and the cost show before Prefect's server is up.
        job, table = ingest_ahead(given, pooled=deployed)
        inspection = inspect_job(job, table)
        check_models(job, inspection)
        chosen = job.settings
        if chosen.out:
            inputs = [chosen.source, chosen.unlabelled, chosen.prompt, chosen.swap]
            require_safe_to_write(chosen.out, inputs)
        say("\n".join(describe_job(chosen, inspection, with_warnings=chosen.defaults == "run")))
        if deployed:
            return ShownResult(_read(run_deployed(job)))
        open_experiment(job.workspace)
        folders = job.models.module_folders
        return ShownResult(_read(run_here(select_flow, settings=chosen, module_folders=folders)))


def fit(source: Any, *, deployed: bool = False, **settings: Any) -> dict[str, Any]:
    """Make the best fair classifier that the labels allow, and return the content of `result.json`.

    It is `run` with other defaults, some of them chosen for the table and the machine. They may
    improve between releases. Only `label` and `group` are needed, and most labels may be empty.
    """
    return run(source, deployed=deployed, **settings | {"defaults": "fit"})


def audit(source: Any, **settings: Any) -> dict[str, Any]:
    """Measure answers that already exist, from any system, and return the content of `result.json`.

    `source` is a data file, a task file or a frame. Name the answers with `prediction` and the
    protected column with `group`; `label`, `max_gap` and `by` are optional. With a `classifier` or a
    `prompt`, that gives the answers, and is put to the swap test.
    """
    with ExitStack() as stack:
        if not isinstance(source, str | os.PathLike):
            source = _stored_frame(source, stack)
        values, folders = _settings_of(source)
        given = parse(AuditSettings, values | _named(settings))
        workspace = stack.enter_context(audit_workspace(given))
        stack.enter_context(checked_ahead(given, folders))
        open_experiment(workspace)  # While Prefect's server starts.
        overrides = given.model_dump(mode="json")
        path = run_here(audit_flow, task_file=None, overrides=overrides, module_folders=folders)
    return ShownResult(_read(path))


def study(
    file: str | os.PathLike[str], *, dry_run: bool = False, deployed: bool = False, **settings: Any
) -> dict[str, Any]:
    """Run a study file, or a shipped study by name, and return the content of `study.json`.

    `settings` replace the file's in every cell; `out` is the study's own folder. A cell that fails is
    listed under `failed`. With `dry_run`, nothing is run and the cost is returned.
    """
    path = locate_study(path_of_yaml(file, "study"))
    settings = _named(settings, deployed)
    planned = read_study(path, settings)
    first = planned.cells[0].settings
    every_run = [cell.settings for cell in planned.cells]
    with reading_privately(*every_run), open_job(first, planned.module_folders) as job:
        if deployed:
            require_server()
        cost = study_cost(job, planned, opens_models=not deployed)
        if sum(problem["cells"] for problem in cost["problems"]) == cost["cells"]:
            raise InputError(cost["problems"][0]["error"])
        if dry_run:
            return cost
        if all(model["error"] for model in cost["models"]):
            raise InputError(cost["models"][0]["error"])
        require_safe_to_write(planned.out, {run.source for run in every_run}, STUDY_FILES)
        say("\n".join(describe_study_cost(cost)))
        overrides = first.model_dump(mode="json", include={*settings, "workspace"})
        overrides["out"] = str(planned.out)
        if not deployed:
            return _read(run_here(study_flow, study_file=path, overrides=overrides))
        return _read(study_deployed(job, path, planned, overrides))


def refresh(task_file: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
    """Rerun a task in this process if its source has changed, and put the result through the gate.

    Returns `decision` (`unchanged`, `promoted`, `waiting` or `refused`), `reason` and the figures.
    """
    path = path_of_yaml(task_file, "task").resolve()
    overrides = refresh_settings(path, _named(settings)).model_dump(
        mode="json", include={*settings, "workspace"}
    )
    outcome: dict[str, Any] = run_here(refresh_flow, task_file=path, overrides=overrides)
    return outcome


def _named(settings: dict[str, Any], deployed: bool = False) -> dict[str, Any]:
    if deployed and any(map(callable, settings.values())):
        raise InputError(
            "A worker cannot reach a callable of this process. Put it in a module, and name it as "
            "python:module:function."
        )
    return with_callables_named(settings)


def _read(path: Place) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(path.read_bytes())
    return document


def inspect(
    source: Any, *, write_task: str | os.PathLike[str] | None = None, **settings: Any
) -> dict[str, Any]:
    """What `run` would read, show the model and cost. No weights are loaded.

    With `write_task`, the settings are also written there as a task file to edit, and a frame's
    rows beside it as a Parquet file.
    """
    if write_task and not isinstance(source, str | os.PathLike):  # The task must find its rows.
        rows = Path(write_task).expanduser().with_suffix(".parquet")
        if rows.exists():
            raise InputError(f"{rows} already exists. Remove it, or give write_task another name.")
        pq.write_table(pa.table(read_frame(source).columns), rows)
        source = rows
    with _job_for(source, _named(settings)) as given:
        table = table_unstored(given)
        job = with_fit_defaults(given, table.facts)
        inspection = inspect_job(job, table)
        if write_task:
            shown = {} if job.settings.row_format else {"feature": inspection["shown_columns"]}
            write_task_file(
                Path(write_task).expanduser(), spelled_out(job.settings, table.facts), shown
            )
            say(f"Wrote {write_task}")
        return dict(inspection)


@contextmanager
def _job_for(source: Any, settings: dict[str, Any], deployed: bool = False) -> Iterator[Job]:
    """`source` is a built-in data set's name, a data file, a task file or a frame."""
    with ExitStack() as stack:
        if not isinstance(source, str | os.PathLike):
            workspace = parse(Settings, {"source": "frame", **settings}).workspace
            source = _stored_frame(
                source, stack, WorkspacePaths(workspace).frames if deployed else None
            )
        values, folders = _settings_of(source)
        yield stack.enter_context(open_job(parse(Settings, values | settings), folders))


def _settings_of(source: str | os.PathLike[str]) -> tuple[dict[str, Any], list[str]]:
    """Give the settings that a source brings along, and the folders of its `python:` modules."""
    if not is_task_file(source):
        return {"source": os.fspath(source)}, []
    task_file = Path(source).expanduser()
    return read_task(task_file), [str(task_file.resolve().parent)]


def _stored_frame(frame: Any, until: ExitStack, where_workers_see: Path | None = None) -> Path:
    """Stages pass references, so a frame becomes a private file, which lasts `until` the job ends."""
    grid = read_frame(frame)
    if where_workers_see:
        where_workers_see.mkdir(0o700, parents=True, exist_ok=True)
    folder = until.enter_context(private_folder(where_workers_see))
    path = folder / f"frame-{grid.digest()}.parquet"
    pq.write_table(pa.table(grid.columns), path)
    return path
