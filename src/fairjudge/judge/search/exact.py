"""Branch and bound: Algorithm 1's pick, ties included, without asking every juror."""

import numpy as np

from fairjudge.core.arrays import Bools, Ints
from fairjudge.core.votes import ScoredVotes
from fairjudge.judge.search.fast import search_fast
from fairjudge.judge.search.forecast import Forecast
from fairjudge.judge.search.objective import UNKNOWN

# A poor forecast costs calls here but never the right pick, so a rough one will do.
_LEADER_TOLERANCE = 0.03
_FULL_ROWS = 4
# Few enough that the engine still holds a candidate's prefix when the search comes back to it.
_CANDIDATES_A_ROUND = 32
_JURORS_A_VISIT = 16
_ROUNDS_A_FIT = 8


def search_exact(matrix: ScoredVotes, rng: np.random.Generator) -> None:
    """Ask until no other candidate could displace the leader, however its other jurors voted.

    Forecasts only order the questions. A candidate is dropped on its real votes alone.
    """
    search_fast(matrix, rng, _LEADER_TOLERANCE, _FULL_ROWS)
    objective = matrix.objective
    forecast = Forecast(matrix)
    queue = np.arange(len(matrix.votes))
    promise = objective.points(forecast.predict(queue).chances().argmax(axis=-1))
    queue = queue[np.argsort(-promise, kind="stable")]
    rounds = 0
    while len(queue):
        front, queue = queue[:_CANDIDATES_A_ROUND], queue[_CANDIDATES_A_ROUND:]
        alive = front[matrix.could_win(front, matrix.votes[front])]
        if len(alive) == len(front) or (len(alive) and not len(queue)):
            rounds += 1
            forecast = forecast if rounds % _ROUNDS_A_FIT else Forecast(matrix)
            matrix.ask(alive, _most_damaging(matrix, forecast, alive))
        queue = np.concatenate([alive, queue])


def _most_damaging(matrix: ScoredVotes, forecast: Forecast, candidates: Ints) -> Bools:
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
    chosen: Bools = order <= needed(order, np.arange(1, _JURORS_A_VISIT))[:, None]
    return chosen
