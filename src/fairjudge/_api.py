"""`fairjudge.run` and `fairjudge.inspect`."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairjudge._progress import say
from fairjudge.connectors._embedders import Embedder
from fairjudge.connectors._files import require_writable
from fairjudge.connectors._models import open_model
from fairjudge.connectors._workspace import Workspace
from fairjudge.core._methods import METHODS
from fairjudge.core._prompts import Example
from fairjudge.flows._local import run_here
from fairjudge.flows._select import select_flow
from fairjudge.settings import Settings, _parse
from fairjudge.tasks._ingest import ingest
from fairjudge.tasks._plan import describe_data, describe_estimate, plan, uses_jury
from fairjudge.tasks._serialize import serialize, template_for
from fairjudge.tasks._stage import load_split


def run(source: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
    """Choose demonstrations for `source`, evaluate them, and return the content of `result.json`.

    `settings` are the fields of `fairjudge.Settings`. Unusable input raises `InputError` before any
    model is loaded. Progress goes to standard error.
    """
    with _job(source, settings) as job:
        # The same stages open the flow. Running them first puts errors and the cost ahead of the
        # start of Prefect's server; the flow then finds their tables stored.
        found = _survey(job)
        open_model(job)
        if uses_jury(job):
            Embedder(job.embedder, job.device)
        if job.out:
            require_writable(job.out, "--out")
        say("\n".join([*describe_data(found), *describe_estimate(found["estimate"])]))
        result: dict[str, Any] = json.loads(run_here(select_flow, job).read_bytes())
        return result


def inspect(source: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
    """What `run` would read, show the model and cost. No weights are loaded."""
    with _job(source, settings) as job:
        return _survey(job)


@contextmanager
def _job(source: str | os.PathLike[str], settings: dict[str, Any]) -> Iterator[Settings]:
    try:
        yield _parse({"source": source, **settings})
    finally:
        open_model.cache_clear()


def _survey(settings: Settings) -> dict[str, Any]:
    data = serialize.fn(settings, ingest.fn(settings))
    estimate = plan.fn(settings, data).estimate
    workspace = Workspace(settings.workspace)
    train = load_split(workspace, data, "train")
    shown = min(2, settings.k) * METHODS[settings.method].uses_demonstrations
    examples = list(map(Example, train.texts[:shown], train.labels.tolist()))
    return {
        **workspace.read_note(data.rows),
        "example": workspace.read(data.texts, ["text"])["text"][0].as_py(),
        "prompt": template_for(settings, data).prompt(examples).fill(train.texts[-1]),
        "estimate": estimate,
    }
