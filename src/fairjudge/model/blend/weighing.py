"""A logistic regression over blocks of features, each trusted as far as the labels bear it out.

A block's weights have a normal prior. Its width is the one under which the labels are likeliest
(MacKay, "The evidence framework applied to classification networks", 1992).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import inv
from scipy.special import expit

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import positives, softmax
from fairjudge.model.features import Matrix, side_by_side

_ROUNDS = 15
# A block's usual width counts for as much as this many well-determined weights.
_PRIOR_WEIGHT = 2.0
_INTERCEPT_WIDTH = 3.0
# A block that is trusted before any label is seen also knows roughly where the threshold lies.
_TRUSTED_WIDTH, _TRUSTED_INTERCEPT_WIDTH = 0.8, 1.0
# Up to this many features, a dense matrix is the quicker.
_NARROW = 64


@dataclass(frozen=True)
class Block:
    """Features of one kind. The regression sees `(features - centre) * factor`."""

    name: str
    features: Matrix
    centre: Floats
    factor: Floats
    width: float
    """The prior's standard deviation for this block's share of a logit."""
    expected: Floats | None = None
    """(features, labels): the weights before any label is seen, if not 0."""
    reader: str = ""
    """The model that gives these features, if one does."""
    intercept_width: float = _INTERCEPT_WIDTH
    """That of the intercept's prior. The narrowest among the blocks holds."""

    def expected_weights(self, label_count: int) -> Floats:
        return np.zeros((len(self.factor), label_count)) if self.expected is None else self.expected

    def at(self, rows: Ints) -> "Block":
        return replace(self, features=self.features[rows])

    def logits(self, weights: Floats) -> Floats:
        """For `weights` on the features as the regression sees them."""
        raw = weights * self.factor[:, None]
        logits: Floats = self.features @ raw - self.centre @ raw
        return logits

    def slopes(self, errors: Floats) -> Floats:
        """(features, labels): the features as the regression sees them, summed with these weights."""
        summed = self.features.T @ errors - np.outer(self.centre, errors.sum(axis=0))
        slopes: Floats = self.factor[:, None] * summed
        return slopes

    def kernel(self) -> Floats:
        # The features are not centred, so that sparse ones stay sparse.
        scaled, centre = self.features @ sparse.diags(self.factor), self.centre * self.factor
        products, along = scaled @ scaled.T, scaled @ centre
        products = products.toarray() if sparse.issparse(products) else products
        kernel: Floats = products - along - along[:, None] + centre @ centre
        return kernel


def block_of(name: str, features: Matrix, width: float, *, each: bool = False) -> Block:
    """Scaled so that a typical row has length 1. With `each`, all features get equal spread."""
    if sparse.issparse(features) and features.shape[1] <= _NARROW:
        features = features.toarray()
    is_sparse = sparse.issparse(features)
    centre = np.asarray(features.mean(axis=0)).ravel()
    squares = features.multiply(features) if is_sparse else features**2
    variances = np.maximum(np.asarray(squares.mean(axis=0)).ravel() - centre**2, 0)
    totals = variances * len(variances) if each else np.full(len(variances), variances.sum())
    factor = np.where(totals > 1e-10, 1 / np.sqrt(totals + 1e-10), 0)
    return Block(name, features, centre, factor, width)


def trusted_block(name: str, logits: Floats, trust: float = 1.0) -> Block:
    """Make a block of a logit for each label. Before any label is seen, `trust` times each counts."""
    variance = logits.var(axis=0).sum()
    spread = np.sqrt(variance) if variance > 1e-10 else 1  # Equal logits differ by their rounding.
    count = logits.shape[1]
    expected = trust * spread * np.eye(count)
    block = Block(name, logits, np.zeros(count), np.full(count, 1 / spread), _TRUSTED_WIDTH)
    return replace(block, expected=expected, intercept_width=_TRUSTED_INTERCEPT_WIDTH)


@dataclass(frozen=True)
class Weighed:
    widths: list[float]
    """For each block."""
    held_out: Floats
    """(rows, labels): about the logits that each row would get if its own label were unknown."""


def weigh(blocks: Sequence[Block], labels: Ints, label_count: int) -> Weighed:
    """Each label is set against the rest. The work grows with the cube of the rows."""
    kernels = np.stack([block.kernel() for block in blocks])
    usual = np.array([block.width for block in blocks]) ** 2
    intercept_width = min(block.intercept_width for block in blocks)
    asked = positives(label_count)
    expected = np.zeros((len(labels), label_count))
    for block in blocks:
        expected += block.logits(block.expected_weights(label_count))
    expected -= expected[:, :1] if label_count == 2 else expected.mean(axis=1, keepdims=True)
    logits, held_out, variances = 0 * expected, 0 * expected, usual
    for _ in range(_ROUNDS):
        kernel = intercept_width**2 + np.tensordot(variances, kernels, 1)
        size, freedom = np.zeros(len(blocks)), np.zeros(len(blocks))
        for label in asked:
            # One Newton step, written as a regression on a noisy target.
            chance = expit(logits[:, label])
            noise = 1 / np.maximum(chance * (1 - chance), 0.01)
            target = logits[:, label] + ((labels == label) - chance) * noise
            inverse = inv(kernel + np.diag(noise), check_finite=False, assume_a="pos")
            dual = inverse @ (target - expected[:, label])
            logits[:, label] = target - dual * noise
            held_out[:, label] = target - dual / inverse.diagonal()
            size += variances**2 * (kernels @ dual @ dual)
            freedom += variances * np.tensordot(kernels, inverse, 2)
        variances = (size + _PRIOR_WEIGHT * usual) / (freedom + _PRIOR_WEIGHT)
    return Weighed(np.sqrt(variances).tolist(), held_out)


@dataclass(frozen=True)
class Fitted:
    weights: list[Floats]
    """For each block, (features, labels), on the features as the regression sees them."""
    intercepts: Floats

    def logits(self, blocks: Sequence[Block]) -> Floats:
        parts = (block.logits(own) for block, own in zip(blocks, self.weights, strict=True))
        return sum(parts, self.intercepts)


def fit_blocks(blocks: Sequence[Block], labels: Ints, label_count: int) -> Fitted:
    """The likeliest weights, given the labels and each block's `width`."""
    from scipy.optimize import minimize  # Slow to import, and every command loads this module.

    free = positives(label_count)  # Of two labels, only the second needs a logit.
    is_label, ends = np.eye(label_count)[labels], np.cumsum([len(b.factor) for b in blocks])
    widths = np.concatenate([np.full(len(block.factor), block.width) for block in blocks])
    expected = np.vstack([block.expected_weights(label_count) for block in blocks])
    intercept_width = min(block.intercept_width for block in blocks)
    whole = joined(blocks)

    def unpacked(flat: Floats) -> tuple[Floats, Floats]:
        """The weights and the intercepts. `flat` counts in widths from what is expected."""
        every = np.zeros((len(widths) + 1, label_count))
        every[:, free] = flat.reshape(-1, len(free))
        return expected + widths[:, None] * every[:-1], intercept_width * every[-1]

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights, intercepts = unpacked(flat)
        chances = softmax(whole.logits(weights) + intercepts)
        errors = (chances - is_label)[:, free]
        slopes = [widths[:, None] * whole.slopes(errors), intercept_width * errors.sum(axis=0)]
        surprise = -np.log(chances[np.arange(len(labels)), labels] + 1e-300).sum()
        return surprise + flat @ flat / 2, np.vstack(slopes).ravel() + flat

    start, options = np.zeros((len(widths) + 1) * len(free)), {"maxiter": 300, "ftol": 1e-6}
    weights, intercepts = unpacked(
        minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    )
    return Fitted(np.split(weights, ends[:-1]), intercepts)


def joined(blocks: Sequence[Block], *, in_widths: bool = False) -> Block:
    """Put them side by side. With `in_widths`, a weight of 1 stands for one width of its block."""
    centre = np.concatenate([block.centre for block in blocks])
    factor = np.concatenate([block.factor * (block.width if in_widths else 1) for block in blocks])
    parts = [block.features for block in blocks]
    features = side_by_side(parts) if any(map(sparse.issparse, parts)) else np.hstack(parts)
    return Block("", features, centre, factor, 1)
