"""How a blend spends `--budget`: half on rows that fit it, and half on rows that confirm it."""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.rows import Rows
from fairjudge.model.blend.goal import readable_columns
from fairjudge.model.head import Head
from fairjudge.model.problem import Setup

USUAL_BUDGET = 2400
_FEWEST_LABELLED = 32
_MOST_IN_FOLDS = 200
_MOST_SPARE_ROWS = 10_000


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
        if head is None or head.reads_margins:
            return self.total // 2
        return 2 * self.total if head.embedded else None


def budget_of(setup: Setup) -> Budget:
    total = setup.settings.budget or USUAL_BUDGET
    prose = [name for name in readable_columns(setup) if setup.columns[name].is_prose]
    labelled = min(max(total // 2, _FEWEST_LABELLED), len(setup.train))
    spare = max(min(total // 4, total // 2 - labelled, len(setup.spare or ())), 0)
    if not setup.limits.compare_groups:  # Most of them would only fit the correction.
        spare = min(spare, _MOST_IN_FOLDS)
    read = max(total // 2, _MOST_IN_FOLDS) if prose else max(total, _MOST_SPARE_ROWS)
    return Budget(total, labelled, spare, read, prose)


def spare_rows(setup: Setup) -> Rows:
    """The rows without a label that a blend reads."""
    spare = setup.spare or setup.train.at(np.zeros(0, np.int64))
    return spare.at(np.arange(min(len(spare), budget_of(setup).spare_rows)))
