"""The most accurate prompt and threshold that keep to the limits on new rows."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.rows import Rows, round_robin
from fairjudge.core.scoring import log_probs_of
from fairjudge.core.streams import Stream
from fairjudge.core.votes import margins_of
from fairjudge.errors import InputError
from fairjudge.judge.proposals import Proposer, proposers
from fairjudge.judge.race import Entry, Race
from fairjudge.judge.search.diversity import candidate_count
from fairjudge.judge.search.greedy import Step
from fairjudge.model.problem import Method, Problem, Selection, Setup, Work
from fairjudge.model.thresholds import goal_for, threshold_details
from fairjudge.settings.methods import JudgePlusSettings

_USUAL_BUDGETS = (1000, 16_000)
_USUAL_FIRST_ROWS = 100
# Each round's share of the budget. The final gets the rest, and all that the rounds do not use.
_ROUNDS = (0.18, 0.14, 0.09, 0.09, 0.09, 0.09, 0.09, 0.09)
_FRESH_ROUNDS = 2
# Of a round's share. The rest checks the leaders on more rows.
_FOR_NEWCOMERS = 0.7
_LEADERS = 2


def _budget(setup: Setup) -> int:
    given, least = setup.settings.budget, 32 * setup.shape[0] * setup.shape[1]
    if given and given < least:
        raise InputError(f"--budget is {given}, but judge-plus needs at least {least} here.")
    return given or max(int(np.clip(4 * len(setup.search_rows), *_USUAL_BUDGETS)), least)


def _first_rows(setup: Setup) -> int:
    """How many rows a new prompt is put to."""
    cells, budget = setup.shape[0] * setup.shape[1], _budget(setup)
    wanted = cells * setup.settings.jury_size if setup.settings.jury_size else _USUAL_FIRST_ROWS
    return min(wanted, budget // 40)


def _candidate_count(setup: Setup) -> int:
    own, rows = setup.settings, len(setup.search_rows)
    count = min(candidate_count(own.candidates or rows, len(setup.train)), rows - 1)
    if own.k > count:
        fix = "raise --candidates" if count < rows - 1 else "use more training rows"
        raise InputError(
            f"-k is {own.k}, but there are only {count} candidates. Lower -k or {fix}."
        )
    return count


def _plan(setup: Setup) -> Work:
    _candidate_count(setup)
    budget, first = _budget(setup), _first_rows(setup)
    entries = sum(_ROUNDS) * _FOR_NEWCOMERS * budget / first
    return Work(budget, other_rows=1.3 * entries * setup.settings.k, together=2 * first)


def _newcomers(
    race: Race,
    makers: Sequence[Proposer],
    number: int,
    count: int,
    k: int,
    rng: np.random.Generator,
) -> list[Entry]:
    """The first round tries every layout, and the others the two that promise most."""
    if number == 0:
        # Fewest columns first: they cost least, should the budget not reach every layout.
        return [makers[-1 - n % len(makers)].fresh(k, rng) for n in range(count)]
    best_of = {entry.layout: entry for entry in reversed(race.ranked())}
    tried = [maker for maker in makers if maker.layout in best_of]
    leading = sorted(tried, key=lambda maker: -maker.promise(best_of[maker.layout]))[:2]
    turns = islice(cycle([leading[0], *leading]), count)
    if number < _FRESH_ROUNDS:
        return [maker.fresh(k, rng) for maker in turns]
    return [maker.varied(best_of[maker.layout], rng) for maker in turns]


def _race_for(problem: Problem, rows: Rows) -> Race:
    def ask(entry: Entry, asked: Ints) -> Floats:
        shown = problem.row_format.showing(entry.layout.columns)
        prompt = shown.template.prompt(
            rows.at(np.array(entry.demonstrations))
            .written_as(shown)
            .examples(range(len(entry.demonstrations)))
        )
        texts = rows.at(asked).written_as(shown).texts
        return margins_of(log_probs_of(problem.services.score, prompt, texts))

    # Rare cells come early, so that the first few rows tell most.
    order = round_robin(problem.rng(Stream.JUDGE_PLUS_JURORS).permutation(len(rows)), rows.cells)
    goal = goal_for(problem, len(rows))
    return Race(ask, goal, groups=rows.groups, labels=rows.labels, order=order)


def select(problem: Problem) -> Selection:
    own, rng = problem.settings, problem.rng(Stream.JUDGE_PLUS_ORDER)
    budget, first, positions = _budget(problem), _first_rows(problem), problem.search_rows
    rows = problem.train.at(positions)
    pool = round_robin(rng.permutation(len(rows)), rows.cells)[: _candidate_count(problem)]
    makers = proposers(problem, rows, pool, fewer_columns=problem.may_drop_columns)
    race = _race_for(problem, rows)

    leaders = []
    for number, share in enumerate(_ROUNDS):
        stop = race.spent + int(share * budget)
        count = int(_FOR_NEWCOMERS * share * budget) // first
        race.enter(_newcomers(race, makers, number, count, own.k, rng), first)
        race.check_leaders(4 * first, stop - race.spent, _LEADERS)
        leaders.append((race.ranked()[0], _figures(race.ranked()[0]), race.spent))
    winner = race.final(budget - race.spent)
    leaders.append((winner, _figures(winner), race.spent))

    assert winner.curve
    tried = sorted({row for entry in race.entries for row in entry.demonstrations})
    steps, before = [], 0
    for leader, figures, spent in leaders:
        steps.append(Step(tried.index(leader.demonstrations[-1]), *figures, spent - before))
        before = spent
    details = threshold_details(winner.curve, len(rows) - own.k)
    details["raced"] = [_described(entry) for entry in race.ranked() if entry is not winner]
    has_all_columns = winner.layout.columns == problem.row_format.columns
    return Selection(
        positions[list(winner.demonstrations)].tolist(),
        steps,
        offsets=winner.curve.offsets[winner.curve.best].tolist(),
        jurors=sorted(positions[winner.asked].tolist()),
        candidates=positions[tried].tolist(),
        columns=[] if has_all_columns else list(winner.layout.columns),
        details=details,
    )


def _figures(entry: Entry) -> tuple[float, float, float, float]:
    """Its value, balanced accuracy, gap and positive rate, at its best threshold."""
    curve = entry.curve
    assert curve
    at = curve.best
    return (
        entry.value,
        float(curve.accuracy[at]),
        float(curve.gap[at]),
        float(curve.answer_rates[at, 1]),
    )


def _described(entry: Entry) -> dict[str, Any]:
    _, accuracy, gap, _ = _figures(entry)
    columns, asked = list(entry.layout.columns), len(entry.asked)
    return {"columns": columns, "asked": asked, "balanced_accuracy": accuracy, "gap": gap}


JUDGE_PLUS = Method(
    select,
    _plan,
    fits_threshold=True,
    keeps_to_limit=True,
    chooses_columns=True,
    own_settings=JudgePlusSettings,
)
