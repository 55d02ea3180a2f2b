"""The main reasons for each row's answer: the columns whose points did most to bring it about."""

import re
from dataclasses import replace
from numbers import Integral

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.core.arrays import Ints
from fairjudge.errors import InputError
from fairjudge.model.features import Values
from fairjudge.model.file import SavedClassifier
from fairjudge.model.predictor import Models
from fairjudge.model.problem import Problem, Selection
from fairjudge.model.scorecard import column_points, reference_of, require_scorecard, text_columns
from fairjudge.table.alike import Alike
from fairjudge.table.column import EMPTY
from fairjudge.table.row_texts import Columns
from fairjudge.table.sensitive import has_sensitive_values, looks_sensitive

_MOST_REASONS = 100
# Fewer points than this are only rounding.
_FEWEST_POINTS = 1e-9


def with_scorecard(problem: Problem, selection: Selection, rows: Values) -> Selection:
    """Add to a head what its scorecard and its reasons need. `rows` are those that the fit read."""
    head = selection.head
    if not head or not head.gives_points or head.slow_readers:
        return selection
    predictor = selection.predictor(problem)
    cells = {name: pl.Series([row[name] for row in rows]) for name in head.columns}

    def tells_a_group(name: str) -> bool:
        if name in problem.protected or looks_sensitive(name):
            return True
        if name in text_columns(head):
            return False
        is_read_apart = name in problem.alike and name not in predictor.alike
        return is_read_apart or has_sensitive_values(name, cells[name])

    reference = reference_of(predictor, cells, problem.services)
    withheld = list(filter(tells_a_group, head.columns))
    return replace(selection, head=replace(head, reference=reference, withheld=withheld))


def require_reasons(saved: SavedClassifier, count: object) -> None:
    """Refuse a `count` that is none, and any reasons from a classifier without a scorecard."""
    is_whole = isinstance(count, Integral) and not isinstance(count, bool)
    if not is_whole or count not in range(_MOST_REASONS + 1):
        raise InputError(
            f"--reasons (in Python, reasons=) got {count!r}. Give the number of reasons for each "
            f"row, from 0 to {_MOST_REASONS}, such as 4."
        )
    if count:
        require_scorecard(saved)


def reason_columns(
    saved: SavedClassifier,
    cells: Columns,
    predictions: Ints,
    count: int,
    models: Models,
) -> dict[str, pa.Array]:
    """Make `reason_1` to `reason_<count>`, the weightiest first, and null where a row has no more.

    Of two labels, answer 0 is explained by the points that a row lost. Any other answer is
    explained by those that it gained. A tie goes to the earlier of `Head.columns`.
    """
    reasons = [pa.nulls(len(predictions), pa.string())] * count
    rows = np.flatnonzero(predictions < len(saved.labels))
    head = require_scorecard(saved)
    names = [name for name in head.columns if name not in head.withheld]
    if len(rows) and names:
        cells = {name: column.gather(rows) for name, column in cells.items()}
        by_column = column_points(saved.predictor, cells, models)
        is_lowered = (predictions[rows] == 0) & (len(saved.labels) == 2)
        scored_labels = np.where(is_lowered, 1, predictions[rows])
        points = np.array([by_column[name][np.arange(len(rows)), scored_labels] for name in names])
        weights = np.where(is_lowered, -points, points)
        verbs = pl.Series(["raises", "lowers"]).gather(is_lowered.astype(int))
        sentences = pl.concat([_sentences(saved, name, cells[name], verbs) for name in names])
        ranked = np.argsort(-weights, axis=0, kind="stable")
        for rank, columns in enumerate(ranked[:count]):
            places = columns * len(rows) + np.arange(len(rows))
            is_reason = weights.ravel()[places] > _FEWEST_POINTS
            reason = pl.Series(reasons[rank]).scatter(
                rows[is_reason], sentences.gather(places[is_reason])
            )
            reasons[rank] = reason.to_arrow().cast(pa.string())
    return {f"reason_{rank}": reason for rank, reason in enumerate(reasons, 1)}


def _sentences(
    saved: SavedClassifier, column: str, cells: pl.Series, verbs: pl.Series
) -> pl.Series:
    """Write what each row would be told of this column."""
    name = saved.row.names[saved.row.columns.index(column)]
    if name == column:
        name = re.sub(r"_+|(?<=[a-z])-(?=[a-z])", " ", name).strip()
    name = name[:1].upper() + name[1:]
    value = pl.lit(cells.replace(EMPTY, "not given"))
    quoting = pl.when(_may_quote(saved, column, cells)).then(pl.format(" is {}, which", value))
    return pl.select(
        pl.format("{}{} {} the score", pl.lit(name), quoting.otherwise(pl.lit("")), pl.lit(verbs))
    ).to_series()


def _may_quote(saved: SavedClassifier, column: str, cells: pl.Series) -> pl.Series:
    """Say which cells a reason may repeat: no text, and no value that states the group."""
    alike = saved.alike.get(column, Alike(values={}))
    if alike.values is None or column in text_columns(require_scorecard(saved)):
        return cells == EMPTY
    if not alike.values:
        return cells.is_not_null()
    return ~cells.is_in([cell for cell in cells.unique() if alike.key(cell) in alike.values])
