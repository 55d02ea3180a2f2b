"""`--method blend`: a head over what a prompt gives and what the table gives. Not in the paper."""

from collections.abc import Sequence

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.errors import InputError
from fairjudge.model.blend.blender import Blender
from fairjudge.model.blend.budget import blend_limits, budget_of, spare_rows
from fairjudge.model.problem import Method, Problem, Selection, Setup, ToEmbed, Work, reading_alike
from fairjudge.settings.methods import BlendSettings


def _prose_cells(setup: Setup) -> ToEmbed:
    """The sentences of the rows that it learns from."""
    budget, row_ids, texts = budget_of(setup), [], []
    for rows in (setup.train, spare_rows(setup)):
        for column in budget.prose:
            row_ids += rows.row_ids.tolist()
            texts += [row[column] for row in rows.features()]
    return np.array(row_ids, np.int64), texts


def _select(problem: Problem) -> Selection:
    return Blender(problem).fit(np.arange(len(problem.train)), is_final=True)


def _select_in_folds(problem: Problem, parts: Sequence[Ints]) -> list[Selection]:
    blender = Blender(problem)
    return [blender.fit(rows) for rows in parts]


def _plan(setup: Setup) -> Work:
    """It counts the folds and the confirmation too, which depend on what the labels show."""
    if setup.settings.miss_cost and setup.shape[1] > 2:
        raise InputError(
            "--miss-cost is for two labels. Name the one that must not be missed with --positive, "
            "or leave it out."
        )
    budget = budget_of(setup)
    first = budget.labelled + budget.spare
    # The fold that holds the demonstrations must draw others.
    another = (budget.labelled + budget.spare_in_folds) * setup.is_cross_validated
    confirming = min(budget.total // 2, len(setup.unlabelled or ()))
    return Work(
        prompts=first,
        at_most=first + another + confirming,
        other_rows=2 * setup.settings.k,
        together=budget.labelled + budget.spare,
        in_evaluation=another + (confirming if budget.has_prose else 0),
    )


_BLEND = Method(
    select=_select,
    plan=_plan,
    embed=_prose_cells,
    select_in_folds=_select_in_folds,
    limits_of=blend_limits,
    fits_threshold=True,
    learns_from_all_rows=True,
    keeps_to_limit=True,
    own_settings=BlendSettings,
)
BLEND = reading_alike(_BLEND)
