"""Stage 2: write each row as a line of text, and see which of the later stages the methods have.

A blend writes its prompts from fewer columns: see `prompt_format` in `model/blend/prompting.py`.
"""

from dataclasses import dataclass, replace

import polars as pl

from fairjudge.connectors.models.sources import PYTHON_PREFIX
from fairjudge.connectors.store.files import digest
from fairjudge.connectors.store.workspace import TableRef
from fairjudge.fitting.checks import check_job
from fairjudge.fitting.job import Job
from fairjudge.fitting.selecting import texts_to_embed
from fairjudge.fitting.serializing import setup_for, with_texts
from fairjudge.model.problem import Setup
from fairjudge.table.storing import read_table
from fairjudge.table.table import Table
from fairjudge.tasks.stage import stage


@dataclass(frozen=True)
class Data:
    """A run's stored rows and texts. Stages pass such references, so any can run on another host."""

    rows: TableRef
    texts: TableRef
    methods_that_embed: list[str]
    methods_with_jury: list[str]
    stages_with_model: list[str]
    """Those that ask a language model or an embedder, and so belong on the GPU pool."""


@stage
def serialize(job: Job, rows: TableRef) -> Data:
    """Store each row's text. Refuse a job that could not finish."""
    table = with_texts(job, read_table(job.workspace, rows))
    setup = setup_for(job, table)
    work = check_job(job, table, setup)
    texts = TableRef.of("texts", rows, digest(table.rows["text"].to_list()))
    if not job.workspace.has(texts):
        job.workspace.write(texts, table.rows.select("row_id", "text").to_arrow())

    embedding = [name for name, method in job.methods.items() if texts_to_embed(method, setup)]
    asking = {name: method for name, method in job.methods.items() if job.asks_model(method)}
    with_jury = [name for name, method in asking.items() if method.jury]
    # `random` and its like choose without the model, which only answers afterwards.
    searches = any(
        work[name].prompts or name.startswith(PYTHON_PREFIX) or method.is_calibrated(job.settings)
        for name, method in asking.items()
    )
    stages = []
    if embedding or with_jury or searches:
        stages = ["embed", "tune", "select", "evaluate"]
    elif asking or job.outside_rivals:
        stages = ["evaluate"]
    return Data(rows, texts, embedding, with_jury, stages)


def load(job: Job, data: Data) -> tuple[Table, Setup]:
    """Return the whole table, and what a method may know of it."""
    table = read_table(job.workspace, data.rows)
    texts = pl.Series(job.workspace.read(data.texts, ["text"])["text"])
    table = replace(table, rows=table.rows.with_columns(text=texts))
    return table, setup_for(job, table)
