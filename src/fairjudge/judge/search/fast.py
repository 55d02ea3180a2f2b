"""Screened search: probe every candidate, predict the rest, and ask only where it could matter."""

from dataclasses import replace

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.votes import ScoredVotes, centred
from fairjudge.judge.search.forecast import Forecast

TOLERANCE = 0.01
"""The search stops when it expects the best candidate to outscore its pick by less than this."""

FULL_ROWS = 10
_PROBES = 1
_JURORS_A_VISIT = 6
_CANDIDATES_A_ROUND = 48
_SAMPLES = 48
_HOPELESS = 1e-6


def search_fast(
    matrix: ScoredVotes,
    rng: np.random.Generator,
    tolerance: float = TOLERANCE,
    full_rows: int = FULL_ROWS,
) -> None:
    """Ask until the leader is expected to be within `tolerance` of the best candidate.

    Every answer is first predicted. The size of those errors sets how uncertain later predictions
    are taken to be, so a model that is hard to predict gets more calls, up to all of them.
    """
    everyone = np.arange(len(matrix.votes))
    matrix.ask(np.sort(rng.permutation(everyone)[:full_rows]))
    matrix.ask(everyone, Forecast(matrix).best_probes(_PROBES))
    record = _TrackRecord()
    watched = everyone
    while not matrix.complete.all():
        forecast = Forecast(matrix, record.caution)
        means, spreads, ceilings = _outlook(matrix, watched, forecast, rng)
        favourite = watched[[means.argmax()]]
        loss, promise = _expected_loss(means, spreads, ceilings)
        # Hopeless candidates are not forecast again until the search is about to stop.
        kept = watched[(promise > _HOPELESS) | matrix.complete[watched] | (watched == favourite)]
        if loss > tolerance:
            count = min(_CANDIDATES_A_ROUND, -(-len(everyone) // 8), np.count_nonzero(promise))
            chosen = np.sort(watched[np.argsort(-promise, kind="stable")[:count]])
            record.ask(matrix, forecast, chosen, _least_certain(matrix, forecast, chosen))
        elif not matrix.complete[favourite].all():
            record.ask(matrix, forecast, favourite, ~matrix.asked[favourite])
        elif len(watched) == len(everyone):
            return
        else:
            kept = everyone
        watched = kept


class _TrackRecord:
    """Compares each answer with what was predicted for it."""

    def __init__(self) -> None:
        self.caution = 1.0

    def ask(self, matrix: ScoredVotes, forecast: Forecast, candidates: Ints, jurors: Bools) -> None:
        predicted = forecast.predict(candidates)
        matrix.ask(candidates, jurors)
        errors = (matrix.margins[candidates] - predicted.mean)[jurors] / predicted.spread[jurors]
        # 1 if the errors were as large as foretold. A few answers move the caution only a little.
        surprise = np.mean(np.minimum(errors**2, 25))
        weight = errors.size / (errors.size + 100)
        self.caution = float(np.clip(self.caution * (1 + weight * (surprise - 1)), 1, 1e12))


def _outlook(
    matrix: ScoredVotes, candidates: Ints, forecast: Forecast, rng: np.random.Generator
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
    above = (1 + np.tanh(0.7979 * (z + 0.044715 * z * z * z))) / 2
    above = np.where(levels < ceilings[:, None], above, 0)
    loss = step * (1 - np.prod(1 - above, axis=0)).sum()
    return float(loss), step * above.sum(axis=1)


def _least_certain(matrix: ScoredVotes, forecast: Forecast, candidates: Ints) -> Bools:
    """For each candidate, the unasked jurors whose votes are most in doubt."""
    asked, predicted = matrix.asked[candidates], forecast.predict(candidates)
    if matrix.is_centred:
        predicted = replace(predicted, mean=centred(predicted.mean, matrix.labels))
    doubt = np.where(asked, -1, 1 - predicted.chances().max(axis=-1))
    ranks = np.argsort(-doubt, axis=1, kind="stable").argsort(axis=1)
    # Where very many votes are in doubt, small visits would only multiply the rounds.
    counts = np.maximum(_JURORS_A_VISIT, np.maximum(doubt, 0).sum(axis=1, keepdims=True))
    chosen: Bools = (ranks < counts) & ~asked
    return chosen
