"""Successive halving: ask many prompts a little, and the promising ones more and more."""

import math
from collections.abc import Callable

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.search.forecast import Forecast
from fairjudge.core.search.votes import VoteMatrix

_SCOUTS = 3
_FEWEST_PROBES = 4
_FINALISTS = 2

Value = Callable[[Floats, Floats | None], Floats]
"""Margins on the first so many jurors, and their uncertainty, to each prompt's value."""


def halve_with_forecast(answers: VoteMatrix, value: Value, budget: int) -> Ints:
    """The prompts that were heard, best first, for about `budget` questions.

    The first few are put to every juror. From those, the others' margins on the whole panel are
    forecast, so that a prompt is judged on far more jurors than it has met. Prompts that the budget
    cannot reach are left off the end.
    """
    count, jurors = answers.votes.shape
    answers.ask(np.arange(count if count * jurors <= budget else min(count, _SCOUTS)))
    alive = np.flatnonzero(~answers.complete)
    rounds = max(math.ceil(math.log(max(len(alive) / _FINALISTS, 1), 4)) + 1, 2)
    left = budget - int(answers.asked.sum())
    alive = alive[: max(left // (2 * _FEWEST_PROBES), _FINALISTS)]
    dropped: list[Ints] = []
    heard = 0
    for remaining in range(rounds, 0, -1):
        if not len(alive):
            break
        share = (budget - int(answers.asked.sum())) // remaining
        heard = jurors if remaining == 1 else heard + max(share // len(alive), _FEWEST_PROBES)
        answers.ask(alive, np.arange(jurors) < heard)
        if heard >= jurors:
            break
        predicted = Forecast(answers).predict(alive)
        alive = alive[np.argsort(-value(predicted.mean, predicted.spread), kind="stable")]
        affordable = (budget - int(answers.asked.sum())) // (jurors - heard)
        kept = max(affordable if remaining == 2 else len(alive) // 4, 1)
        alive, dropped = np.sort(alive[:kept]), [alive[kept:], *dropped]
    complete = np.flatnonzero(answers.complete)
    order = np.argsort(-value(answers.margins[complete], None), kind="stable")
    return np.concatenate([complete[order], *dropped])


def halve_on_votes(answers: VoteMatrix, value: Value, budget: int, fewest: int) -> tuple[int, int]:
    """The best of a few prompts, on real answers alone, and how many jurors it has met."""
    count, jurors = answers.votes.shape
    alive, heard = np.arange(count), 0
    for remaining in range(math.ceil(math.log2(count)) + 1, 0, -1):
        share = max(budget - int(answers.asked.sum()), 0) // remaining
        heard = min(max(heard + share // len(alive), fewest), jurors)
        answers.ask(np.sort(alive), np.arange(jurors) < heard)
        order = np.argsort(-value(answers.margins[alive, :heard], None), kind="stable")
        alive = alive[order[: math.ceil(len(alive) / 2)]]
    return int(alive[0]), heard
