"""`fairjudge.run` and its siblings, one for each command."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairjudge.addresses import Place
from fairjudge.auditing.rows import check_audit
from fairjudge.auditing.stage import audit_settings, audit_workspace
from fairjudge.connectors.config.study_file import locate_study, read_study
from fairjudge.connectors.config.task_file import (
    asks_for_fit,
    is_task_file,
    read_task,
    write_task_file,
)
from fairjudge.connectors.models.callables import with_callables_named
from fairjudge.connectors.orchestration.embedded import require_server, run_here
from fairjudge.connectors.orchestration.server_start import start_server_soon
from fairjudge.connectors.store.files import replacing, require_writable
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import plain
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.connectors.tracking.runs import open_experiment, tracking_uri
from fairjudge.countdown import counting_down
from fairjudge.documents import Inspection
from fairjudge.errors import InputError
from fairjudge.flows.audit import audit_flow
from fairjudge.flows.refresh import refresh_flow
from fairjudge.flows.select import select_flow
from fairjudge.flows.study import study_flow
from fairjudge.operations import releases
from fairjudge.operations.deployed import run_deployed, study_deployed
from fairjudge.operations.preflight import check_models, survey
from fairjudge.operations.study_cost import study_cost
from fairjudge.pipeline.plan.fit_defaults import with_fit_defaults
from fairjudge.pipeline.plan.timing import countdown_for
from fairjudge.progress import say
from fairjudge.refreshing.state import refresh_settings
from fairjudge.report.brief import describe_choices
from fairjudge.report.notebook import ShownResult
from fairjudge.report.survey import describe_data, describe_estimate, describe_study_cost
from fairjudge.settings import Options, Settings
from fairjudge.settings.audit import AuditOptions
from fairjudge.settings.field_types import absolute_source
from fairjudge.settings.fit import FIT_DEFAULTS
from fairjudge.settings.parsing import parse
from fairjudge.tasks.job import Job, open_job


def run(source: Any, *, deployed: bool = False, **settings: Any) -> dict[str, Any]:
    """Choose demonstrations for `source`, evaluate them, and return the content of `result.json`.

    `source` is a built-in data set's name, a data file, a task file, or a pandas or Polars frame.
    `settings` are the fields of `fairjudge.Settings`. Unusable input raises `InputError` before any
    model is loaded. Progress goes to standard error. With `deployed`, the work pools do the work.
    """
    with _job_for(source, _named(settings, deployed)) as job:
        found = _checked(job, deployed)
        warnings = [f"Warning: {warning}" for warning in found["warnings"]]
        say("\n".join([*describe_data(found), *warnings, *describe_estimate(found["estimate"])]))
        with counting_down(countdown_for(found["estimate"])):
            return _carry_out(job, deployed)


def fit(source: Any, *, deployed: bool = False, **settings: Any) -> dict[str, Any]:
    """Make the best fair classifier that the labels allow, and return the content of `result.json`.

    It is `run` with other defaults, some of them chosen for the table and the machine. They may
    improve between releases. Only `label` and `group` are needed, and most labels may be empty.
    """
    with _given_job(source, _named(settings, deployed), FIT_DEFAULTS) as given:
        job, left_out = with_fit_defaults(given)
        found = _checked(job, deployed)
        say("\n".join(describe_choices(job.settings, left_out, found)))
        with counting_down(countdown_for(found["estimate"])):
            return _carry_out(job, deployed)


def _checked(job: Job, deployed: bool) -> Inspection:
    """Refuses what would fail later."""
    if deployed:
        require_server()
    else:
        start_server_soon()
        tracking_uri(job.workspace)
    found = survey(job, timed=not deployed)
    check_models(job, found["label_words"])
    if job.settings.out:
        require_writable(job.settings.out, "--out")
    return found


def _carry_out(job: Job, deployed: bool) -> dict[str, Any]:
    if deployed:
        return ShownResult(_read(run_deployed(job)))
    own, folders = job.settings, job.models.module_folders
    open_experiment(job.workspace)  # While Prefect's server starts.
    return ShownResult(_read(run_here(select_flow, settings=own, module_folders=folders)))


def audit(source: Any, **settings: Any) -> dict[str, Any]:
    """Measure answers that already exist, from any system, and return the content of `result.json`.

    `source` is a data file, a task file or a frame. Name the answers with `prediction` and the
    protected column with `group`; `label`, `max_gap` and `by` are optional. With a `classifier` or a
    `prompt`, that gives the answers, and is put to the swap test.
    """
    settings, folders = _named(settings), [str(Path.cwd())]
    if not isinstance(source, str | os.PathLike):
        source = _stored_frame(source, parse(AuditOptions, settings).workspace)
    if is_task_file(source):
        own = audit_settings(Path(source).expanduser(), settings)
        folders.insert(0, str(Path(source).expanduser().resolve().parent))
    else:
        own = audit_settings(None, {"source": absolute_source(os.fspath(source))} | settings)
    with audit_workspace(own) as workspace:
        check_audit(workspace, own, folders)  # So that a fault makes no run.
        open_experiment(workspace)  # While Prefect's server starts.
        overrides = own.model_dump(mode="json")
        path = run_here(audit_flow, task_file=None, overrides=overrides, module_folders=folders)
    return ShownResult(_read(path))


def study(
    file: str | os.PathLike[str], *, dry_run: bool = False, deployed: bool = False, **settings: Any
) -> dict[str, Any]:
    """Run a study file, or a shipped study by name, and return the content of `study.json`.

    `settings` replace the file's in every cell; `out` is the study's own folder. A cell that fails is
    listed under `failed`. With `dry_run`, nothing is run and the cost is returned.
    """
    path = locate_study(_path(file, "study"))
    settings = _named(settings, deployed)
    planned = read_study(path, settings)
    first = planned.cells[0].settings
    with open_job(first, planned.module_folders) as job:
        if deployed:
            require_server()
        cost = study_cost(job, planned, timed=not deployed)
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
            return _read(run_here(study_flow, study_file=path, overrides=overrides))
        return _read(study_deployed(job, path, planned, overrides))


def refresh(task_file: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
    """Rerun a task in this process if its source has changed, and put the result through the gate.

    Returns `decision` (`unchanged`, `promoted`, `waiting` or `refused`), `reason` and the figures.
    """
    path = _task_path(task_file)
    overrides = refresh_settings(path, _named(settings)).model_dump(
        mode="json", include={*settings, "workspace"}
    )
    outcome: dict[str, Any] = run_here(refresh_flow, task_file=path, overrides=overrides)
    return outcome


def status(task_file: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
    """A task's `champion`, its `versions` with the gate's reasons, its `history` and `last_refresh`."""
    return releases.status(_task_path(task_file), settings)


def promote(
    task_file: str | os.PathLike[str],
    version: int,
    *,
    reason: str | None = None,
    by: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Make `version` the champion, and end the hold of any rollback. `by` is by default the login."""
    return releases.promote(_task_path(task_file), settings, version, reason, by)


def rollback(
    task_file: str | os.PathLike[str],
    *,
    reason: str | None = None,
    by: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Go back to the champion before this one. No refresh promotes until the next `promote`."""
    return releases.rollback(_task_path(task_file), settings, reason, by)


def _task_path(task_file: Any) -> Path:
    return _path(task_file, "task").expanduser().resolve()


def _named(settings: dict[str, Any], deployed: bool = False) -> dict[str, Any]:
    if deployed and any(map(callable, settings.values())):
        raise InputError(
            "A worker cannot reach a callable of this process. Put it in a module, and name it as "
            "python:module:function."
        )
    return with_callables_named(settings)


def _path(file: Any, kind: str) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise InputError(
            f"A {type(file).__name__} is not a {kind} file. Write it as YAML, and give its path."
        )
    return Path(file)


def _read(path: Place) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(path.read_bytes())
    return document


def inspect(
    source: Any, *, write_task: str | os.PathLike[str] | None = None, **settings: Any
) -> dict[str, Any]:
    """What `run` would read, show the model and cost. No weights are loaded.

    With `write_task`, the settings are also written there as a task file to edit.
    """
    with _job_for(source, _named(settings)) as job:
        found = survey(job)
        if write_task:
            shown = {} if job.settings.row_format else {"feature": found["shown_columns"]}
            write_task_file(Path(write_task).expanduser(), job.settings, shown)
            say(f"Wrote {write_task}")
        return dict(found)


@contextmanager
def _job_for(source: Any, settings: dict[str, Any]) -> Iterator[Job]:
    """With the choices of `fit`, if `source` is a task file that asks for them."""
    with _given_job(source, settings) as job:
        is_fit = is_task_file(source) and asks_for_fit(Path(source).expanduser())
        yield with_fit_defaults(job)[0] if is_fit else job


@contextmanager
def _given_job(
    source: Any, settings: dict[str, Any], defaults: Mapping[str, Any] = {}
) -> Iterator[Job]:
    """`source` is a built-in data set's name, a data file, a task file or a frame."""
    with ExitStack() as stack:
        if not isinstance(source, str | os.PathLike):
            given = parse(Options, settings)
            is_private = {*map(plain, [*given.drop, given.named_person or ""])} - {
                "",
                *map(plain, given.group),
            }
            source = _stored_frame(source, given.workspace, stack if is_private else None)
        values, folders = {"source": os.fspath(source)}, []
        if is_task_file(source):
            task_file = Path(source).expanduser()
            values, folders = read_task(task_file), [str(task_file.resolve().parent)]
        yield stack.enter_context(
            open_job(parse(Settings, {**defaults, **values, **settings}), folders)
        )


def _stored_frame(frame: Any, workspace: Place, until: ExitStack | None = None) -> Path:
    """Stages pass references, so a frame becomes a file in the workspace.

    One with dropped columns, whose values the workspace must not keep, lasts only `until` the end.
    """
    grid, folder = read_frame(frame), Workspace(workspace).frames
    if until:
        folder.mkdir(parents=True, exist_ok=True)
        folder = Path(until.enter_context(tempfile.TemporaryDirectory(dir=folder)))
    path = folder / f"frame-{grid.digest()}.parquet"
    with replacing(path) as partial:
        pq.write_table(pa.table(grid.columns), partial)
    return path
