"""The query that gives a scorecard's `answer`, `score` and `probability` for a table's rows."""

from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from sqlglot import exp

from fairjudge.connectors.tables.export import NOTE_COLUMN
from fairjudge.errors import InputError
from fairjudge.export.building import Query, Sql, case, sql
from fairjudge.export.cells import points_of
from fairjudge.model.features import Categories, Encoding, Number, Steps, Words
from fairjudge.model.file import SavedClassifier
from fairjudge.model.head import as_points
from fairjudge.model.scorecard import require_scorecard, weights_of

_NO_ANSWER = "is empty, cannot be read in SQL, or is far outside all that the run saw"


def scoring_query(saved: SavedClassifier, table: str, dialect: str) -> str:
    """Write one SELECT that gives each row of `table` the answer that `predict` gives it."""
    if saved.roles:
        reader = saved.roles[0].replace("_", " ")
        raise InputError(
            f"This classifier cannot be written as SQL, because it needs its {reader} for "
            "each row. Use `fairjudge predict`, or `fairjudge run --method fair-logistic`."
        )
    head = require_scorecard(saved)
    query = Query()
    logits = [exp.convert(base) for base in as_points(np.array(head.label.intercepts))]
    first = 1 if len(logits) == 2 else 0  # Of two labels, the first has no points.
    notes = []
    empties = []
    for encoding, (_, weights) in zip(head.encodings, weights_of(head), strict=True):
        points, is_empty = points_of(query, saved, _checked(saved, encoding), weights[:, first:])
        logits[first:] = map(add, logits[first:], points)
        notes.append((points[0].is_(exp.null()), f"{encoding.column} {_NO_ANSWER}"))
        empties.append(is_empty)
    all_empty = (exp.and_(*empties), "every column that the classifier reads is empty")
    note = query.let(case([all_empty, *notes]))
    outputs = _answers(query, saved, [query.let(logit) for logit in logits], note)
    if outputs.keys() & {name.lower() for name in saved.columns}:  # Such as a credit score.
        outputs = {f"predicted_{name}": output for name, output in outputs.items()}
    return query.text(outputs, table, dialect)


def _checked(saved: SavedClassifier, encoding: Encoding) -> Categories | Number | Steps:
    """Refuse a column that SQL cannot read exactly as `predict` does."""
    column = saved.columns[encoding.column]
    alike = saved.alike.get(column.name)
    is_regular = column.rewrites == "all" and (column.number or column.date)
    if isinstance(encoding, Words):
        reason = "is free text, which is read word by word"
    elif alike and (alike.values is None or alike.phrases):
        reason = "has first names or words of --swap, which are replaced before it is read"
    elif column.parser and (isinstance(encoding, Categories) or (alike and not is_regular)):
        reason = "holds numbers that are told apart by their spelling"
    else:
        return encoding
    raise InputError(
        f"This classifier cannot be written as SQL, because {column.name} {reason}. Use "
        f"`fairjudge predict`, or fit it again with --drop {column.name}."
    )


def _answers(query: Query, saved: SavedClassifier, logits: list[Sql], note: Sql) -> dict[str, Sql]:
    """Choose the label, and do as `reported_scores` and `Calibration.of` do."""
    offsets = as_points(np.array(saved.offsets or [0.0] * len(logits)))
    scores = [logit + offset for logit, offset in zip(logits, offsets, strict=True)]
    highest = exp.Greatest(this=scores[0].copy(), expressions=scores[1:], ignore_nulls=True)
    winner = case(
        (score.eq(highest), label) for score, label in zip(scores, saved.labels, strict=True)
    )
    answer = query.let(case([(note.is_(exp.null()), winner)]))
    # When each label's figures are reported. With two labels they are always the second's.
    reported: dict[int, Sql] = {place: answer.eq(label) for place, label in enumerate(saved.labels)}
    if len(logits) == 2:
        reported = {1: ~answer.is_(exp.null())}
        scores = logits
    return {
        "answer": answer,
        "score": case((reported[place], scores[place]) for place in reported),
        "probability": case((reported[n], _chance(query, saved, logits, n)) for n in reported),
        NOTE_COLUMN: note,
    }


def _chance(query: Query, saved: SavedClassifier, logits: list[Sql], label: int) -> Sql:
    """Take the label's share of the softmax, and follow its line of the calibration."""
    assert saved.head and saved.head.calibration  # noqa: PT018
    # PostgreSQL fails where EXP would overflow.
    odds = [sql("EXP(LEAST(GREATEST($1 - $2, -500), 500))", one, logits[label]) for one in logits]
    share = query.let(1 / reduce(add, odds))
    calibration = saved.head.calibration
    corners = zip(calibration.scores[label], calibration.probabilities[label], strict=True)
    return case(
        (share <= x1, y0 + (share - x0) * ((y1 - y0) / (x1 - x0)))
        for (x0, y0), (x1, y1) in pairwise(corners)
        if x1 > x0
    )
