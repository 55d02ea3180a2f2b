"""Give each row of an audit its group, its prediction, its weight, and perhaps a label or segment."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairjudge.auditing.answers import find_cutoff, matched_to_labels, own_classes
from fairjudge.auditing.source import Source
from fairjudge.core.arrays import Ints
from fairjudge.core.fairness.bounds import gap_interval
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.table.column import learn_columns
from fairjudge.table.copies import find_copies
from fairjudge.table.grouping import category_columns, listed, place_of
from fairjudge.table.people import find_person, person_numbers
from fairjudge.table.periods import in_order_of_numbers, in_order_of_time, without_times
from fairjudge.table.spelling import commonest_spellings, distinct, in_words
from fairjudge.verdicts.answers import weights_of

_MOST_SEGMENTS = 100
_MISSING_SEGMENT = "missing"


@dataclass(frozen=True)
class AuditedRows:
    frame: pl.DataFrame
    """For each line of the source: its `group`, `prediction` and `label`; its value in each protected
    column, from `category_0` on; the `rows` that it stands for; and as `weight` the people that it is
    evidence of. Scores add a `band`, and `--by` a `segment` and a `weight_in_segment`."""
    labels: list[str]
    person: str | None
    cutoff: Record | None
    segments: list[str]
    newest_period: str | None


def audited_rows(source: Source, answers: pl.Series, classes: list[str]) -> AuditedRows:
    """Code the `answers`. `classes` are the labels of the classifier that gave them, if one did."""
    settings = source.settings
    spelled = source.spelled
    labels = source.labels
    person = None
    outcomes = source.cells(source.label) if source.label else answers
    if not source.count:
        person = find_person(source.grid, spelled, outcomes, settings, source.roles)
    counts = source.row_counts()
    weights = counts.to_numpy().astype(float)
    people = _people(source, person, outcomes)
    if people is not None:
        has_answer = answers.is_not_null().to_numpy()
        weights[has_answer] = weights_of(people[has_answer])
    protected = {name: spelled.columns[name] for name in spelled.protected}
    frame = pl.DataFrame({"group": spelled.groups, "rows": counts, "weight": weights}).with_columns(
        label=labels.codes if labels else pl.lit(None, pl.Int32),
        **category_columns(source.grid, protected, settings),
    )

    cutoff = None
    if source.prediction and settings.cutoff is not None:
        scores = source.numbers(source.prediction, "--cutoff")
        cutoff = find_cutoff(source, scores, weights)
        classes = ["not selected", "selected"]
        predictions = (scores > cutoff["value"]).cast(pl.Int32)
        # A score's band is the number of the other cut-offs that it is above.
        frame = frame.with_columns(band=np.searchsorted(cutoff["others"], scores.to_numpy()))
    elif labels:
        predictions = matched_to_labels(source, answers, labels)
    elif source.prediction:
        predictions, classes = own_classes(source, source.prediction)
    else:
        codes = answers.replace_strict(classes, range(len(classes)), default=len(classes))
        predictions = codes.set(answers.is_null(), None).cast(pl.Int32)
    names = labels.names if labels else classes
    frame = _allow_for_unread(
        frame.with_columns(prediction=predictions), len(names), spelled.warnings
    )
    if not source.by:
        return AuditedRows(frame, names, person, cutoff, [], None)

    cells, segments, newest_period = _segments(source, source.by)
    frame = frame.with_columns(segment=cells, weight_in_segment=pl.col("weight"))
    if people is not None:  # In each segment, a person is one whole person again.
        answers_of_person = pl.col("prediction").count().over(pl.lit(people), "segment")
        frame = frame.with_columns(weight_in_segment=1 / answers_of_person.clip(1))
    return AuditedRows(frame, names, person, cutoff, segments, newest_period)


def _people(source: Source, person: str | None, outcomes: pl.Series) -> Ints | None:
    """Number the people by their id, or else by their copies. None if each row is its own."""
    spelled = source.spelled
    if person:
        return person_numbers(source.cells(person))
    if source.count or source.settings.person:
        return None
    facts = {name: cells for name, cells in spelled.columns.items() if name not in source.roles}
    people = find_copies(facts, spelled.protected, spelled.groups, outcomes, spelled.warnings)
    if not people.count():
        return None
    return np.where(people.is_null(), -1 - np.arange(len(people)), people.fill_null(0))


def _allow_for_unread(frame: pl.DataFrame, no_label: int, warnings: list[str]) -> pl.DataFrame:
    """Warn of answers that are no label, and count missing ones so if a group clearly has more.

    Dropping those rows could hide a gap.
    """
    prediction = pl.col("prediction")
    by_group = frame.drop_nulls("group").group_by("group")
    counts = by_group.agg(
        unread=pl.col("rows").filter(prediction == no_label).sum(),
        filled=pl.col("rows").filter(prediction.is_not_null()).sum(),
        blank=pl.col("rows").filter(prediction.is_null()).sum(),
    ).sort("group")

    def warn(column: str, fault: str) -> None:
        groups = counts.filter(pl.col(column) > 0).select("group", column).rows()
        warnings.append(
            f"{counts[column].sum():,} answers are {fault}: "
            f"{listed([f'{rows:,} of {group}' for group, rows in groups])}. The rates count them as "
            "not the positive answer, and the bounds allow for either."
        )

    if counts["unread"].sum():
        warn("unread", "no label")
    # The rate of blanks is bounded as if a blank were the positive answer.
    blanks = counts.select("filled", "blank").to_numpy().astype(float)
    if len(blanks) and gap_interval(np.stack([blanks, 0 * blanks], axis=1), "dp_gap")[0] > 0:
        warn("blank", "missing, unevenly")
        return frame.with_columns(prediction.fill_null(no_label))
    return frame


def _segments(source: Source, column: str) -> tuple[pl.Series, list[str], str | None]:
    """Give each row's segment, the segments in order, and the newest if they are periods.

    Times that are too many to show become days, and days that are too many become months.
    """
    cells = source.cells(column)
    if cells.n_unique() > _MOST_SEGMENTS:
        cells = without_times(cells)
    if cells.n_unique() < 100 * _MOST_SEGMENTS:
        cells = _as_months_if_many(source, column, in_words(cells, commonest_spellings(cells)))
    names = distinct(cells)
    if len(names) > _MOST_SEGMENTS:
        raise InputError(
            f"--by {column} gives {len(names):,} segments, and the limit is {_MOST_SEGMENTS}. Give a "
            "column of coarser values, such as months, or of dates like 2024-01-31."
        )
    periods = in_order_of_time(column, names)
    newest = periods[-1] if periods and len(periods) > 1 else None
    names = periods or in_order_of_numbers(names) or names
    if cells.has_nulls() and _MISSING_SEGMENT not in names:
        names.append(_MISSING_SEGMENT)
    return cells.fill_null(_MISSING_SEGMENT), names, newest


def _as_months_if_many(source: Source, name: str, cells: pl.Series) -> pl.Series:
    """Leave all but dates as they are, and refuse a date that does not exist."""
    column = learn_columns({name: cells})[name]
    if column.kind != "date":
        return cells
    values = pl.Series(distinct(cells))
    days = pl.Series(column.numbers(values), nan_to_null=True).cast(pl.Date)
    are_many = len(values) > _MOST_SEGMENTS
    faults = dict.fromkeys(
        values.filter(days.is_null() & (values.str.contains(r"\d") | are_many)), "is no date"
    )
    if are_many and column.describe().startswith("day-month") and (days.dt.day() <= 12).all():
        faults[values[0]] = "could have its day or its month first"
    for value, fault in faults.items():
        raise InputError(
            f"{place_of(source.grid, name, cells, value)}, which {fault}. Write it as in "
            "2024-01-31, or add it to --missing."
        )
    return cells.replace(values, days.dt.strftime("%Y-%m")) if are_many else cells
