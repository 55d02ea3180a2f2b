"""The main reasons for each row's answer: the columns whose points did most to bring it about."""

import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np
import pyarrow as pa

from fairjudge.core.arrays import Ints
from fairjudge.errors import InputError
from fairjudge.model.features import Values
from fairjudge.model.file import SavedClassifier
from fairjudge.model.predictor import Models
from fairjudge.model.problem import Problem, Selection
from fairjudge.model.scorecard import column_points, reference_of, require_scorecard, text_columns
from fairjudge.table.alike import Alike
from fairjudge.table.coded import Coded
from fairjudge.table.column import EMPTY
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
    cells = {name: Coded.of(row[name] for row in rows) for name in head.columns}

    def tells_a_group(name: str) -> bool:
        if name in problem.protected or looks_sensitive(name):
            return True
        if name in text_columns(head):
            return False
        is_read_apart = name in problem.alike and name not in predictor.alike
        return is_read_apart or has_sensitive_values(name, cells[name].to_series())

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
    cells: Mapping[str, Coded],
    predictions: Ints,
    count: int,
    models: Models,
) -> dict[str, pa.Array]:
    """Make `reason_1` to `reason_<count>`, the weightiest first, and null where a row has no more.

    Of two labels, answer 0 is explained by the points that a row lost. Any other answer is
    explained by those that it gained. A tie goes to the earlier of `Head.columns`.
    """
    reasons = [pa.nulls(len(predictions), pa.string())] * count
    is_answered = predictions < len(saved.labels)
    head = require_scorecard(saved)
    names = [name for name in head.columns if name not in head.withheld]
    if is_answered.any() and names:
        rows = np.arange(len(predictions))
        by_column = column_points(saved.predictor, cells, models)
        is_lowered = (predictions == 0) & (len(saved.labels) == 2)
        scored_labels = np.where(is_lowered, 1, predictions % len(saved.labels))
        points = np.array([by_column[name][rows, scored_labels] for name in names])
        weights = np.where(is_lowered, -points, points)
        sentences: list[str] = []
        places = []
        for name in names:
            places.append(len(sentences) + 2 * cells[name].codes + is_lowered)
            sentences += _sentences(saved, name, cells[name].values)
        ranked = np.argsort(-weights, axis=0, kind="stable")[:count]
        is_reason = is_answered & (weights[ranked, rows] > _FEWEST_POINTS)
        texts = pa.array(sentences)
        for rank, chosen in enumerate(np.array(places)[ranked, rows]):
            reasons[rank] = texts.take(pa.array(chosen, mask=~is_reason[rank]))
    return {f"reason_{rank}": reason for rank, reason in enumerate(reasons, 1)}


def _sentences(saved: SavedClassifier, column: str, values: list[str]) -> list[str]:
    """Write two for each value: that it raises the score, and that it lowers it.

    They repeat no text, and no value that states the group.
    """
    name = saved.row.names[saved.row.columns.index(column)]
    if name == column:
        name = re.sub(r"_+|(?<=[a-z])-(?=[a-z])", " ", name).strip()
    name = name[:1].upper() + name[1:]
    alike = saved.alike.get(column, Alike(values={}))
    is_text = alike.values is None or column in text_columns(require_scorecard(saved))
    sentences = []
    for value in values:
        if is_text:
            may_quote = value == EMPTY
        else:
            may_quote = not (alike.values and alike.key(value) in alike.values)
        shown = "not given" if value == EMPTY else value
        subject = f"{name} is {shown}, which" if may_quote else name
        sentences += [f"{subject} raises the score", f"{subject} lowers the score"]
    return sentences
