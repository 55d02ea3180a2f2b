"""What a blend may read, what it aims for, and how it spends `--budget`."""

from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.rows import Rows
from fairjudge.errors import InputError
from fairjudge.model.features import Values
from fairjudge.model.head import Head
from fairjudge.model.problem import Setup

_ROWS_SAMPLED = 1000
USUAL_BUDGET = 2400
_FEWEST_LABELLED = 32
_MOST_IN_FOLDS = 200
_MOST_SPARE_ROWS = 10_000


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
    least *= setup.has_labels_to_judge
    return replace(setup.limits, answer_range=np.stack([least, np.ones(len(least))], axis=1))


@dataclass(frozen=True)
class Budget:
    total: int
    labelled: int
    """The labelled rows that a prompt is asked about."""
    spare: int
    """The same of the spare rows without a label."""
    spare_rows: int
    """The spare rows that are read at all."""
    prose: list[str]
    """The columns that hold sentences."""

    @property
    def has_prose(self) -> bool:
        return bool(self.prose)

    @property
    def spare_in_folds(self) -> int:
        return min(self.spare, _MOST_IN_FOLDS)

    def confirming(self, head: Head | None) -> int | None:
        """The most rows without a label to confirm it on. Embedding costs less than a prompt."""
        if head is None or head.slow_readers:
            return self.total // 2
        return 2 * self.total if head.embedded else None


def budget_of(setup: Setup) -> Budget:
    total = setup.settings.budget or USUAL_BUDGET
    prose = [name for name in readable_columns(setup) if setup.columns[name].is_prose]
    labelled = min(max(total // 2, _FEWEST_LABELLED), len(setup.train))
    spare = max(min(total // 4, total // 2 - labelled, len(setup.spare or ())), 0)
    if not (prose or setup.limits.compare_groups):  # Most of them would only serve the limit.
        spare = min(spare, _MOST_IN_FOLDS)
    read = max(total // 2, _MOST_IN_FOLDS) if prose else max(total, _MOST_SPARE_ROWS)
    return Budget(total, labelled, spare, read, prose)


def spare_rows(setup: Setup) -> Rows:
    """The rows without a label that a blend reads."""
    spare = setup.spare or setup.train.at(np.zeros(0, np.int64))
    return spare.at(np.arange(min(len(spare), budget_of(setup).spare_rows)))
