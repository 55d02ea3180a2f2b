"""Branch and bound: Algorithm 1's pick, ties included, without asking every juror."""

import numpy as np

from fairjudge.core._arrays import Bools, Ints
from fairjudge.core._ballot import Ballot
from fairjudge.core._fast import search_fast
from fairjudge.core._forecast import Forecast

_LEADER_TOLERANCE = 0.03
# Few enough that the engine still holds a candidate's prefix when the search comes back to it.
_CANDIDATES_A_ROUND = 32
_JURORS_A_VISIT = 16
_ROUNDS_A_FIT = 8


def search_exact(ballot: Ballot, rng: np.random.Generator) -> None:
    """Ask until no other candidate could displace the leader, however its other jurors voted.

    Forecasts only order the questions. A candidate is dropped on its real votes alone.
    """
    search_fast(ballot, rng, _LEADER_TOLERANCE)
    objective = ballot.objective
    forecast = Forecast(ballot)
    queue = np.arange(len(ballot.votes))
    promise = objective.points(forecast.predict(queue).chances().argmax(axis=-1))
    queue = queue[np.argsort(-promise, kind="stable")]
    rounds = 0
    while len(queue):
        front, queue = queue[:_CANDIDATES_A_ROUND], queue[_CANDIDATES_A_ROUND:]
        alive = front[ballot.could_win(front, ballot.votes[front])]
        if len(alive) == len(front) or (len(alive) and not len(queue)):
            rounds += 1
            forecast = forecast if rounds % _ROUNDS_A_FIT else Forecast(ballot)
            ballot.ask(alive, _most_damaging(ballot, forecast, alive))
        queue = np.concatenate([alive, queue])


def _most_damaging(ballot: Ballot, forecast: Forecast, candidates: Ints) -> Bools:
    """The jurors likeliest to vote wrongly: as many as should rule the candidate out, or a visit."""
    chances = forecast.predict(candidates).chances()
    labels = ballot.objective.labels
    right = np.where(ballot.asked[candidates], 2, chances[:, np.arange(len(labels)), labels])
    ranks = np.argsort(right, axis=1, kind="stable").argsort(axis=1)
    # Supposing them all wrong gives the fewest that could do it, so no question is wasted.
    wrong = np.where(np.eye(chances.shape[-1], dtype=bool)[labels], -1, chances).argmax(axis=-1)
    visits = ranks[:, None] < np.arange(1, _JURORS_A_VISIT)[:, None]
    visits &= ~ballot.asked[candidates, None]
    supposed = np.where(visits, wrong[:, None], ballot.votes[candidates, None])
    counts = 1 + ballot.could_win(candidates, supposed).sum(axis=1)
    chosen: Bools = ranks < counts[:, None]
    return chosen
