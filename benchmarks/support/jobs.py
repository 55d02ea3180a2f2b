"""A job's rows and wording, exactly as a run has them, for benchmarks that score their own sets."""

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.rows import round_robin
from fairjudge.model.problem import Setup
from fairjudge.pipeline.ingest.stage import store_rows
from fairjudge.pipeline.select.problem import setup_for
from fairjudge.pipeline.serialize.stage import store_texts
from fairjudge.settings import Settings
from fairjudge.tasks.opening import open_job


def setup_of(settings: Settings) -> Setup:
    with open_job(settings) as job:
        return setup_for(job, store_texts(job, store_rows(job)))


def cell_balanced_set(setup: Setup, among: Ints, rng: np.random.Generator) -> Ints:
    """k of the training rows `among`, as many from each cell, in random order."""
    return rng.permutation(
        round_robin(rng.permutation(among), setup.train.cells)[: setup.settings.k]
    )
