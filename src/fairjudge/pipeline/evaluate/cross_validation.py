"""Measure methods on few labels: each row is answered by a fit that never saw its label."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.folds import FOLDS
from fairjudge.core.rows import Rows
from fairjudge.judge.calibration import choose
from fairjudge.methods import limits_to_check
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.confirming import rows_to_confirm
from fairjudge.model.problem import Method, Problem, Selection, Setup
from fairjudge.pipeline.evaluate.held_out import HeldOutAnswers, Output
from fairjudge.pipeline.evaluate.judging_rows import WITHOUT_LABELS, Answered
from fairjudge.pipeline.evaluate.label_next import wanted_rows


def answer_in_folds(
    problem: Problem, methods: dict[str, Method], final: Selection
) -> HeldOutAnswers:
    """`final` is the chosen method's fit to all labels. It answers only rows that have none."""
    name, fits = problem.settings.method, dict(_fits_by_fold(problem, methods))
    judges: Ints = np.flatnonzero(~problem.is_picked)
    affordable = np.intersect1d(judges, problem.order[: budget_of(problem).labelled])
    if any(one.asks_model for one in (final, *fits[name][1])):
        judges = affordable
    outputs, unlabelled = {}, {}
    for title, (own, by_fold) in fits.items():
        asks_model = own.uses_model and any(one.asks_model for one in by_fold)
        outputs[title] = _output(own, problem, by_fold, affordable if asks_model else judges)
    if rows := confirming_rows(problem, final.most_confirming):
        for title, one in ({name: final} | final.parts).items():
            if final.asks_model or not one.asks_model:  # A part may not cost more than the whole.
                unlabelled[title] = Answered(rows, *methods[name].answers(problem, one, rows))
    confirming = {"cross_validated": outputs[name].on(problem.train)}
    if name in unlabelled:
        confirming[WITHOUT_LABELS] = unlabelled[name]
    wanted = wanted_rows(methods[name], problem, final)
    return HeldOutAnswers(outputs, confirming, unlabelled, wanted)


def _fits_by_fold(
    problem: Problem, methods: dict[str, Method]
) -> Iterator[tuple[str, tuple[Method, list[Selection]]]]:
    """Each method, and then each of its parts, fitted without each fold."""
    parts = [np.flatnonzero(problem.folds != fold) for fold in range(FOLDS)]
    for name, method in methods.items():
        if method.select_on_parts:
            by_fold = method.select_on_parts(problem, parts)
        else:
            by_fold = [choose(method, _with_only(problem, rows)) for rows in parts]
        yield name, (method, by_fold)
        for title in by_fold[0].parts:
            yield title, (method, [one.parts[title] for one in by_fold])


def _with_only(problem: Problem, rows: Ints) -> Problem:
    return replace(problem, train=problem.train.at(rows))


def _output(method: Method, problem: Problem, by_fold: list[Selection], rows: Ints) -> Output:
    predictions = np.zeros(len(rows), np.int64)
    probabilities = np.zeros((len(rows), problem.shape[1]))
    for fold, selection in enumerate(by_fold):
        if (held := problem.folds[rows] == fold).any():
            # A selection refers to rows by their place among those that its method was given.
            others = np.flatnonzero(problem.folds != fold)
            own = problem if method.select_on_parts else _with_only(problem, others)
            found = method.answers(own, selection, problem.train.at(rows[held]))
            predictions[held], probabilities[held] = found
    return Output(rows, predictions, probabilities)


def confirming_rows(setup: Setup, most: int | None) -> Rows | None:
    """Those without a label that confirm a limit."""
    count = rows_to_confirm(setup, limits_to_check(setup), most=most).unlabelled
    return setup.unlabelled.at(np.arange(count)) if setup.unlabelled and count else None
