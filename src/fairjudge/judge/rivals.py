"""What a sceptic would try before searching for demonstrations at all."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.rows import Rows, in_proportion
from fairjudge.core.scoring import log_probs_of
from fairjudge.core.streams import Stream
from fairjudge.core.threshold import threshold_curve
from fairjudge.core.votes import margins_of
from fairjudge.errors import InputError
from fairjudge.judge.sampled import draw_at_random
from fairjudge.model.problem import Method, Predictions, Problem, Selection, Setup, Work
from fairjudge.model.thresholds import goal_for, threshold_details
from fairjudge.settings.methods import FitSettings

_CONSTRAINTS = {
    "demographic-parity": "demographic_parity",
    "equalized-odds": "equalized_odds",
    "equal-opportunity": "true_positive_rate_parity",
}


def _fitting_rows(setup: Setup, among: Ints) -> Ints:
    others = np.setdiff1d(among, draw_at_random(setup).rows)
    rows = in_proportion(
        others, setup.train.cells, setup.settings.fit_rows, setup.rng(Stream.THRESHOLD_ROWS)
    )
    if len(rows) < 2 * np.prod(setup.shape):
        raise InputError(f"{len(rows)} rows are too few to fit a threshold. Raise --fit-rows.")
    return rows


def _plan_threshold(setup: Setup) -> Work:
    rows = len(_fitting_rows(setup, setup.search_rows))
    return Work(rows, together=rows)


def _random_threshold(problem: Problem) -> Selection:
    selection = draw_at_random(problem)
    rows = problem.train.at(_fitting_rows(problem, problem.search_rows))
    margins = margins_of(
        log_probs_of(problem.services.score, selection.prompt(problem), rows.texts)
    )
    goal = goal_for(problem, len(rows))
    curve = threshold_curve(margins, goal, groups=rows.groups, labels=rows.labels)
    offsets = curve.offsets[curve.best].tolist()
    return replace(selection, offsets=offsets, details=threshold_details(curve, len(rows)))


def _optimizer_rows(setup: Setup) -> Ints:
    return _fitting_rows(setup, np.arange(len(setup.train)))


def _plan_optimizer(setup: Setup) -> Work:
    if setup.shape[1] != 2:
        raise InputError("threshold-optimizer takes two labels only. Name one with --positive.")
    rows = _optimizer_rows(setup)
    if len(np.unique(setup.train.cells[rows])) < np.prod(setup.shape):
        raise InputError(
            "threshold-optimizer needs training rows of both labels in every group. Merge small "
            "groups with --decode or --bins."
        )
    return Work(len(rows), together=len(rows))


def _score_for_optimizer(problem: Problem) -> Selection:
    selection, rows = draw_at_random(problem), _optimizer_rows(problem)
    problem.classify(selection.prompt(problem), problem.train.texts_at(rows))
    return replace(selection, pool=rows.tolist())


def _optimizer_answer(problem: Problem, selection: Selection, rows: Rows) -> Predictions:
    """Fairlearn's randomised threshold for each group, which needs each query's group."""
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.base import BaseEstimator

    class GivenScores(BaseEstimator):  # type: ignore[misc]
        fitted_ = True

        def fit(self, scores: Any, labels: Any) -> Any:
            return self

        def predict_proba(self, scores: Any) -> Any:
            return scores

        def __sklearn_is_fitted__(self) -> bool:
            return True

    train, prompt, fit = problem.train, selection.prompt(problem), selection.pool
    optimizer = ThresholdOptimizer(
        estimator=GivenScores(),
        constraints=_CONSTRAINTS[problem.settings.fairness],
        objective="balanced_accuracy_score",
        prefit=True,
        predict_method="predict_proba",
    )
    _, known = problem.classify(prompt, train.texts_at(fit))
    optimizer.fit(known, train.labels[fit], sensitive_features=train.groups[fit])
    _, scores = problem.classify(prompt, rows.texts)
    seed = problem.settings.seed % 2**32
    return optimizer.predict(scores, sensitive_features=rows.groups, random_state=seed), scores


RANDOM_THRESHOLD = Method(
    _random_threshold,
    _plan_threshold,
    own_settings=FitSettings,
    fits_threshold=True,
)
THRESHOLD_OPTIMIZER = Method(
    _score_for_optimizer,
    _plan_optimizer,
    answer=_optimizer_answer,
    learns_from_all_rows=True,
    own_settings=FitSettings,
    fits_threshold=True,
)
