"""Stage 1: read the source, learn its columns, and give each row a group, a label and a role."""

from collections.abc import Sequence
from inspect import unwrap

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.fitting.defaults import with_fit_defaults
from fairjudge.fitting.ingesting import (
    History,
    inputs_of_table,
    make_table,
    read_labelled,
    split_labelled,
)
from fairjudge.fitting.job import Job
from fairjudge.fitting.label_next import read_requests
from fairjudge.methods import is_cross_validated
from fairjudge.table.storing import (
    UNCAPPED,
    has_table,
    read_facts,
    read_table,
    rows_of_run,
    write_labelled,
    write_table,
)
from fairjudge.table.table import TEST, Table
from fairjudge.tasks.stage import stage


@stage
def ingest(
    job: Job, earlier_runs: Sequence[str] | None = None, needed: Sequence[str] = ()
) -> TableRef:
    """A source that was ingested before, with the same settings, is not read again.

    A refresh names the `earlier_runs` whose rows keep their split, and the columns that are
    `needed` by the champion.
    """
    settings, workspace = job.settings, job.workspace
    requests = read_requests(workspace.label_requests) if is_cross_validated(settings) else []
    asked = [request.model_dump() for request in requests]
    rows = TableRef.of("rows", inputs_of_table(settings), asked, earlier_runs, needed)
    if has_table(workspace, rows):
        return rows

    found = (rows_of_run(workspace, run_id, uncapped=True) for run_id in earlier_runs or ())
    earlier = [run for run in found if run and TEST in run.rows["role"]]
    table = make_table(settings, History(requests, earlier, needed))
    has_caps = settings.max_train_rows or settings.max_validation_rows or settings.max_test_rows
    if earlier_runs is not None and has_caps:  # The next refresh must know the other rows too.
        every, _ = split_labelled(read_labelled(settings), settings, earlier, is_capped=False)
        write_labelled(workspace, rows.sibling(UNCAPPED), every.only(list(table.cells)))
    write_table(workspace, rows, table)
    return rows


def with_defaults_for(job: Job, rows: TableRef) -> Job:
    """The job with the settings that `fit` chooses for this table."""
    return with_fit_defaults(job, read_facts(job.workspace, rows))


def ingest_ahead(job: Job) -> tuple[Job, Table]:
    """Ingest outside a flow, to check a job before it starts. The flow then finds the table stored."""
    rows = unwrap(ingest)(job)
    return with_defaults_for(job, rows), read_table(job.workspace, rows)
