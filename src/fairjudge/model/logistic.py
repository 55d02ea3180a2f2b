"""The rivals that need no language model: blend's head on the columns that the prompt shows."""

from collections.abc import Sequence

import numpy as np

from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.rows import Rows
from fairjudge.core.threshold import threshold_curve
from fairjudge.errors import InputError
from fairjudge.model.blend.correction import Sample, fit_correction
from fairjudge.model.blend.learning import Learned, learn
from fairjudge.model.blend.table import Table, read_table
from fairjudge.model.confirming import goal_for, threshold_details
from fairjudge.model.head import Head, charged
from fairjudge.model.problem import Method, Problem, Selection, Setup, Work


def _fit(setup: Setup, rows: Rows, names: Sequence[str]) -> tuple[Table, Learned]:
    table = read_table(rows.features(), [setup.columns[name] for name in names])
    return table, learn(table.blocks, np.arange(len(rows)), rows.labels, setup.shape[1])


def _balancing_offsets(setup: Setup, rows: Rows) -> list[float]:
    """Return the offsets that make a rare label count as much as a common one."""
    counts = np.bincount(rows.labels, minlength=setup.shape[1]) + 1
    return [float(np.log(counts[0] / count)) for count in counts]


def _select_plain(problem: Problem) -> Selection:
    table, labels = _fit(problem, problem.train, problem.row_format.columns)
    offsets = _balancing_offsets(problem, problem.train)
    return Selection(offsets=offsets, head=Head(table.encodings, labels.linear()))


def _blind_columns(setup: Setup) -> list[str]:
    columns = [column for column in setup.row_format.columns if column not in setup.protected]
    if not columns:
        raise InputError(
            "fair-logistic may not read the protected column, and no other is shown. Show more "
            "columns, or leave it out of --compare."
        )
    return columns


def _plan_fair(setup: Setup) -> Work:
    _blind_columns(setup)
    return Work()


def _select_fair(problem: Problem) -> Selection:
    """Fit the head and its correction to the search rows, and then its threshold."""
    rows = problem.train.at(problem.search_rows)
    table, labels = _fit(problem, rows, _blind_columns(problem))
    groups = learn(table.blocks, np.arange(len(rows)), rows.groups, problem.shape[0])
    sample = Sample(labels.logits, softmax(groups.logits), rows.groups, rows.labels)
    goal = goal_for(problem, len(rows))
    offsets = np.array(_balancing_offsets(problem, rows))
    correction, _ = fit_correction(sample, goal, offsets, groups.linear())
    scores = labels.logits
    if correction:
        of_label = softmax(labels.logits)
        charges = correction.charges(of_label, sample.of_group)
        scores = charged(of_label, charges, np.array(correction.ties))
    margins = scores[:, 1:] - scores[:, :1]
    curve = threshold_curve(margins, goal, groups=rows.groups, labels=rows.labels)
    return Selection(
        offsets=curve.offsets[curve.best].tolist(),
        details=threshold_details(curve, len(rows)),
        head=Head(table.encodings, labels.linear(), correction),
    )


LOGISTIC = Method(
    _select_plain,
    shots=False,
    uses_model=False,
    fits_threshold=True,
    learns_from_all_rows=True,
)
FAIR_LOGISTIC = Method(
    _select_fair,
    _plan_fair,
    shots=False,
    uses_model=False,
    fits_threshold=True,
    keeps_to_limit=True,
)
