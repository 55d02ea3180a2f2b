"""`fairjudge.run` and `fairjudge.inspect`."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairjudge._progress import say
from fairjudge.connectors import _task_file
from fairjudge.connectors._embedders import Embedder
from fairjudge.connectors._files import replacing, require_writable
from fairjudge.connectors._models import close_model, open_model
from fairjudge.connectors._workspace import Workspace
from fairjudge.connectors.servers._model import ServerModel
from fairjudge.connectors.tabular._typed import read_frame
from fairjudge.core._methods import METHODS
from fairjudge.core._prompts import Example
from fairjudge.flows._local import run_here
from fairjudge.flows._select import select_flow
from fairjudge.settings import Settings, _parse
from fairjudge.tasks._estimate import describe_data, describe_estimate
from fairjudge.tasks._ingest import ingest, summary_of
from fairjudge.tasks._plan import plan
from fairjudge.tasks._serialize import serialize
from fairjudge.tasks._stage import Data, load_split, uses_jury
from fairjudge.tasks._wording import row_format, template_for


def run(source: Any, **settings: Any) -> dict[str, Any]:
    """Choose demonstrations for `source`, evaluate them, and return the content of `result.json`.

    `source` is a built-in data set's name, a data file, a task file, or a pandas or Polars frame.
    `settings` are the fields of `fairjudge.Settings`. Unusable input raises `InputError` before any
    model is loaded. Progress goes to standard error.
    """
    with _job(source, settings) as job:
        # The same stages open the flow. Running them first puts errors and the cost ahead of the
        # start of Prefect's server; the flow then finds their tables stored.
        found = _survey(job, serialize.fn(job, ingest.fn(job)))
        if isinstance(model := open_model(job), ServerModel):
            model.check_labels(found["label_words"])
        if uses_jury(job):
            Embedder(job.embedder, job.device)
        if job.out:
            require_writable(job.out, "--out")
        warnings = [f"Warning: {warning}" for warning in found["warnings"]]
        say("\n".join([*describe_data(found), *warnings, *describe_estimate(found["estimate"])]))
        result: dict[str, Any] = json.loads(run_here(select_flow, job).read_bytes())
        return result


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
            shown = row_format(job, found)
            _task_file.write_task(
                Path(write_task).expanduser(), job, {"feature": list(shown.columns)}
            )
            say(f"Wrote {write_task}")
        return found


@contextmanager
def _job(source: Any, settings: dict[str, Any]) -> Iterator[Settings]:
    if not isinstance(source, str | os.PathLike):
        source = _stored_frame(source, _parse({"source": "frame", **settings}))
    values = {"source": os.fspath(source)}
    if Path(source).suffix.lower() in _task_file.SUFFIXES:
        values = _task_file.read_task(Path(source).expanduser())
    job = _parse(values | settings)
    try:
        yield job
    finally:
        close_model(job)


def _stored_frame(frame: Any, settings: Settings) -> Path:
    """Stages pass references, so a frame becomes a file in the workspace."""
    grid = read_frame(frame)
    path = Workspace(settings.workspace).root / "frames" / f"frame-{grid.digest()}.parquet"
    with replacing(path) as partial:
        pq.write_table(pa.table(grid.columns), partial)
    return path


def _survey(settings: Settings, data: Data) -> dict[str, Any]:
    job, workspace = plan.fn(settings, data), Workspace(settings.workspace)
    train, template = load_split(workspace, data, "train"), template_for(settings, data.rows)
    shown = min(2, settings.k) * METHODS[settings.method].uses_demonstrations
    examples = list(map(Example, train.texts[:shown], train.labels.tolist()))
    return {
        **summary_of(workspace, data.rows),
        "label_words": list(template.labels),
        "example": workspace.read(data.texts, ["text"])["text"][0].as_py(),
        "prompt": template.prompt(examples).fill(train.texts[-1]),
        "estimate": job.estimate,
        "warnings": workspace.read_note(data.texts)["warnings"] + job.sizes.warnings,
    }
