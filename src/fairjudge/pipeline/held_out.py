"""Put the test and validation rows to each method's prompt."""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Bools, Ints
from fairjudge.core.cost import Cost
from fairjudge.core.fairness.bounds import wilson_interval
from fairjudge.core.fairness.metrics import tally
from fairjudge.core.rows import Rows
from fairjudge.methods.problem import Method, Predictions, Problem, Selection, Setup
from fairjudge.methods.registry import METHODS
from fairjudge.pipeline.job import Job
from fairjudge.pipeline.problem import problem_for
from fairjudge.pipeline.records import Data
from fairjudge.pipeline.splits import load_split
from fairjudge.report.confirmation import confirm
from fairjudge.report.documents import Confirmation, Flips

_Z_FOR_95_PERCENT = 1.959964


@dataclass(frozen=True)
class HeldOutAnswers:
    test: dict[str, Predictions]
    """By method."""
    confirmation: Confirmation | None
    flips: Flips | None
    cost: Cost
    warnings: list[str]


def answer_held_out_rows(
    job: Job, data: Data, setup: Setup, test: Rows, selections: dict[str, Selection]
) -> HeldOutAnswers:
    """Only the chosen method also answers the validation rows and the flipped rows."""
    settings, method = job.settings, job.method
    own, (flip_rows, flipped) = selections[settings.method], rows_to_flip(job, data)
    prompts = len(test) * len(selections) + len(flipped)
    if job.has_limit:
        prompts += len(setup.validation)
    confirmation = flips = None
    with problem_for(job, method, setup, data, "Evaluating", prompts) as (problem, score):
        if job.has_limit:
            counts = validation_counts(method, problem, own)
            confirmation = confirm(counts, setup.gap, setup.limit, settings.confidence)
        answers = {name: METHODS[name].answers(problem, s, test) for name, s in selections.items()}
        if flipped:
            votes, _ = problem.classify(own.prompt(problem), flipped, own.offsets)
            flips = _flip_summary(votes != answers[settings.method][0][flip_rows])

    warnings = []
    if job.has_limit and (settings.tune or method.uses_validation_rows):
        warnings.append(
            "The validation rows helped to choose this prompt, so the verdict on its gap flatters it."
        )
    warnings += score.warnings("evaluation")
    return HeldOutAnswers(answers, confirmation, flips, score.cost, warnings)


def validation_counts(method: Method, problem: Problem, selection: Selection) -> Ints:
    """The method's answers on the validation rows, as (groups, labels, predictions)."""
    rows = problem.validation
    answers = method.answers(problem, selection, rows)[0] if len(rows) else rows.labels
    return tally(rows.groups, rows.labels, answers, problem.shape)


def rows_to_flip(job: Job, data: Data) -> tuple[Ints, list[str]]:
    """A fixed random sample of test rows, and their flipped texts. Empty if that shows nothing."""
    texts, flipped = (
        load_split(job.workspace, data, "test", text).texts for text in ("text", "flipped")
    )
    can_flip = texts != flipped and job.method.has_prompt(job.settings)
    count = job.settings.flip_rows if can_flip else 0
    rows = np.random.default_rng(0).permutation(len(texts))[:count]
    return rows, [flipped[row] for row in rows]


def _flip_summary(changed: Bools) -> Flips:
    count, rows = int(changed.sum()), len(changed)
    interval = [float(end) for end in wilson_interval(count, rows, _Z_FOR_95_PERCENT)]
    return {"rows": rows, "changed": count, "rate": count / rows, "interval": interval}
