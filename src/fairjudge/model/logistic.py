"""The rivals that need no language model. They read the columns that the prompt shows."""

from dataclasses import replace

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.folds import FOLDS, folds_of
from fairjudge.core.rows import Rows
from fairjudge.errors import InputError
from fairjudge.model.blend.alternatives import NO_LIMIT, Tradeoff
from fairjudge.model.blend.learning import learn
from fairjudge.model.blend.table import encode_table
from fairjudge.model.blend.weighing import Block
from fairjudge.model.calibration import fit_calibration
from fairjudge.model.features import Features, Matrix
from fairjudge.model.head import Head, Linear
from fairjudge.model.problem import Method, Problem, Selection, Setup, Work, reading_alike

_ROWS_A_FEATURE = 10
# The logit of a code that no row has.
_NEVER = -1000.0


def regression(features: Matrix, codes: Ints, count: int, *, balanced: bool = False) -> Linear:
    """Fit a logistic regression, with a logit for each of `count` codes."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(codes)
    weights, intercepts = np.zeros((features.shape[1], count)), np.full(count, _NEVER)
    intercepts[present] = 0
    if len(present) > 1:
        model = LogisticRegression(class_weight="balanced" if balanced else None, max_iter=1000)
        model.fit(features, codes)
        fitted = present[-len(model.coef_) :]  # Of two codes, only the second has a logit.
        weights[:, fitted], intercepts[fitted] = model.coef_.T, model.intercept_
    return Linear.of(weights, intercepts)


def _select_plain(problem: Problem) -> Selection:
    known, labels, count = problem.train.features(), problem.train.labels, problem.shape[1]
    features = Features(known, problem.row_format.columns, problem.columns)
    encoded = features.of(known)
    fitted = regression(encoded, labels, count, balanced=True)
    logits = fitted.logits(encoded)
    if FOLDS <= len(known) < encoded.shape[1] * _ROWS_A_FEATURE:
        # It all but memorises so few rows, and their logits would not be those of new ones.
        folds = folds_of(labels, np.arange(len(known)))
        for fold in np.unique(folds):
            others = regression(encoded[folds != fold], labels[folds != fold], count, balanced=True)
            logits[folds == fold] = others.logits(encoded[folds == fold])
    calibration = fit_calibration(logits, logits, labels)
    return Selection(head=Head(features.encodings, fitted, calibration=calibration))


def limited_regression(setup: Setup, limits: Limits, rows: Rows, blocks: list[Block]) -> Tradeoff:
    """Fit the blend's regression to `blocks`, which hold these labelled rows."""
    label_count = setup.shape[1]
    learned = learn(blocks, np.arange(len(rows)), rows.labels, label_count)
    offsets = -np.log(np.bincount(rows.labels, minlength=label_count) + 1.0)
    return Tradeoff(setup, limits, learned, rows.groups, rows.labels, offsets)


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


def _select_fair(problem: Problem) -> Selection:
    rows = problem.train.at(problem.search_rows)
    columns = [problem.columns[name] for name in _blind_columns(problem)]
    table = encode_table(rows.features(), columns, None)
    tradeoff = limited_regression(problem, problem.limits, rows, table.blocks)
    head = Head(table.encodings, tradeoff.learned.linear())
    selection = tradeoff.selection(tradeoff.chosen, head)
    if problem.settings.method != "fair-logistic":  # A rival needs no explanation.
        return selection
    tradeoff.refuse_a_costly_default()
    parts = {NO_LIMIT: tradeoff.selection(tradeoff.unlimited, head)}
    return replace(
        selection,
        parts=parts if problem.limits.compare_groups else {},
        details=tradeoff.details(may_leave_out=True),
    )


LOGISTIC = Method(
    _select_plain,
    shots=False,
    uses_model=False,
    fits_threshold=True,
    learns_from_all_rows=True,
)
FAIR_LOGISTIC = reading_alike(
    Method(
        _select_fair,
        _plan_fair,
        shots=False,
        uses_model=False,
        fits_threshold=True,
        keeps_to_limit=True,
    )
)
