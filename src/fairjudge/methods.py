"""Every method, by the name that `--method` takes, and what follows from choosing one."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from fairjudge.core.fairness.limits import NO_GAP_LIMIT, Limits
from fairjudge.core.rows import round_robin
from fairjudge.core.streams import Stream
from fairjudge.core.votes import WIDEST_CENTRED_MARGIN, centring_offsets, margins_of
from fairjudge.judge.baselines import users_method
from fairjudge.model.blend.budget import spare_rows
from fairjudge.model.problem import Method, Problem, Selection, Setup
from fairjudge.model.reasons import with_scorecard
from fairjudge.settings import Options, Settings
from fairjudge.settings.data import BUILT_IN
from fairjudge.settings.declaring import Role
from fairjudge.settings.methods import MethodSettings
from fairjudge.settings.search import METHOD_HOMES, is_method

# Enough to place the cut within about five points of the intended answer rate.
_CALIBRATION_ROWS = 400


def _method_at(home: str) -> Method:
    module, _, name = home.rpartition(".")
    method: Method = getattr(import_module(f"fairjudge.{module}"), name)
    return method


class _Methods(dict[str, Method]):
    def __missing__(self, name: str) -> Method:
        if not name.startswith("python:"):
            raise KeyError(name)
        return users_method(name)


METHODS = _Methods({name: _method_at(home) for name, home in METHOD_HOMES.items()})
"""Lists ours, and also finds a user's."""


def methods_of(settings: Options) -> dict[str, Method]:
    """The chosen method, then those that it is compared with."""
    return {name: METHODS[name] for name in (settings.method, *settings.compare) if is_method(name)}


def is_cross_validated(settings: Settings) -> bool:
    """On a user's table, for a method that can be, unless a setting asks for a fixed split."""
    can_be = METHODS[settings.method].is_blend and settings.source not in BUILT_IN
    return can_be and settings.at_default().issuperset(Settings.names(Role.SPLIT))


def has_limit(settings: MethodSettings) -> bool:
    is_given = settings.max_gap or settings.min_ratio or settings.answer_rate
    return bool(is_given or METHODS[settings.method].keeps_to_limit)


def limits_to_check(setup: Setup) -> Limits:
    """The usual limit on the gap is only for a method that searches within it."""
    method = METHODS[setup.settings.method]
    if setup.settings.max_gap or method.keeps_to_limit:
        return method.limits_of(setup)
    return replace(setup.limits, max_gap=NO_GAP_LIMIT)


def calibration_prompts(method: Method, setup: Setup) -> int:
    return (
        min(_CALIBRATION_ROWS, len(setup.search_rows))
        if method.is_calibrated(setup.settings)
        else 0
    )


def _with_centring(method: Method, problem: Problem, selection: Selection) -> Selection:
    """`selection`, with offsets fitted on random training rows, as many of each label."""
    train = problem.train
    drawn = problem.rng(Stream.CALIBRATION_ROWS).permutation(problem.search_rows)
    # A row that may stand in its own prompt would see its answer there.
    unseen = drawn[~np.isin(drawn, [*selection.rows, *selection.pool])]
    if len(np.unique(train.labels[unseen])) == len(np.unique(train.labels)):
        drawn = unseen
    rows = train.at(np.sort(round_robin(drawn, train.labels)[:_CALIBRATION_ROWS]))
    _, probabilities = method.answers(problem, selection, rows)
    with np.errstate(divide="ignore"):
        margins = margins_of(np.log(probabilities), WIDEST_CENTRED_MARGIN)
    return replace(
        selection,
        offsets=[0.0, *centring_offsets(margins, rows.labels).tolist()],
        details=selection.details | {"calibration_rows": len(rows)},
    )


def choose(method: Method, problem: Problem) -> Selection:
    """Let the method select, and give a head its scorecard.

    With `--calibrate`, which is not in the paper, centre a prompt's votes.
    """
    selection = method.select(problem)
    if method.is_calibrated(problem.settings):
        return _with_centring(method, problem, selection)
    if selection.head is None:
        return selection
    rows = [*problem.train.features(), *(spare_rows(problem).features() if method.is_blend else ())]
    return with_scorecard(problem, selection, rows)
