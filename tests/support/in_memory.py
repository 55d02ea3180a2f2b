"""`fit`, `run` and `inspect` without Prefect, MLflow or a workspace."""

import os
from contextlib import contextmanager
from pathlib import Path

from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.sources import with_callables_named
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.fitting.defaults import with_fit_defaults
from fairjudge.fitting.in_memory import fit_in_memory
from fairjudge.fitting.ingesting import History, make_table
from fairjudge.fitting.inspection import inspect_job
from fairjudge.fitting.job import Job
from fairjudge.fitting.serializing import with_texts
from fairjudge.progress import quiet
from fairjudge.report.page import render
from fairjudge.settings import Settings
from fairjudge.settings.declaring import parse


@contextmanager
def _job(source, settings):
    """`source` is a path, a built-in data set's name, or a frame."""
    is_named = isinstance(source, str | os.PathLike)
    given = {"source": os.fspath(source) if is_named else "table.csv", **settings}
    job = Job(parse(Settings, with_callables_named(given)), OpenModels([str(Path.cwd())]))
    with quiet(), opening_once():
        yield job, None if is_named else read_frame(source)


def run(source, **settings):
    """Returns a `Fitted`: its `result`, its `saved` classifier, its `table` and its `answers`."""
    with _job(source, settings) as (job, grid):
        return fit_in_memory(job, grid)


def fit(source, **settings):
    """As `run`, with the defaults of `fit`, but with no model unless one is given."""
    return run(source, **{"defaults": "fit", "model": None, **settings})


def ingest(source, history=None, **settings):
    """Returns the `Table`."""
    with _job(source, settings) as (job, grid):
        return make_table(job.settings, history or History(), grid)


def serialize(source, **settings):
    """Returns the `Table`, with each row's `text`."""
    with _job(source, settings) as (job, grid):
        return with_texts(job, make_table(job.settings, History(), grid))


def inspect(source, **settings):
    with _job(source, settings) as (job, grid):
        table = make_table(job.settings, History(), grid)
        return inspect_job(with_fit_defaults(job, table.facts), table)


def report(fitted, *, redact=False):
    """Returns the text of `report.html`."""
    return render(fitted.result, fitted.saved, redact=redact)
