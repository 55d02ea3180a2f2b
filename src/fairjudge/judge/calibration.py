"""`--calibrate`: the offsets that centre a finished selection's votes. Not part of the paper."""

from dataclasses import replace

import numpy as np

from fairjudge.core.rows import round_robin
from fairjudge.core.streams import Stream
from fairjudge.core.votes import margins_of
from fairjudge.judge.search.centring import WIDEST_MARGIN, centring_offsets
from fairjudge.model.problem import Method, Problem, Selection, Setup

# Enough to place the cut within about five points of the intended answer rate.
_MOST_ROWS = 400


def calibration_prompts(method: Method, setup: Setup) -> int:
    return min(_MOST_ROWS, len(setup.search_rows)) if method.is_calibrated(setup.settings) else 0


def with_centring(method: Method, problem: Problem, selection: Selection) -> Selection:
    """`selection`, with offsets fitted on random training rows, as many of each label."""
    train = problem.train
    drawn = problem.rng(Stream.CALIBRATION_ROWS).permutation(problem.search_rows)
    # A row that may stand in its own prompt would see its answer there.
    unseen = drawn[~np.isin(drawn, [*selection.rows, *selection.pool])]
    if len(np.unique(train.labels[unseen])) == len(np.unique(train.labels)):
        drawn = unseen
    rows = train.at(np.sort(round_robin(drawn, train.labels)[:_MOST_ROWS]))
    _, probabilities = method.answers(problem, selection, rows)
    with np.errstate(divide="ignore"):
        margins = margins_of(np.log(probabilities), WIDEST_MARGIN)
    return replace(
        selection,
        offsets=[0.0, *centring_offsets(margins, rows.labels).tolist()],
        details=selection.details | {"calibration_rows": len(rows)},
    )


def choose(method: Method, problem: Problem) -> Selection:
    selection = method.select(problem)
    if method.is_calibrated(problem.settings):
        return with_centring(method, problem, selection)
    return selection
