"""A head as a scorecard: base points, plus the points that each column earns, make `score`.

A column's points are counted from its reference. With two labels, that is what the fit's rows near
the threshold earn there on average, and with more labels it is what all its rows earn.
"""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fairjudge.core.arrays import Floats
from fairjudge.errors import InputError
from fairjudge.model.features import Categories, Encoding, Number, Steps, Words
from fairjudge.model.file import SavedClassifier
from fairjudge.model.head import Head, as_points, threshold_of
from fairjudge.model.predictor import Models, Predictor
from fairjudge.table.coded import Coded
from fairjudge.table.column import EMPTY, Column
from fairjudge.table.parsers import NumberParser

# The share of the rows on each side of the threshold that count as near it.
_NEAR = 0.05


class _Entry(NamedTuple):
    column: str | None
    value: str
    points: Floats | None
    """For each label."""
    above: float | None = None
    up_to: float | None = None


def reference_of(
    predictor: Predictor, cells: Mapping[str, Coded], models: Models
) -> dict[str, list[float]]:
    """Find `Head.reference` from the cells of the rows that the head was fitted to."""
    head = predictor.head
    assert head is not None
    points = column_points(predictor, cells, models)
    scores = as_points(np.array(head.label.intercepts)) + np.sum(list(points.values()), axis=0)
    shares = np.full(len(scores), 1 / len(scores))
    threshold = threshold_of(head, predictor.offsets)
    if threshold is not None:
        leads = scores[:, 1] - threshold
        if leads.min() <= 0 < leads.max():
            shares = _shares_near_zero(leads)
    return {name: (shares @ points[name]).tolist() for name in points}


def _shares_near_zero(leads: Floats) -> Floats:
    """Weigh the rows just under and just over 0, so that their mean lead is 0.

    A row on either side then differs from that mean in some column, and so has a reason.
    """
    order = np.argsort(leads, kind="stable")
    count = int(np.ceil(_NEAR * len(leads)))
    under = order[leads[order] <= 0][-count:]
    over = order[leads[order] > 0][:count]
    shares = np.zeros(len(leads))
    shares[under] = leads[over].mean() / len(under)
    shares[over] = -leads[under].mean() / len(over)
    return shares / float(shares.sum())


def column_points(
    predictor: Predictor, cells: Mapping[str, Coded], models: Models
) -> dict[str, Floats]:
    """Return each column's points, of shape (rows, labels). Each distinct cell is read once."""
    head = predictor.head
    assert head is not None
    points: dict[str, Floats] = {}
    for name in head.columns:
        distinct = cells[name].values
        if name in predictor.alike:
            distinct = predictor.alike[name].read(distinct)
        earned = np.zeros((len(distinct), len(head.label.intercepts))) - head.reference.get(name, 0)
        for source, weights in weights_of(head):
            if source == name:
                earned += models.embed(distinct) @ weights
            elif not isinstance(source, str) and source.column == name:
                earned += source.weigh(distinct, weights)
        points[name] = earned.take(cells[name].codes, axis=0)
    return points


def weights_of(head: Head) -> Iterator[tuple[Encoding | str, Floats]]:
    """Pair each encoding, and each embedded column, with its features' points for each label."""
    weights = as_points(np.array(head.label.weights).T)
    for encoding in head.encodings:
        yield encoding, weights[: encoding.width]
        weights = weights[encoding.width :]
    if head.embedded:
        yield from zip(head.embedded, np.split(weights, len(head.embedded)), strict=True)


def require_scorecard(saved: SavedClassifier) -> Head:
    """Return the head of a classifier that has a scorecard, and refuse any other."""
    if saved.head and saved.head.reference:
        return saved.head
    if not saved.head or saved.head.slow_readers:
        raise InputError(
            "This classifier has no scorecard and gives no reasons, because a language model reads "
            "each row as a whole. Use `fairjudge run --method fair-logistic`, or in Python give "
            "`fit` model=None and no definitions."
        )
    raise InputError(
        "This classifier has no scorecard and gives no reasons, because an earlier release fitted "
        "it. Fit it again."
    )


def scorecard_rows(saved: SavedClassifier) -> list[dict[str, Any]]:
    """List the base points, and then those of each column's values. Empty without a scorecard."""
    head = saved.head
    if not (head and head.reference):
        return []
    base = np.array(head.label.intercepts)
    if len(saved.labels) > 2:
        base = base + (saved.offsets or 0)
    base = as_points(base) + np.sum(list(head.reference.values()), axis=0)
    entries = [_Entry(None, "base points", base)]
    for source, weights in weights_of(head):
        if isinstance(source, str | Words):
            continue
        reference = np.array(head.reference[source.column])
        entries += _entries(saved, source, weights, reference)
    entries += [_Entry(name, "(depends on the text)", None) for name in text_columns(head)]
    first_label = 1 if len(saved.labels) == 2 else 0
    return [
        {
            "column": entry.column,
            "value": entry.value,
            "label": label,
            "points": None if entry.points is None else float(entry.points[place]),
            "above": entry.above,
            "up_to": entry.up_to,
        }
        for place, label in enumerate(saved.labels[first_label:], first_label)
        for entry in entries
    ]


def text_columns(head: Head) -> list[str]:
    """List those that are read by their words or their embeddings, and so cannot be looked up."""
    by_words = [encoding.column for encoding in head.encodings if isinstance(encoding, Words)]
    return list(dict.fromkeys([*by_words, *head.embedded]))


def _entries(
    saved: SavedClassifier,
    encoding: Categories | Number | Steps,
    weights: Floats,
    reference: Floats,
) -> Iterator[_Entry]:
    """Find the points of each value or range by encoding a cell that stands for it."""
    if not isinstance(encoding, Categories):
        encoding = replace(encoding, parser=None)  # It then reads numbers as Python writes them.

    def points(cell: object) -> Floats:
        earned: Floats = encoding.weigh([str(cell)], weights)[0] - reference
        return earned

    name = encoding.column
    column = saved.columns[name]
    if isinstance(encoding, Categories):
        for value in sorted(set(encoding.values) - {EMPTY}):
            yield _Entry(name, value, points(value))
    elif isinstance(encoding, Number):
        unit = "day since 1970" if column.kind == "date" else "unit"
        yield _Entry(name, f"any {column.kind}", points(0))
        yield _Entry(name, f"plus, for each {unit}", weights[0] / encoding.scale)
    else:
        for above, up_to in pairwise([None, *encoding.edges, None]):
            inside = sys.float_info.max if up_to is None else up_to
            yield _Entry(name, _range_text(column, above, up_to), points(inside), above, up_to)
        merged_codes = saved.alike[name].values if name in saved.alike else None
        for code, read_as in (merged_codes or {}).items():
            yield _Entry(name, f"exactly {code}", points(column.numbers([read_as])[0]))
    # A number that is blank or unreadable gets an answer only if the run had such.
    is_category = isinstance(encoding, Categories)
    if is_category or column.blanks:
        yield _Entry(name, "(blank)", points(column.own_blank))
    if is_category or column.spellings:
        yield _Entry(name, "(any other value)", points(""))


def _range_text(column: Column, above: float | None, up_to: float | None) -> str:
    bounds = []
    if above is not None:
        bounds.append(f"{'after' if column.kind == 'date' else 'over'} {_bound(column, above)}")
    if up_to is not None:
        bounds.append(f"up to {_bound(column, up_to)}")
    return ", ".join(bounds) or f"any {column.kind}"


def _bound(column: Column, edge: float) -> str:
    """Write an edge in the column's unit. A rounded number would put some rows in another range."""
    if isinstance(column.parser, NumberParser):
        number = (f"{edge:,}" if abs(edge) >= 10_000 else str(edge)).removesuffix(".0")
        unit = column.parser.unit
        return f"{unit}{number}" if unit in ("$", "€", "£") else f"{number} {unit}".strip()
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(edge * 86_400, 3))
    if column.summary.startswith("times"):
        return f"{moment:%H:%M:%S}"
    has_only_days = column.date and not column.date.mark
    return f"{moment:%Y-%m-%d}" if has_only_days else f"{moment:%Y-%m-%d %H:%M:%S}"
