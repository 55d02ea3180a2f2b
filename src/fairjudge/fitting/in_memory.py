"""A whole fit as one function. `flows/select.py` takes the same steps as tasks."""

import time
from dataclasses import replace

from fairjudge.connectors.tables.grid import Grid
from fairjudge.fitting.checks import check_job
from fairjudge.fitting.defaults import with_fit_defaults
from fairjudge.fitting.evaluating import evaluate
from fairjudge.fitting.ingesting import History, make_table
from fairjudge.fitting.job import Job
from fairjudge.fitting.result import Fitted, Outcome, classifier_of, result_of
from fairjudge.fitting.selecting import embed, select, shortlist, texts_to_embed, tune
from fairjudge.fitting.serializing import setup_for, with_texts


def fit_in_memory(job: Job, grid: Grid | None = None) -> Fitted:
    """Take the seven steps. `grid` holds the source's rows, if they are in memory already."""
    started = time.time()
    table = make_table(job.settings, History(), grid)
    job = with_fit_defaults(job, table.facts)
    table = with_texts(job, table)
    setup = setup_for(job, table)
    check_job(job, table, setup)
    vectors = {name: embed(job, texts_to_embed(job.methods[name], setup)) for name in job.methods}
    tuned = None
    if job.settings.tune:
        tuned = tune(job, setup, vectors[job.settings.method])
        job = tuned.applied_to(job)
        setup = replace(setup, settings=job.settings)
    chosen = {}
    for name, method in job.methods.items():
        jury, candidates = shortlist(job, method, setup, vectors[name])
        chosen[name] = select(job, name, setup, jury, candidates)
    evaluated = evaluate(job, table, setup, {name: chosen[name].selection for name in chosen})
    outcome = Outcome(started, table, setup, chosen, evaluated.measured, tuned)
    result = result_of(job, outcome)
    return Fitted(classifier_of(job, outcome, result), result, table, evaluated.answers)
