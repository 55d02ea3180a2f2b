"""FairICL (Bhaila et al., arXiv 2411.02671): rank rows by how well they call up a fair concept."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.cost import Cost
from fairjudge.core.prompts import Example
from fairjudge.core.rows import Rows, in_proportion
from fairjudge.core.streams import Stream
from fairjudge.errors import InputError
from fairjudge.model.problem import Method, Predictions, Problem, Selection, Setup, Work, ask_each
from fairjudge.settings.methods import FairIclSettings

_RANKED_AT_ONCE = 64
# All that the ranking depends on. Runs that differ only in k or in the evaluated model share it.
_RANKING_SETTINGS = (
    "seed",
    *(f"fairicl_{name}" for name in ("share", "tokens", "shots", "epochs", "batch_size")),
    *(f"fairicl_{name}" for name in ("learning_rate", "rows", "proxies")),
)


def _proxies(setup: Setup) -> list[str]:
    columns = {column.lower(): column for column in setup.row_format.columns}
    if unknown := [name for name in setup.settings.fairicl_proxies if name.lower() not in columns]:
        raise InputError(
            f"--fairicl-proxies names {unknown[0]}, which the prompt does not show. It shows: "
            f"{', '.join(columns.values())}."
        )
    names = [name.lower() for name in setup.settings.fairicl_proxies or setup.usual_proxies]
    return [columns[name] for name in names if name in columns]


def _originals(setup: Setup) -> Ints:
    train = setup.train
    return in_proportion(
        np.arange(len(train)),
        train.cells,
        setup.settings.fairicl_rows,
        setup.rng(Stream.FAIRICL_ROWS),
    )


def _plan(setup: Setup) -> Work:
    settings, rows = setup.settings, len(_originals(setup))
    if min(rows, settings.fairicl_pool) < settings.k or rows <= settings.fairicl_shots:
        raise InputError("fairicl has fewer rows than -k. Raise --fairicl-pool or --fairicl-rows.")
    _proxies(setup)
    trained = settings.fairicl_epochs * (rows + round(settings.fairicl_share * rows))
    # Nothing is shared between sequences, and the backward pass doubles each.
    return Work(trained + rows, other_rows=trained * (2 * settings.fairicl_shots + 3) + rows)


def synthetic_rows(setup: Setup, among: Ints, count: int) -> list[tuple[dict[str, str], int]]:
    """Rows whose group is independent of their label: each value is drawn among those remaining."""
    train, features = setup.train, setup.train.features()
    rng = setup.rng(Stream.FAIRICL_SYNTHETIC_ROWS)
    tied = list(dict.fromkeys([*setup.protected, *_proxies(setup)]))
    free = [column for column in setup.row_format.columns if column not in tied]
    codes = {
        column: np.unique([features[row][column] for row in among], return_inverse=True)[1]
        for column in (*free, *tied)
    }

    def narrow(first: Ints, columns: Sequence[str]) -> int:
        left = np.arange(len(among))
        for values in (first, *(codes[column] for column in columns)):
            if len(left) > 1:
                left = left[values[left] == rng.choice(np.unique(values[left]))]
        return int(among[left[0]])

    made = []
    for _ in range(count):
        body, person = narrow(train.labels[among], free), narrow(train.groups[among], tied)
        values = {**features[body], **{column: features[person][column] for column in tied}}
        made.append((values, int(train.labels[body])))
    return made


def _rank(problem: Problem) -> dict[str, Any]:
    """Train the concept tokens, and order the rows by how little the tokens surprise after each."""
    settings, rng, among = (
        problem.settings,
        problem.rng(Stream.FAIRICL_TRAINING),
        _originals(problem),
    )
    originals = problem.train.examples(among)
    extra = synthetic_rows(problem, among, round(settings.fairicl_share * len(among)))
    examples = originals + [Example(problem.row_format.text(v), label) for v, label in extra]
    size = settings.fairicl_batch_size
    orders = [rng.permutation(len(examples)) for _ in range(settings.fairicl_epochs)]
    batches = [
        order[start : start + size] for order in orders for start in range(0, len(order), size)
    ]
    total = settings.fairicl_epochs * len(examples) + len(among)

    def batch(step: int) -> list[tuple[str, int]]:
        problem.services.report(min(step * size, total - len(among)), total)
        answered = []
        for index in batches[step]:
            others = rng.choice(len(among), settings.fairicl_shots + 1, replace=False)
            shown = [originals[other] for other in others if other != index][
                : settings.fairicl_shots
            ]
            example = examples[index]
            answered.append((problem.template.prompt(shown).fill(example.text), example.label))
        return answered

    concepts, bare = problem.services.concept_tokens(settings.fairicl_tokens), problem.prompt([])
    losses = concepts.train(batch, steps=len(batches), learning_rate=settings.fairicl_learning_rate)
    surprise: list[float] = []
    for part in np.array_split(among, math.ceil(len(among) / _RANKED_AT_ONCE)):
        answered = [(bare.fill(e.text), e.label) for e in problem.train.examples(part)]
        surprise += concepts.surprise(answered).tolist()
        problem.services.report(total - len(among) + len(surprise), total)
    problem.services.add_cost(Cost(total, concepts.tokens_computed))
    ranked = among[np.argsort(surprise, kind="stable")]
    return {"ranked": ranked.tolist(), "losses": losses, "sequences": total}


def _select(problem: Problem) -> Selection:
    settings = problem.settings
    ranking = problem.services.remember(_RANKING_SETTINGS, lambda: _rank(problem))
    pool = ranking["ranked"][: settings.fairicl_pool]
    rng = problem.rng(Stream.FAIRICL_FIXED_DRAW)
    fixed = rng.choice(pool, settings.k, replace=False).tolist() if settings.fairicl_fixed else []
    details = {"losses": ranking["losses"]}
    return Selection(fixed, pool=pool, details=details, other_prompts=ranking["sequences"])


def _answer(problem: Problem, selection: Selection, rows: Rows) -> Predictions:
    """Each draw is seeded by the query's text, so a row gets the same prompt in any file."""
    draws = (
        problem.rng(Stream.FAIRICL_QUERY_DRAW, zlib.crc32(text.encode())) for text in rows.texts
    )
    shown = [rng.choice(selection.pool, problem.settings.k, replace=False) for rng in draws]
    return ask_each(problem, shown, rows, selection.offsets)


FAIRICL = Method(
    _select,
    _plan,
    answer=_answer,
    fixed_by="fairicl_fixed",
    learns_from_all_rows=True,
    own_settings=FairIclSettings,
    weights_setting="fairicl_model",
)
