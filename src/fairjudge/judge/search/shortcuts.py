"""Two ways to make a greedy step without asking every juror about every candidate.

`search_fast` probes every candidate, predicts the rest, and asks only where it could matter.
`search_exact` is branch and bound: it makes Algorithm 1's pick, ties included.
"""

import math
from dataclasses import replace

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.votes import centred
from fairjudge.judge.search.forecast import Forecast
from fairjudge.judge.search.matrix import VoteMatrix
from fairjudge.judge.search.objective import UNKNOWN

TOLERANCE = 0.01
"""The search stops when it expects the best candidate to outscore its pick by less than this."""

_JURORS_A_VISIT = 6
_CANDIDATES_A_ROUND = 48
_SAMPLES = 48
_HOPELESS = 1e-6
# A poor forecast costs calls here but never the right pick, so a rough one will do.
_EXACT_TOLERANCE = 0.03
_EXACT_FULL_ROWS = 4
# Few enough that the engine still holds a candidate's prefix when the search comes back to it.
_EXACT_CANDIDATES_A_ROUND = 32
_EXACT_JURORS_A_VISIT = 16
_EXACT_ROUNDS_A_FIT = 8


def first_in_full(candidates: int) -> int:
    """How many candidates all jurors are asked about, for the first forecast to learn from."""
    return min(max(candidates // 10, 4), 10, candidates)


def search_fast(
    matrix: VoteMatrix,
    rng: np.random.Generator,
    tolerance: float = TOLERANCE,
    full_rows: int | None = None,
) -> None:
    """Ask until the leader is expected to be within `tolerance` of the best candidate.

    Every answer is first predicted. The size of those errors sets how uncertain later predictions
    are taken to be, so a model that is hard to predict gets more calls, up to all of them.
    """
    everyone = np.arange(len(matrix.votes))
    matrix.ask(np.sort(rng.permutation(everyone)[: full_rows or first_in_full(len(everyone))]))
    matrix.ask(everyone, Forecast(matrix).best_probe())
    caution = 1.0
    watched = everyone
    while not matrix.complete.all():
        forecast = Forecast(matrix, caution)
        means, spreads, ceilings = _outlook(matrix, watched, forecast, rng)
        favourite = watched[[means.argmax()]]
        loss, promise = _expected_loss(means, spreads, ceilings)
        # Hopeless candidates are not forecast again until the search is about to stop.
        kept = watched[(promise > _HOPELESS) | matrix.complete[watched] | (watched == favourite)]
        if loss > tolerance:
            count = min(
                _CANDIDATES_A_ROUND, math.ceil(len(everyone) / 8), np.count_nonzero(promise)
            )
            chosen = np.sort(watched[np.argsort(-promise, kind="stable")[:count]])
            jurors = _least_certain(matrix, forecast, chosen)
            caution = _ask_and_check(matrix, forecast, chosen, jurors)
        elif not matrix.complete[favourite].all():
            caution = _ask_and_check(matrix, forecast, favourite, ~matrix.asked[favourite])
        elif len(watched) == len(everyone):
            return
        else:
            kept = everyone
        watched = kept


def _ask_and_check(
    matrix: VoteMatrix, forecast: Forecast, candidates: Ints, jurors: Bools
) -> float:
    """Ask, compare each answer with what was predicted, and return the next forecast's caution."""
    predicted = forecast.predict(candidates)
    matrix.ask(candidates, jurors)
    errors = (matrix.margins[candidates] - predicted.mean)[jurors] / predicted.spread[jurors]
    # 1 if the errors were as large as foretold. A few answers move the caution only a little.
    surprise = np.mean(np.minimum(errors**2, 25))
    weight = errors.size / (errors.size + 100)
    return float(np.clip(forecast.caution * (1 + weight * (surprise - 1)), 1, 1e12))


def _outlook(
    matrix: VoteMatrix, candidates: Ints, forecast: Forecast, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Each candidate's expected score, the spread of that, and the most it could be."""
    objective = matrix.objective
    ceilings = matrix.ceilings(candidates) / objective.points_per_unit
    means, spreads = ceilings.copy(), np.zeros(len(ceilings))
    incomplete = ~matrix.complete[candidates]
    means[incomplete] = -np.inf
    open_ = np.flatnonzero(incomplete & (ceilings > means.max()))
    seed = rng.integers(2**32)
    for start in range(0, len(open_), 128):
        part = open_[start : start + 128]
        votes = forecast.sample_votes(candidates[part], _SAMPLES, np.random.default_rng(seed))
        scores = objective.points(votes) / objective.points_per_unit
        means[part], spreads[part] = scores.mean(axis=1), scores.std(axis=1)
    return means, spreads, ceilings


def _expected_loss(means: Floats, spreads: Floats, ceilings: Floats) -> tuple[float, Floats]:
    """How far the best score is expected to lie above the favourite's, and each one's share in it."""
    best = means.max()
    step = max((np.minimum(means + 4 * spreads, ceilings).max() - best) / 32, 0)
    levels = best + step * (np.arange(32) + 0.5)
    z = np.clip((means[:, None] - levels) / (spreads[:, None] + 1e-12), -8, 8)
    # Close to the normal distribution function, which NumPy lacks.
    above = (1 + np.tanh(0.7979 * (z + 0.044715 * z * z * z))) / 2
    above = np.where(levels < ceilings[:, None], above, 0)
    loss = step * (1 - np.prod(1 - above, axis=0)).sum()
    return float(loss), step * above.sum(axis=1)


def _least_certain(matrix: VoteMatrix, forecast: Forecast, candidates: Ints) -> Bools:
    """For each candidate, the unasked jurors whose votes are most in doubt."""
    asked, predicted = matrix.asked[candidates], forecast.predict(candidates)
    if matrix.is_centred:
        predicted = replace(predicted, mean=centred(predicted.mean, matrix.objective.labels))
    doubt = np.where(asked, -1, 1 - predicted.chances().max(axis=-1))
    ranks = np.argsort(-doubt, axis=1, kind="stable").argsort(axis=1)
    # Where very many votes are in doubt, small visits would only multiply the rounds.
    counts = np.maximum(_JURORS_A_VISIT, np.maximum(doubt, 0).sum(axis=1, keepdims=True))
    chosen: Bools = (ranks < counts) & ~asked
    return chosen


def search_exact(matrix: VoteMatrix, rng: np.random.Generator) -> None:
    """Ask until no other candidate could displace the leader, however its other jurors voted.

    Forecasts only order the questions. A candidate is dropped on its real votes alone.
    """
    search_fast(matrix, rng, _EXACT_TOLERANCE, _EXACT_FULL_ROWS)
    objective = matrix.objective
    forecast = Forecast(matrix)
    queue = np.arange(len(matrix.votes))
    promise = objective.points(forecast.predict(queue).chances().argmax(axis=-1))
    queue = queue[np.argsort(-promise, kind="stable")]
    rounds = 0
    while len(queue):
        front, queue = queue[:_EXACT_CANDIDATES_A_ROUND], queue[_EXACT_CANDIDATES_A_ROUND:]
        alive = front[matrix.could_win(front, matrix.votes[front])]
        if len(alive) == len(front) or (len(alive) and not len(queue)):
            rounds += 1
            forecast = forecast if rounds % _EXACT_ROUNDS_A_FIT else Forecast(matrix)
            matrix.ask(alive, _most_damaging(matrix, forecast, alive))
        queue = np.concatenate([alive, queue])


def _most_damaging(matrix: VoteMatrix, forecast: Forecast, candidates: Ints) -> Bools:
    """For each candidate, the next few jurors on the route expected to rule it out soonest.

    One route shows that it errs too often. The others show that its gap is too wide: that one group
    has at least so many votes for a label, and another at most so many.
    """
    chances = forecast.predict(candidates).chances()
    labels, asked = matrix.objective.labels, matrix.asked[candidates]
    likeliest = chances.argmax(axis=-1)
    right = chances[:, np.arange(len(labels)), labels]
    routes = [right] + [right - 2 * proof for proof in matrix.objective.gap_proofs(chances)]
    ranks = np.where(asked, np.inf, routes).argsort(axis=-1, kind="stable").argsort(axis=-1)

    def needed(order: Ints, lengths: Ints) -> Ints:
        """How many of `lengths` would be too short, if the jurors voted as predicted."""
        shown = (order[:, None] < lengths[:, None]) | asked[:, None]
        votes = np.where(shown, likeliest[:, None], UNKNOWN)
        short: Ints = matrix.could_win(candidates, votes).sum(axis=1)
        return short

    coarse = np.linspace(0, len(labels), 17)[1:].round().astype(int)
    best = np.argmin([needed(order, coarse) for order in ranks], axis=0)
    order = ranks[best, np.arange(len(candidates))]
    chosen: Bools = order <= needed(order, np.arange(1, _EXACT_JURORS_A_VISIT))[:, None]
    return chosen
