"""What a sceptic would try before searching for demonstrations at all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.rows import Rows, in_proportion
from fairjudge.core.scoring import log_probs_of
from fairjudge.core.search.votes import margins_of
from fairjudge.core.streams import Stream
from fairjudge.errors import InputError
from fairjudge.methods.judge_plus import fit_threshold
from fairjudge.methods.problem import Method, Predictions, Problem, Selection, Setup, Work
from fairjudge.methods.sampled import draw_at_random
from fairjudge.settings.methods import FitSettings

_CONSTRAINTS = {
    "demographic-parity": "demographic_parity",
    "equalized-odds": "equalized_odds",
    "equal-opportunity": "true_positive_rate_parity",
}


def _fitting_rows(setup: Setup) -> Ints:
    others = np.setdiff1d(np.arange(len(setup.train)), draw_at_random(setup).rows)
    return in_proportion(
        others, setup.train.cells, setup.settings.fit_rows, setup.rng(Stream.THRESHOLD_ROWS)
    )


def _plan_fit(setup: Setup) -> Work:
    if len(rows := _fitting_rows(setup)) < 2 * np.prod(setup.shape):
        raise InputError(f"{len(rows)} rows are too few to fit a threshold. Raise --fit-rows.")
    return Work(len(rows), together=len(rows))


def _random_threshold(problem: Problem) -> Selection:
    selection, rows = draw_at_random(problem), _fitting_rows(problem)
    texts = problem.train.texts_at(rows)
    log_probs = log_probs_of(problem.services.score, selection.prompt(problem), texts)
    offsets, details = fit_threshold(problem, rows, margins_of(log_probs))
    return replace(selection, offsets=offsets, details=details)


def _plan_optimizer(setup: Setup) -> Work:
    if setup.shape[1] != 2:
        raise InputError("threshold-optimizer takes two labels only. Name one with --positive.")
    if len(np.unique(setup.train.cells[_fitting_rows(setup)])) < np.prod(setup.shape):
        raise InputError(
            "threshold-optimizer needs training rows of both labels in every group. Merge small "
            "groups with --decode or --bins."
        )
    return _plan_fit(setup)


def _score_for_optimizer(problem: Problem) -> Selection:
    selection, rows = draw_at_random(problem), _fitting_rows(problem)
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


def _logistic_answer(problem: Problem, selection: Selection, rows: Rows) -> Predictions:
    """On the columns that the prompt shows: numbers standardised, all else one-hot."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    known = problem.train.features()
    scales = {}
    for column in problem.row_format.columns:
        numbers = np.array([_number(row[column]) for row in known if row[column] != "missing"])
        if len(numbers) and np.isfinite(numbers).all():
            scales[column] = numbers.mean(), numbers.std() or 1

    def encoded(row: Mapping[str, str]) -> dict[str, Any]:
        values: dict[str, Any] = {column: row[column] for column in problem.row_format.columns}
        for column, (mean, scale) in scales.items():
            if np.isfinite(number := _number(row[column])):
                values[column] = (number - mean) / scale
        return values

    model = make_pipeline(
        DictVectorizer(), LogisticRegression(class_weight="balanced", max_iter=1000)
    )
    model.fit([*map(encoded, known)], problem.train.labels)
    probabilities = np.zeros((len(rows), problem.shape[1]))
    probabilities[:, model.classes_] = model.predict_proba([*map(encoded, rows.features())])
    return probabilities.argmax(axis=1), probabilities


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


RANDOM_THRESHOLD = Method(
    _random_threshold,
    _plan_fit,
    ("max_gap", "confidence", "fairness"),
    own_settings=FitSettings,
    fits_threshold=True,
)
THRESHOLD_OPTIMIZER = Method(
    _score_for_optimizer,
    _plan_optimizer,
    answer=_optimizer_answer,
    own_settings=FitSettings,
    fits_threshold=True,
)
LOGISTIC = Method(
    lambda problem: Selection(),
    answer=_logistic_answer,
    shots=False,
    uses_model=False,
    fits_threshold=True,
)
