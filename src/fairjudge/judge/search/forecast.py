"""Predict a candidate's margins on all jurors from its margins on a few.

A candidate mostly moves all margins together: it shifts them, stretches them, or tilts them between
groups or labels. So margins are modelled as `mean + loadings @ factors + noise`, with those moves
as fixed factors and a few more learned from the candidates that were scored in full.
"""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.votes import VoteMatrix, centred, with_label_zero
from fairjudge.judge.search.objective import vote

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
        logits = 1.702 * with_label_zero(self.mean) / pooled
        weights: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        return weights


class Forecast:
    """Fitted to the votes as it stands. `caution` scales the variance of the noise."""

    def __init__(self, matrix: VoteMatrix, caution: float = 1.0) -> None:
        self._matrix = matrix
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
            return vote(with_label_zero(centred(margins, self._matrix.labels)))
        binary = margins.shape[-1] == 1
        votes = margins[..., 0] > 0 if binary else with_label_zero(margins).argmax(axis=-1)
        known = self._matrix.votes[candidates]
        rows, jurors = np.nonzero(self._matrix.asked[candidates])
        filled: Ints = votes.astype(known.dtype)
        filled[rows, :, jurors] = known[rows, jurors, None]
        return filled

    def best_probes(self, count: int) -> Bools:
        """The jurors whose margins say most about all the others."""
        covariance = self._loadings @ self._prior @ self._loadings.T
        width = self._matrix.margins.shape[2]
        chosen = np.zeros(len(self._mean) // width, bool)
        for _ in range(min(count, len(chosen))):
            gains = (covariance**2).sum(axis=0) / (covariance.diagonal() + self._noise)
            juror = np.where(chosen, -1, gains.reshape(-1, width).sum(axis=1)).argmax()
            chosen[juror] = True
            for column in range(juror * width, (juror + 1) * width):
                shared = covariance[:, column]
                covariance -= np.outer(shared, shared) / (shared[column] + self._noise[column])
        return chosen

    def _outer(self) -> Floats:
        return _flat(self._loadings[:, :, None] * self._loadings[:, None, :])

    def _posterior(self, candidates: Ints) -> tuple[Floats, Floats]:
        asked = self._matrix.asked[candidates].repeat(self._matrix.margins.shape[2], axis=1)
        weights = asked / self._noise
        prior_precision = np.linalg.inv(self._prior)
        # Most candidates have met only the probes, and so have one covariance between them.
        firsts, alike = _distinct_rows(asked)
        gained = (weights[firsts] @ self._outer()).reshape(-1, *self._prior.shape)
        precision = prior_precision + gained
        covariance = np.linalg.inv(precision)
        covariance = (covariance + covariance.transpose(0, 2, 1)) / 2
        covariance += _TINY * np.eye(len(self._prior))
        evidence = (
            weights * (_flat(self._matrix.margins[candidates]) - self._mean)
        ) @ self._loadings
        evidence += prior_precision @ self._prior_mean
        return np.linalg.solve(precision[alike], evidence[..., None])[..., 0], covariance[alike]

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


def _distinct_rows(flags: Bools) -> tuple[Ints, Ints]:
    """Where each distinct row first occurs, and which of those each row is."""
    packed = np.packbits(flags, axis=1)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _known_moves(matrix: VoteMatrix, mean: Floats) -> Floats:
    """Orthonormal directions: shift, stretch, and a tilt for each group and true label."""
    groups, labels = matrix.groups, matrix.labels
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
