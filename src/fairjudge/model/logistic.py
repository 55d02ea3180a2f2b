"""The rivals that need no language model. They read the columns that the prompt shows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.rows import Rows
from fairjudge.core.threshold import Curve, threshold_curve
from fairjudge.errors import InputError
from fairjudge.model.confirming import goal_for, threshold_details
from fairjudge.model.fair_logistic import FairLogistic, regression
from fairjudge.model.features import Features, Matrix
from fairjudge.model.head import Head
from fairjudge.model.problem import Method, Problem, Selection, Setup, Work, reading_alike

# Shares of the limit. The threshold moves the gap too, so the best aim for the prices is searched.
_AIMS = (0, 0.25, 0.5, 0.75, 1)
_FOLDS = 5
_ROWS_A_FEATURE = 10

Scoring = Callable[[Matrix], Floats]


def _select_plain(problem: Problem) -> Selection:
    known = problem.train.features()
    features = Features(known, problem.row_format.columns, problem.columns)
    encoded = features.of(known)
    fitted = regression(encoded, problem.train.labels, problem.shape[1], balanced=True)
    head = Head(features.encodings, fitted)
    return Selection(head=_calibrated(head, problem.train, encoded, balanced=True))


def _as_if_new(rows: Rows, known: Matrix, fit: Callable[[Ints], Scoring]) -> Floats:
    """Score each row as a new one. `fit` learns from the rows at some places."""
    scores = fit(np.arange(len(rows)))(known)
    if len(rows) >= _FOLDS and known.shape[1] * _ROWS_A_FEATURE > len(rows):
        # It all but memorises so few rows, and what suits them would not suit new ones.
        folds = np.argsort(np.argsort(rows.cells, kind="stable")) % _FOLDS
        for fold in range(_FOLDS):
            held = np.flatnonzero(folds == fold)
            scores[held] = fit(np.flatnonzero(folds != fold))(known[held])
    return scores


def _calibrated(head: Head, rows: Rows, known: Matrix, *, balanced: bool = False) -> Head:
    def fit(places: Ints) -> Scoring:
        if len(places) == len(rows):
            return head.label.logits
        count = len(head.label.intercepts)
        return regression(known[places], rows.labels[places], count, balanced=balanced).logits

    return head.calibrated(_as_if_new(rows, known, fit), head.group_chances(known), rows.labels)


def _blind_columns(setup: Setup) -> list[str]:
    columns = [column for column in setup.row_format.columns if column not in setup.protected]
    if not columns:
        raise InputError(
            "fair-logistic may not read the protected column, and no other is shown. Show more "
            "columns, or leave it out of --compare."
        )
    return columns


def _plan_fair(setup: Setup) -> Work:
    _blind_columns(setup)
    return Work()


def _encoded_search_rows(setup: Setup) -> tuple[Rows, Features, Matrix]:
    rows = setup.train.at(setup.search_rows)
    features = Features(rows.features(), _blind_columns(setup), setup.columns, ranges=True)
    return rows, features, features.of(rows.features())


def _regression(setup: Setup, rows: Rows, known: Matrix, aim: float) -> FairLogistic:
    return FairLogistic(
        known, groups=rows.groups, labels=rows.labels, shape=setup.shape, gap=setup.gap, aim=aim
    )


def _curve(setup: Setup, rows: Rows, known: Matrix, aim: float) -> Curve:
    def fit(places: Ints) -> Scoring:
        return _regression(setup, rows.at(places), known[places], aim).scores

    scores = _as_if_new(rows, known, fit)
    goal = goal_for(setup, len(rows))
    return threshold_curve(
        scores[:, 1:] - scores[:, :1], goal, groups=rows.groups, labels=rows.labels
    )


def _select_fair(problem: Problem) -> Selection:
    aims = [share * problem.limits.max_gap for share in _AIMS]
    rows, features, known = _encoded_search_rows(problem)
    curves = [_curve(problem, rows, known, aim) for aim in aims]
    best = int(np.argmax([curve.value.max() for curve in curves]))
    curve = curves[best]
    details = threshold_details(curve, len(rows)) | {"price_aim": aims[best]}
    head = replace(_regression(problem, rows, known, aims[best]).head, encodings=features.encodings)
    head = _calibrated(head, rows, known)
    return Selection(offsets=curve.offsets[curve.best].tolist(), details=details, head=head)


LOGISTIC = Method(
    _select_plain,
    shots=False,
    uses_model=False,
    fits_threshold=True,
    learns_from_all_rows=True,
)
_FAIR_LOGISTIC = Method(
    _select_fair,
    _plan_fair,
    shots=False,
    uses_model=False,
    fits_threshold=True,
    keeps_to_limit=True,
)
FAIR_LOGISTIC = reading_alike(_FAIR_LOGISTIC)
