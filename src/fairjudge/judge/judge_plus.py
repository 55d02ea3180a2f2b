"""judge-plus: the most accurate prompt and threshold that keep to the limits on new rows.

Proposers make prompts, each for one choice of columns, and the prompts compete in a `Race`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.rows import Rows, rank_within_cell, round_robin
from fairjudge.core.scoring import Step, log_probs_of
from fairjudge.core.streams import Stream
from fairjudge.core.votes import margins_of
from fairjudge.errors import InputError
from fairjudge.judge.race import Entry, Layout, Race
from fairjudge.judge.search.diversity import candidate_count
from fairjudge.model.blend.weighing import block_of
from fairjudge.model.confirming import goal_for, threshold_details
from fairjudge.model.features import Features, Matrix, side_by_side
from fairjudge.model.logistic import limited_regression, regression
from fairjudge.model.problem import Method, Problem, Selection, Setup, Work
from fairjudge.settings.methods import JudgePlusSettings
from fairjudge.table.sensitive import looks_sensitive

_MOST_LAYOUTS = 5
_FEWEST_COLUMNS = 2
_CLEAREST_SHARE = 0.25
_HEADROOM_WON = 0.4
_GAP_WEIGHT = 2
# In logits: how far the columns are expected to move the fair regression's score.
_USUAL_SPREAD = 2.0
_NO_GAP = 0.001
_USUAL_BUDGETS = (1000, 16_000)
_USUAL_FIRST_ROWS = 100
# Each round's share of the budget. The final gets the rest, and all that the rounds do not use.
_ROUNDS = (0.18, 0.14, 0.09, 0.09, 0.09, 0.09, 0.09, 0.09)
_FRESH_ROUNDS = 2
# Of a round's share. The rest checks the leaders on more rows.
_FOR_NEWCOMERS = 0.7
_LEADERS = 2


@dataclass(frozen=True)
class Proposer:
    """Makes prompts that show the columns of one layout."""

    layout: Layout
    clear_rows: Ints
    """The candidates that best show what a fair classifier would answer."""
    cells: Ints
    """Of all search rows."""
    ceiling: float
    """The balanced accuracy of that classifier, which a prompt is unlikely to pass."""

    def promise(self, best: Entry) -> float:
        """What its prompts may come to, if `best` is the best so far."""
        return best.value + _HEADROOM_WON * max(self.ceiling - best.value, 0)

    def fresh(self, k: int, rng: np.random.Generator) -> Entry:
        """As many demonstrations from each cell, in random order."""
        drawn = rng.permutation(self.clear_rows)
        return Entry(
            self.layout, tuple(rng.permutation(round_robin(drawn, self.cells)[:k]).tolist())
        )

    def varied(self, entry: Entry, rng: np.random.Generator) -> Entry:
        """`entry` with one demonstration replaced by another of its cell, if there is one."""
        shown = list(entry.demonstrations)
        place = rng.integers(len(shown))
        alike = self.clear_rows[self.cells[self.clear_rows] == self.cells[shown[place]]]
        if len(others := np.setdiff1d(alike, shown)):
            shown[place] = int(rng.choice(others))
        return Entry(self.layout, tuple(shown))


def proposers(setup: Setup, rows: Rows, candidates: Ints, *, fewer_columns: bool) -> list[Proposer]:
    """`rows` are the search rows. With `fewer_columns`, also for layouts that leave some out."""
    shown = setup.row_format.columns
    features = Features(rows.features(), shown, setup.columns, ranges=True)
    by_column = features.by_column(rows.features())
    no_gap = replace(setup.limits, max_gap=_NO_GAP)
    made = []
    for columns in _column_sets(setup, rows, by_column) if fewer_columns else [shown]:
        matrix = side_by_side([by_column[column] for column in columns])
        fair = limited_regression(setup, no_gap, rows, [block_of("", matrix, _USUAL_SPREAD)]).chosen
        scores = fair.learned.logits + fair.offsets
        clear_rows = _clear_rows(rows, scores, candidates, setup.settings.k)
        is_right = scores.argmax(axis=1) == rows.labels
        ceiling = np.mean([is_right[rows.labels == y].mean() for y in np.unique(rows.labels)])
        if set(columns) & set(features.text_columns):
            # A model reads more in a text than its words tell. The row's cell stands in for that.
            matrix = side_by_side([matrix, np.eye(rows.cells.max() + 1)[rows.cells]])
        texts = rows.written_as(setup.row_format.showing(columns)).texts
        code_of = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        layout = Layout(columns, np.array([code_of[text] for text in texts]), matrix)
        made.append(Proposer(layout, clear_rows, rows.cells, float(ceiling)))
    return made


def _column_sets(setup: Setup, rows: Rows, by_column: dict[str, Matrix]) -> list[tuple[str, ...]]:
    """All columns, then ever fewer. Those that tell the group go first, then those that say least.

    A gap must not be narrowed by leaning on another protected attribute, so only the first has any.
    """

    def worth(column: str) -> float:
        features = by_column[column]
        chances = softmax(regression(features, rows.labels, setup.shape[1]).logits(features))
        means = [chances[rows.groups == group].mean(axis=0) for group in np.unique(rows.groups)]
        return float((chances.std(axis=0) - _GAP_WEIGHT * np.ptp(means, axis=0)).mean())

    allowed = [c for c in by_column if c in setup.protected or not looks_sensitive(c)]
    best = sorted(allowed, key=worth, reverse=True)
    sizes = np.linspace(len(by_column), min(_FEWEST_COLUMNS, len(best)), _MOST_LAYOUTS)[1:]
    fewer = [tuple(c for c in by_column if c in best[: round(size)]) for size in sizes]
    return list(dict.fromkeys(filter(None, [tuple(by_column), *fewer])))


def _clear_rows(rows: Rows, scores: Floats, candidates: Ints, fewest: int) -> Ints:
    """From each cell, the candidates whose own label the `scores` favour most."""
    favour = scores[candidates, rows.labels[candidates]] - scores[candidates].mean(axis=1)
    ranked = candidates[np.argsort(-favour, kind="stable")]
    cells = rows.cells[ranked]
    kept = np.maximum(_CLEAREST_SHARE * np.bincount(cells)[cells], fewest)
    clear: Ints = ranked[rank_within_cell(cells) < kept]
    return clear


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
    settings, rows = setup.settings, len(setup.search_rows)
    count = min(candidate_count(settings.candidates or rows, len(setup.train)), rows - 1)
    if settings.k > count:
        fix = "raise --candidates" if count < rows - 1 else "use more training rows"
        raise InputError(
            f"-k is {settings.k}, but there are only {count} candidates. Lower -k or {fix}."
        )
    return count


def _plan(setup: Setup) -> Work:
    _candidate_count(setup)
    budget, first = _budget(setup), _first_rows(setup)
    entries = sum(_ROUNDS) * _FOR_NEWCOMERS * budget / first
    return Work(budget, other_rows=1.3 * entries * setup.settings.k, together=2 * first)


def _newcomers(
    race: Race,
    proposing: Sequence[Proposer],
    number: int,
    count: int,
    k: int,
    rng: np.random.Generator,
) -> list[Entry]:
    """The first round tries every layout, and the others the two that promise most."""
    if number == 0:
        # Fewest columns first: they cost least, should the budget not reach every layout.
        return [proposing[-1 - n % len(proposing)].fresh(k, rng) for n in range(count)]
    best_of = {entry.layout: entry for entry in reversed(race.ranked())}
    tried = [proposer for proposer in proposing if proposer.layout in best_of]
    leading = sorted(tried, key=lambda proposer: -proposer.promise(best_of[proposer.layout]))[:2]
    turns = islice(cycle([leading[0], *leading]), count)
    if number < _FRESH_ROUNDS:
        return [proposer.fresh(k, rng) for proposer in turns]
    return [proposer.varied(best_of[proposer.layout], rng) for proposer in turns]


def _race_for(problem: Problem, rows: Rows) -> Race:
    def ask(entry: Entry, asked: Ints) -> Floats:
        shown = problem.row_format.showing(entry.layout.columns)
        examples = rows.at(np.array(entry.demonstrations)).written_as(shown)
        prompt = shown.template.prompt(examples.examples(range(len(examples))))
        texts = rows.at(asked).written_as(shown).texts
        return margins_of(log_probs_of(problem.services.score, prompt, texts))

    # Rare cells come early, so that the first few rows tell most.
    order = round_robin(problem.rng(Stream.JUDGE_PLUS_JURORS).permutation(len(rows)), rows.cells)
    goal = goal_for(problem, len(rows))
    return Race(ask, goal, groups=rows.groups, labels=rows.labels, order=order)


def _select(problem: Problem) -> Selection:
    """Each round enters new prompts and checks the leaders. Its leader is recorded as a step."""
    settings, rng = problem.settings, problem.rng(Stream.JUDGE_PLUS_ORDER)
    budget, first, positions = _budget(problem), _first_rows(problem), problem.search_rows
    rows = problem.train.at(positions)
    pool = round_robin(rng.permutation(len(rows)), rows.cells)[: _candidate_count(problem)]
    # Bare values in a user's prompt have no legend that could follow a change of columns.
    may_drop = bool(settings.max_features) and (settings.template == "paper" or not settings.prompt)
    proposing = proposers(problem, rows, pool, fewer_columns=may_drop)
    race = _race_for(problem, rows)

    leaders = []
    for number, share in enumerate(_ROUNDS):
        stop = race.spent + int(share * budget)
        count = int(_FOR_NEWCOMERS * share * budget) // first
        race.enter(_newcomers(race, proposing, number, count, settings.k, rng), first)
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
    details = threshold_details(winner.curve, len(rows) - settings.k)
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
    accuracy, gap = float(curve.accuracy[curve.best]), float(curve.gap[curve.best])
    return entry.value, accuracy, gap, float(curve.answer_rates[curve.best, 1])


def _described(entry: Entry) -> dict[str, Any]:
    _, accuracy, gap, _ = _figures(entry)
    columns, asked = list(entry.layout.columns), len(entry.asked)
    return {"columns": columns, "asked": asked, "balanced_accuracy": accuracy, "gap": gap}


JUDGE_PLUS = Method(
    _select,
    _plan,
    fits_threshold=True,
    keeps_to_limit=True,
    own_settings=JudgePlusSettings,
)
