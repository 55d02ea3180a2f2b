"""Fit a head's weights within the limits: one score and one threshold for everyone.

The weights move from those that the labels gave to the nearest ones that keep the most accuracy
with the groups' rates close enough. A row's known group counts only in those rates, and so only
in the fit. Answers are softened so that the rates have slopes (Cotter et al., "Optimization with
non-differentiable constraints", 2019, describes the family).
"""

from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.fairness.metrics import positives, softmax
from fairjudge.core.threshold import Goal, narrowed_answer_range
from fairjudge.model.blend.gaps import Excess, Sample
from fairjudge.model.blend.learning import Learned
from fairjudge.model.blend.weighing import Block, Fitted, joined

# As shares of the scores' spread: rows this near the threshold count on both sides of it.
_SOFT, _NEARLY_HARD = 0.3, 0.05
# In the loss, beside the accuracy: the weights of the squared excess, and of the squared move.
_EXCESS_WEIGHT = 15.0
_MOVE_WEIGHT = 0.005
_MOST_STEPS = 50
# What a point of gap above the aim costs in points of accuracy, and what a whole move costs.
_PRESSURE = 3.0
_RELUCTANCE = 0.002
_FEWEST_ROWS = 8
# Rows with the same features are a crowd if they make up this share of all rows.
_CROWD = 0.04


@dataclass(frozen=True)
class Rule:
    """A fitted score, and the offsets that stand for its threshold."""

    learned: Learned
    offsets: Floats

    @property
    def answers(self) -> Ints:
        """Those that its rows would get as new rows."""
        answers: Ints = (self.learned.logits + self.offsets).argmax(axis=1)
        return answers


def within_limits(learned: Learned, sample: Sample, goal: Goal, offsets: Floats) -> Rule:
    """Keep `learned` to the goal. `offsets` give the best answers if nothing limits them."""
    ends = narrowed_answer_range(goal, len(offsets))
    gains = sample.chances * np.exp(offsets)
    gains /= gains.sum()
    offsets = in_range(learned.logits, offsets, ends)
    scores = learned.logits + offsets
    if len(scores) < _FEWEST_ROWS or not goal.limits.compare_groups:
        return Rule(learned, offsets)
    given = _softened(scores, _NEARLY_HARD)
    luck = Excess(sample, goal).rates.luck(given)
    excess = Excess(sample, goal, luck)
    if not excess.of(given).any():
        return Rule(learned, offsets)

    # Weights can close a gap on their own rows and on no others. So each half of the rows finds a
    # move, and the other half shows how far it must go.
    features = joined(learned.blocks, in_widths=True)
    halves = _halves(sample)
    moves = []
    moved = scores.copy()
    for own, other in (halves, halves[::-1]):
        own_excess = Excess(sample.at(own), goal, luck)
        moves.append(_move(features.at(own), scores[own], 2 * gains[own], own_excess, ends))
        moved[other] += moves[-1].logits([features.at(other)])
    # New rows get the mean of the two moves. A crowd, which only categories make, must not seem to
    # lie half on each side of the threshold.
    mean_move = np.mean([move.logits([features]) for move in moves], axis=0)
    moved = np.where(_is_in_crowd(mean_move)[:, None], scores + mean_move, moved)
    scale = _spread(scores) / _spread(moved)
    length = _length(scores, scale * moved, gains, excess, ends)

    kept = 1 - length + length * scale
    weights = length * scale * np.mean([move.weights[0] for move in moves], axis=0)
    intercepts = length * scale * np.mean([move.intercepts for move in moves], axis=0)
    pieces = np.split(weights, np.cumsum([len(block.factor) for block in learned.blocks])[:-1])
    fitted = Fitted(
        [
            kept * before + block.width * piece
            for before, block, piece in zip(
                learned.fitted.weights, learned.blocks, pieces, strict=True
            )
        ],
        kept * (learned.fitted.intercepts + offsets) + intercepts - offsets,
    )
    logits = (1 - length) * scores + length * scale * moved - offsets
    rule = Rule(replace(learned, fitted=fitted, logits=logits), in_range(logits, offsets, ends))
    # Where no useful score keeps the limits, the verdict is left to say that they are not met.
    return rule if _beats_guessing(rule.answers, gains) else Rule(learned, offsets)


def _is_in_crowd(logits: Floats) -> Bools:
    _, kinds, rows = np.unique(logits.round(9), axis=0, return_inverse=True, return_counts=True)
    is_in_crowd: Bools = rows[kinds.ravel()] >= max(_CROWD * len(logits), _FEWEST_ROWS)
    return is_in_crowd


def _beats_guessing(answers: Ints, gains: Floats) -> bool:
    """Say whether the answers gain more than they would if they were dealt out at random."""
    given = np.eye(gains.shape[1])[answers]
    return bool((gains * (given - given.mean(axis=0))).sum() > 0)


def _halves(sample: Sample) -> tuple[Ints, Ints]:
    """Split the rows so that each half has half of every group's rows of each label."""
    order = np.lexsort([sample.labels, sample.members.argmax(axis=1)])
    return order[::2], order[1::2]


def _move(features: Block, scores: Floats, gains: Floats, excess: Excess, ends: Floats) -> Fitted:
    """Find what to add to the weights. `gains` are what each answer to each row is worth."""
    from scipy.optimize import minimize  # Slow to import, and every command loads this module.

    free = positives(scores.shape[1])
    spread = _spread(scores)
    shape = len(features.factor) + 1, scores.shape[1]
    ridge = _MOVE_WEIGHT / np.sqrt(len(scores))

    def unpacked(flat: Floats) -> Floats:
        """Give the weights in units of the scores' spread. The last row holds the intercepts."""
        move = np.zeros(shape)
        move[:, free] = flat.reshape(-1, len(free))
        return move

    def loss(flat: Floats) -> tuple[float, Floats]:
        move = unpacked(flat)
        weights = move[:-1]
        given = softmax((scores / spread + features.logits(weights) + move[-1]) / _SOFT)
        apart = excess.of(given)
        outside = _outside(given, ends)
        penalty = _EXCESS_WEIGHT * ((apart**2).sum() + outside @ outside)
        total = penalty - (gains * given).sum() + ridge * (weights**2).sum()

        by_penalty = excess.rates.slopes(apart.sum(axis=1) - apart.sum(axis=0))
        by_given = 2 * _EXCESS_WEIGHT * (by_penalty + outside / len(given)) - gains
        by_score = given * (by_given - np.einsum("ij,ij->i", given, by_given)[:, None]) / _SOFT
        slopes = np.vstack([features.slopes(by_score) + 2 * ridge * weights, by_score.sum(axis=0)])
        return total, slopes[:, free].ravel()

    options = {"maxiter": _MOST_STEPS, "ftol": 1e-6}
    best = minimize(
        loss, np.zeros(shape[0] * len(free)), jac=True, method="L-BFGS-B", options=options
    )
    move = spread * unpacked(best.x)
    return Fitted([move[:-1]], move[-1])


def _length(start: Floats, end: Floats, gains: Floats, excess: Excess, ends: Floats) -> float:
    """Choose how far to go from one set of scores towards the other, and perhaps beyond it."""

    def value(length: float) -> float:
        given = _softened((1 - length) * start + length * end, _NEARLY_HARD)
        missed = excess.of(given).max() + np.abs(_outside(given, ends)).max()
        return float((gains * given).sum() - _PRESSURE * missed - _RELUCTANCE * length)

    length = 1.25
    for step in (0.25, 0.05, 0.01):
        length = max(np.maximum(length + step * np.arange(-5, 6), 0).tolist(), key=value)
    return length


def in_range(logits: Floats, offsets: Floats, ends: Floats) -> Floats:
    """Move the offsets until each answer's share of the rows is as near its `ends` as can be."""
    offsets = offsets.copy()
    for label in [*range(len(offsets))] * len(offsets):
        scores = logits + offsets
        leads = scores[:, label] - np.delete(scores, label, axis=1).max(axis=1)
        share = np.mean(leads > 0)
        wanted = np.clip(share, *ends[label])
        if wanted == share:
            continue
        values, rows = np.unique(leads.round(9), return_counts=True)
        if len(values) > 1:
            shares = 1 - rows.cumsum()[:-1] / len(leads)
            place = np.abs(shares - wanted).argmin()
            # Not quite halfway: the two may be one kind of row, whose score lies just there.
            offsets[label] -= np.average(values[place : place + 2], weights=[0.499, 0.501])
    from_first: Floats = offsets - offsets[0]
    return from_first


def _outside(given: Floats, ends: Floats) -> Floats:
    """Say how far each answer's share of the rows lies above its range, or below it."""
    shares = given.mean(axis=0)
    outside: Floats = shares - shares.clip(*ends.T)
    return outside


def _softened(scores: Floats, softness: float) -> Floats:
    return softmax(scores / (softness * _spread(scores)))


def _spread(scores: Floats) -> float:
    return float((scores[:, 1:] - scores[:, :1]).std(axis=0).mean()) + 1e-9
