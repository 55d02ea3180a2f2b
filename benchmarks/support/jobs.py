"""A job's rows and wording, exactly as a run has them, for benchmarks that score their own sets."""

import numpy as np

from fairjudge.connectors.models.opening import OpenModels
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import round_robin
from fairjudge.fitting.ingesting import History, make_table
from fairjudge.fitting.job import Job
from fairjudge.fitting.serializing import setup_for, with_texts
from fairjudge.model.problem import Setup
from fairjudge.settings import Settings


def setup_of(settings: Settings) -> Setup:
    job = Job(settings, OpenModels(["."]))
    return setup_for(job, with_texts(job, make_table(settings, History())))


def cell_balanced_set(setup: Setup, among: Ints, rng: np.random.Generator) -> Ints:
    """k of the training rows `among`, as many from each cell, in random order."""
    return rng.permutation(
        round_robin(rng.permutation(among), setup.train.cells)[: setup.settings.k]
    )
