"""The most accurate prompt and threshold that keep to a limit on the gap, on new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.bounds import room_to_confirm
from fairjudge.core.rows import rank_within_cell, round_robin
from fairjudge.core.scoring import poll_of
from fairjudge.core.search.greedy import Step, expected_prompts
from fairjudge.core.search.halving import Value, halve_on_votes, halve_with_forecast
from fairjudge.core.search.threshold import (
    Curve,
    Goal,
    WeightedJury,
    cell_shares,
    positive_threshold,
)
from fairjudge.core.search.votes import VoteMatrix
from fairjudge.core.streams import Stream
from fairjudge.errors import InputError
from fairjudge.methods.problem import Method, Problem, Selection, Setup, Work
from fairjudge.settings.methods import JudgePlusSettings

_SMALLEST_USUAL_BUDGET = 1000
_FINAL_SHARE = 0.3
_FINALISTS = 4
_LARGEST_PANEL = 600
_STAND_BY = 6
# Early steps cannot reach the limit yet. Pressed hard, they would settle for a lopsided threshold.
_EARLY_PRESSURE = 0.6

Order = tuple[int, ...]
"""Candidates, in prompt order."""


@dataclass(frozen=True)
class Recipe:
    """The ingredients, which the ablation in `benchmarks/` switches off one at a time."""

    weighted: bool = True
    random_jurors: bool = True
    soft: bool = True
    threshold_in_search: bool = True
    swaps: bool = True
    final_heats: bool = True


_WHOLE = Recipe()


def _fewest_jurors(setup: Setup) -> int:
    return 4 * setup.shape[0] * setup.shape[1]


def _budget(setup: Setup) -> int:
    own = setup.settings
    exhaustive = expected_prompts("exhaustive", setup.candidate_count, setup.juror_count, own.k)
    least = 8 * _fewest_jurors(setup) * (own.k + 1)
    if own.budget and own.budget < least:
        raise InputError(f"--budget is {own.budget}, but judge-plus needs at least {least} here.")
    return own.budget or max(exhaustive // 5, _SMALLEST_USUAL_BUDGET, least)


def _plan(setup: Setup) -> Work:
    budget = _budget(setup)
    stems = min(setup.candidate_count * (setup.settings.k + 1), budget // 8)
    return Work(budget, other_rows=2 * stems, together=_fewest_jurors(setup))


def _goal(setup: Setup) -> Goal:
    rows = setup.validation
    counts = cell_shares(rows.groups, rows.labels, setup.shape) * len(rows)
    return Goal(
        setup.gap, setup.limit, room_to_confirm(counts, setup.gap, setup.settings.confidence)
    )


def _panel(setup: Setup, rows: Ints, *, weighted: bool = True) -> WeightedJury:
    train = setup.train
    shares = cell_shares(train.groups, train.labels, setup.shape)
    return WeightedJury(
        train.groups[rows], train.labels[rows], shares if weighted else np.sign(shares)
    )


def fit_threshold(
    setup: Setup, rows: Ints, margins: Floats, recipe: Recipe = _WHOLE
) -> tuple[list[float], dict[str, Any]]:
    """Offsets for one prompt with these margins on these training rows, and what others would give."""
    panel, goal = _panel(setup, rows, weighted=recipe.weighted), _goal(setup)
    curve = panel.curve(margins[None], goal, thresholds=91, soft=recipe.soft)
    best = int(curve.value[0].argmax())
    points = [
        {
            "threshold": positive_threshold(curve.offsets[0, place].tolist()),
            "balanced_accuracy": float(curve.accuracy[0, place]),
            "gap": float(curve.gap[0, place]),
            "chosen": place == best,
        }
        for place in _frontier(curve, best)
    ]
    return curve.offsets[0, best].tolist(), {
        "aim": float(curve.aim[0, best]),
        "rows": len(rows),
        "tradeoff": points,
    }


def _frontier(curve: Curve, best: int) -> list[int]:
    """By rising gap, the thresholds that buy at least half a point of accuracy, and the chosen one."""
    kept, reached = [], -np.inf
    for place in np.argsort(curve.gap[0], kind="stable").tolist():
        if place == best or curve.accuracy[0, place] >= reached + 0.005:
            kept.append(place)
            reached = max(reached, curve.accuracy[0, place])
    return kept


class _Search:
    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        self._problem, self._recipe, self._rng = (
            problem,
            recipe,
            problem.rng(Stream.JUDGE_PLUS_JURORS),
        )
        train = problem.train
        seated = np.flatnonzero(np.isin(train.groups, train.groups[problem.jury]))
        rows = self._rng.permutation(
            np.union1d(np.setdiff1d(seated, problem.candidates), problem.jury)
        )
        # Half of each cell is held back, so that the finalists meet rows that did not choose them.
        held = rank_within_cell(train.cells[rows]) % 2 == 1
        self._early, self._fresh = rows[~held], rows[held]
        if len(np.unique(train.cells[self._fresh])) < len(np.unique(train.cells[rows])):
            self._fresh = rows
        self.jurors: set[int] = set()
        self.asked = 0

    def rank(self, orders: Sequence[Order], budget: int, goal: Goal) -> tuple[list[Order], Step]:
        """The orders that were heard, best first, on a new panel; and how the winner did there."""
        size = int(np.clip(budget // 10, _fewest_jurors(self._problem), _LARGEST_PANEL))
        pool = self._early if self._recipe.random_jurors else self._problem.jury
        rows = round_robin(self._rng.permutation(pool), self._problem.train.cells)[:size]
        answers = self._answers(orders, rows)
        ranked = halve_with_forecast(answers, self._value(rows, goal), budget)
        self._count(answers, rows)
        curve = self._curve(rows, answers.margins[ranked[:1]], goal, None)
        at = 0, int(curve.value[0].argmax())
        figures = (curve.value[at], curve.accuracy[at], curve.gap[at], curve.positive_rate[at])
        score, accuracy, gap, rate = map(float, figures)
        step = Step(orders[ranked[0]][-1], score, accuracy, gap, rate, int(answers.asked.sum()))
        return [orders[place] for place in ranked], step

    def final(self, orders: Sequence[Order], budget: int) -> tuple[Order, Ints, Floats]:
        """The winner on fresh rows, those rows, and its margins on them."""
        rows = round_robin(self._fresh, self._problem.train.cells)[: max(budget, 1)]
        answers, goal = self._answers(orders, rows), _goal(self._problem)
        winner, heard = halve_on_votes(
            answers, self._value(rows, goal), budget, _fewest_jurors(self._problem)
        )
        self._count(answers, rows)
        return orders[winner], rows[:heard], answers.margins[winner, :heard]

    def _answers(self, orders: Sequence[Order], rows: Ints) -> VoteMatrix:
        problem, train = self._problem, self._problem.train
        prompts = [problem.prompt(problem.candidates[list(order)]) for order in orders]
        poll = poll_of(problem.services.score, prompts, train.texts_at(rows))
        shape = len(orders), problem.shape[1]
        return VoteMatrix(poll, groups=train.groups[rows], labels=train.labels[rows], shape=shape)

    def _count(self, answers: VoteMatrix, rows: Ints) -> None:
        self.asked += int(answers.asked.sum())
        self.jurors.update(rows[answers.asked.any(axis=0)].tolist())

    def _curve(self, rows: Ints, margins: Floats, goal: Goal, spread: Floats | None) -> Curve:
        panel = _panel(self._problem, rows[: margins.shape[1]], weighted=self._recipe.weighted)
        thresholds = 19 if self._recipe.threshold_in_search else 0
        return panel.curve(
            margins, goal, spread=spread, thresholds=thresholds, soft=self._recipe.soft
        )

    def _value(self, rows: Ints, goal: Goal) -> Value:
        return lambda margins, spread: self._curve(rows, margins, goal, spread).best


def _neighbours(order: Order, stand_by: Sequence[int], rng: np.random.Generator) -> list[Order]:
    """`order`, then each way to move one demonstration last or to swap it for a runner-up."""
    rests = [order[:place] + order[place + 1 :] for place in range(len(order))]
    moved = [(*rest, gone) for rest, gone in zip(rests, order, strict=True)]
    swapped = [(*rest, other) for rest in rests for other in stand_by if other not in order]
    others = [one for one in dict.fromkeys(moved + swapped) if one != order]
    return [order, *(others[place] for place in rng.permutation(len(others)))]


def select(problem: Problem, recipe: Recipe = _WHOLE) -> Selection:
    k, budget, rng = problem.settings.k, _budget(problem), problem.rng(Stream.JUDGE_PLUS_ORDER)
    search = _Search(problem, recipe)
    rounds = k + 1 if recipe.swaps and k > 1 else k
    late = replace(_goal(problem), wall=0)
    early = replace(late, pressure=_EARLY_PRESSURE)
    steps, stand_by = [], list[int]()
    ranked: list[Order] = [()]
    for number in range(rounds):
        share = int((1 - _FINAL_SHARE) * budget - search.asked) // (rounds - number)
        if number < k:
            # Earlier runners-up go first, in case the budget does not reach every candidate.
            queue = dict.fromkeys([*stand_by, *rng.permutation(len(problem.candidates)).tolist()])
            orders = [(*ranked[0], other) for other in queue if other not in ranked[0]]
        else:
            orders = _neighbours(ranked[0], stand_by, rng)
        ranked, step = search.rank(orders, share, late if number >= k - 1 else early)
        if number < k:
            steps.append(step)
            stand_by = [order[-1] for order in ranked[1 : _STAND_BY + 1]]
    finalists = ranked[: _FINALISTS if recipe.final_heats else 1]
    winner, rows, margins = search.final(finalists, budget - search.asked)
    offsets, details = fit_threshold(problem, rows, margins, recipe)
    return Selection(
        problem.candidates[list(winner)].tolist(),
        steps,
        offsets=offsets,
        jurors=sorted(search.jurors),
        details=details,
    )


JUDGE_PLUS = Method(
    select,
    _plan,
    ("max_gap", "confidence", "fairness"),
    uses_jury=True,
    fits_threshold=True,
    keeps_to_limit=True,
    own_settings=JudgePlusSettings,
)
