"""Stage 1: read the source, learn its columns, and give each row a group, a label and a role."""

from collections.abc import Sequence
from functools import partial
from inspect import unwrap

from fairjudge.connectors.orchestration.faults import withholding_refusals
from fairjudge.connectors.store.workspace import TableRef
from fairjudge.connectors.tables.grid import Grid
from fairjudge.fitting import ingesting
from fairjudge.fitting.defaults import choose_for_machine, with_fit_defaults
from fairjudge.fitting.job import Job
from fairjudge.fitting.label_next import read_requests, unescaped
from fairjudge.methods import is_cross_validated
from fairjudge.settings import Settings
from fairjudge.settings.data import BUILT_IN
from fairjudge.table import storing
from fairjudge.table.table import TEST, Table, TableFacts
from fairjudge.tasks.handoff import GpuStages
from fairjudge.tasks.stage import stage


@stage
@withholding_refusals()
def ingest(
    job: Job, earlier_runs: Sequence[str] | None = None, needed: Sequence[str] = ()
) -> TableRef:
    """Store the table, unless the same source was stored before with the same settings.

    A refresh names the `earlier_runs` whose rows keep their split, and the columns that are
    `needed` by the champion.
    """
    settings = job.settings
    requests = read_requests(job.workspace.label_requests) if is_cross_validated(settings) else []
    asked = [request.model_dump() for request in requests]
    rows = TableRef.of("rows", ingesting.inputs_of_table(settings), asked, earlier_runs, needed)
    if job.workspace.has_with_note(rows, storing.UNLABELLED):
        return rows

    runs = [storing.rows_of_run(job.workspace, run, uncapped=True) for run in earlier_runs or ()]
    earlier = [run for run in runs if run and TEST in run.rows["role"]]
    grid = source_rows(settings)
    table = ingesting.make_table(settings, ingesting.History(requests, earlier, needed), grid)
    has_caps = settings.max_train_rows or settings.max_validation_rows or settings.max_test_rows
    if earlier_runs is not None and has_caps:  # The next refresh must know the other rows too.
        source = ingesting.read_labelled(settings, grid)
        uncapped, _ = ingesting.split_labelled(source, settings, earlier, is_capped=False)
        uncapped = uncapped.only(list(table.cells))
        storing.write_labelled(job.workspace, rows.sibling(storing.UNCAPPED), uncapped)
    storing.write_table(job.workspace, rows, table)
    return rows


def source_rows(settings: Settings) -> Grid | None:
    """Read a user's table that may have rows of `label-next.csv`. None for any other source."""
    if settings.source in BUILT_IN or not is_cross_validated(settings):
        return None
    return unescaped(ingesting.read_source(settings))


def with_defaults_for(job: Job, rows: TableRef, *, pooled: bool = False) -> Job:
    """Return the job with the settings that `fit` chooses for this table and the model's machine."""
    on_gpu = GpuStages(["choose_for_machine"] if pooled else [])
    facts = job.workspace.read_note(rows, TableFacts)
    return with_fit_defaults(job, facts, partial(on_gpu, choose_for_machine))


def ingest_ahead(job: Job, *, pooled: bool = False) -> tuple[Job, Table]:
    """Ingest outside a flow, to check a job before it starts. The flow then finds the table stored."""
    rows = unwrap(ingest)(job)
    return with_defaults_for(job, rows, pooled=pooled), storing.read_table(job.workspace, rows)


def table_unstored(job: Job) -> Table:
    """Ingest only to look at the table, and leave none of it in the workspace."""
    history = ingesting.History(read_requests(job.workspace.label_requests))
    return ingesting.make_table(job.settings, history, source_rows(job.settings))
