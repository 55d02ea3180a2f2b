"""Put the rows that had no part in choosing to each method's classifier."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.rows import Rows
from fairjudge.methods import METHODS, has_limit, limits_to_check
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.confirming import rows_to_confirm, unseen_training_rows
from fairjudge.model.problem import Problem, Selection, Setup
from fairjudge.pipeline.evaluate.judging_rows import WITHOUT_LABELS, Answered, AnsweredSets


class Output(NamedTuple):
    """One classifier's answers to the rows at `positions`."""

    positions: Ints
    predictions: Ints
    probabilities: Floats | None

    def on(self, rows: Rows) -> Answered:
        return Answered(rows.at(self.positions), self.predictions, self.probabilities)


@dataclass(frozen=True)
class HeldOutAnswers:
    outputs: dict[str, Output]
    """By method, and by each of a method's parts."""
    confirming: AnsweredSets
    """The chosen method's answers to all rows that chose nothing. Empty without a limit."""
    unlabelled: dict[str, Answered] = field(default_factory=dict)
    """Under cross-validation, each classifier's answers to those of them that have no label."""
    label_next: pa.Table | None = None


def extra_prompts(setup: Setup, test: Rows, flip_rows: int) -> int:
    """Only the chosen method also answers the swapped rows, and those that confirm its limits."""
    method = METHODS[setup.settings.method]
    shows_group = set(setup.protected) & set(setup.row_format.columns)
    can_swap = shows_group and method.uses_model and method.has_predictor(setup.settings)
    count = min(flip_rows, len(test)) if can_swap else 0
    if has_limit(setup.settings) and not method.select_on_parts:
        count += rows_to_confirm(setup, limits_to_check(setup), method).total
    return count


def answer_held_out_rows(
    problem: Problem, test: Rows, selections: dict[str, Selection], taken: Ints
) -> HeldOutAnswers:
    """`taken` are the training rows on the chosen method's jury and among its candidates."""
    settings = problem.settings
    method, own = METHODS[settings.method], selections[settings.method]
    confirming = {
        source: Answered(rows, *method.answers(problem, own, rows))
        for source, rows in _confirming_rows(problem, own, taken).items()
    }
    outputs = {
        name: Output(np.arange(len(test)), *METHODS[name].answers(problem, selection, test))
        for name, selection in selections.items()
    }
    for title, part in own.parts.items():
        # A part that asks the model when the whole does not is worth only a sample.
        count = budget_of(problem).labelled if part.asks_model > own.asks_model else None
        some = np.sort(np.random.default_rng(0).permutation(len(test))[:count])
        outputs[title] = Output(some, *method.answers(problem, part, test.at(some)))
    if has_limit(settings):
        confirming = {"test": outputs[settings.method].on(test), **confirming}
    return HeldOutAnswers(outputs, confirming)


def _confirming_rows(setup: Setup, selection: Selection, taken: Ints) -> dict[str, Rows]:
    """Besides the test rows."""
    if not has_limit(setup.settings):
        return {}
    method = METHODS[setup.settings.method]
    wanted = rows_to_confirm(setup, limits_to_check(setup), method, selection.most_confirming)
    taken = np.union1d(taken, np.array([*selection.rows, *selection.pool], np.int64))
    sets = {
        "validation": setup.validation.at(np.arange(wanted.validation)),
        "train": setup.train.at(unseen_training_rows(setup, wanted.train, taken)),
    }
    if setup.unlabelled:
        sets[WITHOUT_LABELS] = setup.unlabelled.at(np.arange(wanted.unlabelled))
    return {source: rows for source, rows in sets.items() if len(rows)}
