"""From each classifier's answers to its figures."""

from dataclasses import replace

import numpy as np

from fairjudge.core.rows import Rows
from fairjudge.methods import limits_to_check
from fairjudge.model.problem import Setup
from fairjudge.pipeline.evaluate.held_out import Output
from fairjudge.pipeline.evaluate.judging_rows import WITHOUT_LABELS, Answered, AnsweredSets, pooled
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.evaluation import Evaluation, evaluate


def evaluate_outputs(
    setup: Setup, test: Rows, outputs: dict[str, Output], unlabelled: dict[str, Answered]
) -> dict[str, Evaluation]:
    """And last that of always giving the commonest answer.

    A classifier's answers to `unlabelled` rows count towards its groups' rates of answers.
    """
    answers = {}
    for name, output in outputs.items():
        others = {WITHOUT_LABELS: unlabelled[name]} if name in unlabelled else {}
        answers[name] = pooled(setup, {"test": output.on(test), **others})
    answers["majority"] = _commonest(setup, answers[setup.settings.method])
    if not setup.is_cross_validated:
        return {name: evaluate(own) for name, own in answers.items()}
    limits = limits_to_check(setup)
    return {
        name: _of_few_labels(evaluate(own, limits), limits.gap) for name, own in answers.items()
    }


def evaluate_held_out(setup: Setup, sets: AnsweredSets) -> dict[str, Evaluation]:
    """The chosen method, and the commonest answer, on all rows that chose nothing."""
    answers = pooled(setup, sets)
    own = evaluate(answers, limits_to_check(setup))
    return {setup.settings.method: own, "majority": evaluate(_commonest(setup, answers))}


def _commonest(setup: Setup, answers: Answers) -> Answers:
    labelled = answers.labelled
    given = np.full(len(labelled), np.bincount(setup.train.labels[~setup.is_picked]).argmax())
    return replace(labelled, predictions=given, probabilities=np.eye(setup.shape[1])[given])


def _of_few_labels(own: Evaluation, gap: str) -> Evaluation:
    """That the labels are few is no news there, unless the limited gap needs them."""
    kinds = ("no_group", "small_group", *(() if gap == "dp_gap" else ("no_cell", "small_cell")))
    return replace(own, shortfalls=tuple(one for one in own.shortfalls if one["kind"] in kinds))
