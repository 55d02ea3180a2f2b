"""A result with only the figures from which a verdict is made."""

from dataclasses import replace

import numpy as np

from fairjudge.report.limits import with_reason
from fairjudge.report.verdict import verdict_of
from fairjudge.settings import Options
from fairjudge.verdicts import limits as verdicts
from fairjudge.verdicts.answers import Answers
from fairjudge.verdicts.evaluation import evaluate
from fairjudge.verdicts.limits import Evidence


def evaluate_answers(predictions, probabilities, *, labels, groups, group_names):
    names = "012"[: 2 if probabilities is None else probabilities.shape[1]]
    return evaluate(
        Answers(groups, labels, predictions, group_names, names, probabilities=probabilities)
    )


def confirm(counts, limits, unlabelled=None, label_names="01"):
    """From counts of (groups, labels, predictions), and of unlabelled rows' (groups, predictions)."""
    answers = counts.astype(float)
    if unlabelled is not None:
        answers[:, 0] += unlabelled
    groups = [str(group) for group in range(len(counts))]
    return verdicts.confirm(Evidence(counts, answers, groups, label_names), limits)


def judged(predictions, labels, groups, check=None, *, is_audit=False):
    answers = Answers(groups, labels, predictions, "FM", ["no", "yes"])
    commonest = replace(answers, predictions=np.full_like(labels, np.bincount(labels).argmax()))
    result = evaluate(answers).figures() | {
        "settings": Options(compare="none").model_dump(),
        "data": {"labels": ["no", "yes"]},
        "comparisons": {"majority": evaluate(commonest).figures()},
        "confirmation": check and with_reason(check),
        **({"segments": []} if is_audit else {"differences": {}, "details": {}}),
    }
    return result | {"verdict": verdict_of(result)}
