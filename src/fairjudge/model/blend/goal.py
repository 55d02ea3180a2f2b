"""What a blend may read, and what it aims for."""

from dataclasses import replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.limits import Limits
from fairjudge.errors import InputError
from fairjudge.model.features import Values
from fairjudge.model.problem import Setup

_ROWS_SAMPLED = 1000


def readable_columns(setup: Setup) -> list[str]:
    """All that are shown but the protected ones, so that a new row need not give its group."""
    shown = setup.row_format
    columns = [column for column in shown.columns if column not in setup.protected]
    if shown.wording and len(columns) < len(shown.columns):
        raise InputError("blend may not read the protected column. Leave it out of --row-format.")
    if not columns:
        raise InputError(
            "blend may not read the protected column, and no other is left. Check --feature and "
            "--drop."
        )
    return columns


def sample_of(setup: Setup) -> Values:
    """Enough rows to tell how many different values each column has."""
    spare = setup.spare.features()[:_ROWS_SAMPLED] if setup.spare else []
    return [*setup.train.features()[:_ROWS_SAMPLED], *spare]


def best_offsets(setup: Setup, at_random: Ints) -> Floats:
    """Those that cost least under `--miss-cost`, or else give the best balanced accuracy."""
    if cost := setup.settings.miss_cost:
        return np.log([1, cost])
    rows = np.bincount(setup.train.labels[at_random], minlength=setup.shape[1])
    offsets: Floats = -np.log(rows + 1.0)
    return offsets


def blend_limits(setup: Setup) -> Limits:
    """Without `--answer-rate`, an answer must be at least half as common as its label.

    Only the lower end is kept, and a common label is held to half of what the threshold would make
    its share. A few labels give the shares too roughly for more.
    """
    if setup.settings.answer_rate:
        return setup.limits
    at_random = np.flatnonzero(~setup.is_picked)
    rows = np.bincount(setup.train.labels[at_random], minlength=setup.shape[1]) + 1.0
    weighted = rows * np.exp(best_offsets(setup, at_random))
    least = np.minimum(rows / rows.sum(), weighted / weighted.sum()) / 2
    return replace(setup.limits, answer_range=np.stack([least, np.ones(len(least))], axis=1))
