"""Predict a candidate's margins on all jurors from its margins on a few.

A candidate mostly moves all margins together: it shifts them, stretches them, or tilts them between
groups or labels. So margins are modelled as `mean + loadings @ factors + noise`, with those moves
as fixed factors and a few more learned from the candidates that were scored in full.
"""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.votes import centred_votes, with_label_zero
from fairjudge.judge.search.matrix import VoteMatrix

_MAX_LEARNED_FACTORS = 6
_PRIOR_ROUNDS = 3
_TINY = 1e-9


@dataclass(frozen=True)
class Prediction:
    """Margins of shape (candidates, jurors, labels - 1). Where asked, they are the real ones."""

    mean: Floats
    spread: Floats

    def chances(self) -> Floats:
        """(candidates, jurors, labels): roughly how likely each vote is."""
        pooled = np.sqrt((self.spread**2).mean(axis=-1, keepdims=True)) + _TINY
        # A logistic curve of this steepness is within 0.01 of the normal distribution function.
        return softmax(1.702 * with_label_zero(self.mean) / pooled)


class Forecast:
    """Fitted to the votes as they stand. `caution` scales the variance of the noise."""

    def __init__(self, matrix: VoteMatrix, caution: float = 1.0) -> None:
        self._matrix = matrix
        self.caution = caution
        full = _flat(matrix.margins[matrix.complete])
        self._mean = full.mean(axis=0)
        moves = _known_moves(matrix, self._mean)
        centred = full - self._mean
        rest = centred - centred @ moves @ moves.T
        learned, noise = _split_rest(rest, moves.shape[1])
        self._noise = caution * noise + _TINY * (1 + full.var())

        # Factors are scaled to unit variance; a move never counts as smaller than the noise.
        sizes = (centred @ moves).var(axis=0, ddof=min(1, len(full) - 1)) + self._noise.mean()
        self._loadings = np.hstack([moves * np.sqrt(sizes), learned])
        rank = self._loadings.shape[1]
        self._prior_mean, self._prior = np.zeros(rank), np.eye(rank)
        probed = np.flatnonzero(matrix.asked.any(axis=1))
        for _ in range(_PRIOR_ROUNDS):
            self._refit_prior(probed)

    def predict(self, candidates: Ints) -> Prediction:
        factors, covariance = self._posterior(candidates)
        variance = _flat(covariance) @ self._outer().T + self._noise
        margins = self._matrix.margins[candidates]
        asked = self._matrix.asked[candidates, :, None]
        mean = (self._mean + factors @ self._loadings.T).reshape(margins.shape)
        spread = np.sqrt(np.maximum(variance, _TINY)).reshape(margins.shape)
        return Prediction(np.where(asked, margins, mean), np.where(asked, 0, spread))

    def sample_votes(self, candidates: Ints, count: int, rng: np.random.Generator) -> Ints:
        """(candidates, count, jurors): plausible ways for the unknown votes to fall."""
        factors, covariance = self._posterior(candidates)
        # The same draws serve every candidate, which makes their comparison steadier.
        draws = rng.standard_normal((count // 2, factors.shape[1] + len(self._mean)))
        steps, noise = np.hsplit(np.vstack([draws, -draws]), [factors.shape[1]])
        factors = factors[:, None] + steps @ np.linalg.cholesky(covariance).transpose(0, 2, 1)
        margins = factors.astype(np.float32) @ self._loadings.T.astype(np.float32)
        margins += (self._mean + noise * np.sqrt(self._noise)).astype(np.float32)
        margins = margins.reshape(*margins.shape[:2], *self._matrix.margins.shape[1:])
        if self._matrix.is_centred:
            asked = self._matrix.asked[candidates, None, :, None]
            margins = np.where(asked, self._matrix.margins[candidates, None], margins)
            return centred_votes(margins, self._matrix.objective.labels)
        binary = margins.shape[-1] == 1
        votes = margins[..., 0] > 0 if binary else with_label_zero(margins).argmax(axis=-1)
        known = self._matrix.votes[candidates]
        rows, jurors = np.nonzero(self._matrix.asked[candidates])
        filled: Ints = votes.astype(known.dtype)
        filled[rows, :, jurors] = known[rows, jurors, None]
        return filled

    def best_probe(self) -> Bools:
        """Marks the juror whose margins say most about all the others."""
        covariance = self._loadings @ self._prior @ self._loadings.T
        gains = (covariance**2).sum(axis=0) / (covariance.diagonal() + self._noise)
        by_juror = gains.reshape(self._matrix.margins.shape[1:]).sum(axis=1)
        return np.asarray(np.arange(len(by_juror)) == by_juror.argmax())

    def _outer(self) -> Floats:
        return _flat(self._loadings[:, :, None] * self._loadings[:, None, :])

    def _posterior(self, candidates: Ints) -> tuple[Floats, Floats]:
        """The mean and the covariance of each candidate's factors, given its answers so far."""
        asked = self._matrix.asked[candidates].repeat(self._matrix.margins.shape[2], axis=1)
        weights = asked / self._noise
        prior_precision = np.linalg.inv(self._prior)
        gained = (weights @ self._outer()).reshape(-1, *self._prior.shape)
        precision = prior_precision + gained
        covariance = np.linalg.inv(precision)
        covariance = (covariance + covariance.transpose(0, 2, 1)) / 2
        covariance += _TINY * np.eye(len(self._prior))
        deviations = _flat(self._matrix.margins[candidates]) - self._mean
        evidence = (weights * deviations) @ self._loadings
        evidence += prior_precision @ self._prior_mean
        return np.linalg.solve(precision, evidence[..., None])[..., 0], covariance

    def _refit_prior(self, candidates: Ints) -> None:
        """One round of EM: all the probes say more about the factors than the few full rows do."""
        factors, covariance = self._posterior(candidates)
        self._prior_mean = factors.mean(axis=0)
        centred = factors - self._prior_mean
        rank = len(self._prior)
        scatter = centred.T @ centred + covariance.sum(axis=0) + rank * np.eye(rank)
        self._prior = scatter / (len(candidates) + rank)


def _flat(array: Floats) -> Floats:
    return array.reshape(len(array), -1)


def _known_moves(matrix: VoteMatrix, mean: Floats) -> Floats:
    """Orthonormal directions: shift, stretch, and a tilt for each group and true label."""
    groups, labels = matrix.objective.groups, matrix.objective.labels
    width = matrix.margins.shape[2]
    sides = [np.ones(len(groups))]
    sides += [codes == code for codes in (groups, labels) for code in np.unique(codes)[1:]]
    directions = np.kron(np.array(sides, float).T, np.eye(width))
    directions = np.insert(directions, width, mean, axis=1)
    moves: list[Floats] = []
    for direction in directions.T:
        new = direction - sum((direction @ move) * move for move in moves)
        if np.linalg.norm(new) > 1e-6 * np.linalg.norm(direction):
            moves.append(new / np.linalg.norm(new))
    return np.array(moves).T


def _split_rest(rest: Floats, moves: int) -> tuple[Floats, Floats]:
    """Divide what the known moves leave over into learned loadings and each margin's noise."""
    rows, width = rest.shape
    freedom = max(rows - 1, 1)
    _, strengths, directions = np.linalg.svd(rest, full_matrices=False)
    variances = strengths**2 / freedom
    level = variances.sum() / max(width - moves, 1)
    # Pure noise gives eigenvalues up to this edge (Marchenko and Pastur); only the excess is signal.
    edge = level * (1 + np.sqrt(width / freedom)) ** 2
    excess = variances[:_MAX_LEARNED_FACTORS] - level * (1 + width / freedom)
    real = variances[:_MAX_LEARNED_FACTORS] > 0.75 * edge
    real &= excess > 0
    learned = directions[: len(real)][real].T * np.sqrt(excess[real])
    left = (rest**2).sum(axis=0) / freedom - (learned**2).sum(axis=1)
    pooled = left.mean() * width / max(width - moves, 1)
    # Few rows say little about one juror's own noise, and the mean itself is uncertain.
    noise = (freedom * left + 12 * pooled) / (freedom + 12) * (1 + 1 / rows)
    return learned, noise
