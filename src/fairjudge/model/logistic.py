"""The rivals that need no language model. They read the columns that the prompt shows."""

from dataclasses import replace

import numpy as np

from fairjudge.core.rows import Rows
from fairjudge.core.threshold import Curve, threshold_curve
from fairjudge.errors import InputError
from fairjudge.model.confirming import goal_for, threshold_details
from fairjudge.model.fair_logistic import FairLogistic, regression
from fairjudge.model.features import Features, Matrix
from fairjudge.model.head import Head
from fairjudge.model.problem import Method, Problem, Selection, Setup, Work

# Shares of the limit. The threshold moves the gap too, so the best aim for the prices is searched.
_AIMS = (0, 0.25, 0.5, 0.75, 1)
_FOLDS = 5
_ROWS_A_FEATURE = 10


def _select_plain(problem: Problem) -> Selection:
    known = problem.train.features()
    features = Features(known, problem.row_format.columns, problem.columns)
    fitted = regression(features.of(known), problem.train.labels, problem.shape[1], balanced=True)
    return Selection(head=Head(features.encodings, fitted))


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
    scores = _regression(setup, rows, known, aim).scores(known)
    if len(rows) >= _FOLDS and known.shape[1] * _ROWS_A_FEATURE > len(rows):
        # It all but memorises so few rows, and a threshold that suits them would not suit new ones.
        folds = np.argsort(np.argsort(rows.cells, kind="stable")) % _FOLDS
        for fold in range(_FOLDS):
            others = np.flatnonzero(folds != fold)
            without = _regression(setup, rows.at(others), known[others], aim)
            scores[folds == fold] = without.scores(known[np.flatnonzero(folds == fold)])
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
    return Selection(offsets=curve.offsets[curve.best].tolist(), details=details, head=head)


LOGISTIC = Method(
    _select_plain,
    shots=False,
    uses_model=False,
    fits_threshold=True,
    learns_from_all_rows=True,
)
FAIR_LOGISTIC = Method(
    _select_fair,
    _plan_fair,
    shots=False,
    uses_model=False,
    fits_threshold=True,
    keeps_to_limit=True,
)
