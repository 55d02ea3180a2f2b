"""From an audit's column of answers or scores to numbers that stand for labels."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairjudge.auditing.source import Source
from fairjudge.connectors.models.written_labels import written_label
from fairjudge.core.arrays import Floats
from fairjudge.errors import InputError
from fairjudge.table.grouping import listed
from fairjudge.table.label_values import MAX_LABELS, OBVIOUS_POSITIVES, coded_labels
from fairjudge.table.spelling import category_key, distinct, reworded

NO_LABEL = "no label"

_MOST_UNKNOWN_SHARE = 0.2
_MOST_NUMBERED_CLASSES = 4
_MOST_SPELLINGS = 100_000


@dataclass(frozen=True)
class Coded:
    """Null where a cell is empty. A prediction that equals the number of labels is none of them."""

    predictions: pl.Series
    labels: pl.Series
    names: list[str]


def label_codes(source: Source, warnings: list[str]) -> tuple[pl.Series, list[str]]:
    assert source.label
    positive = source.spelled.positive(source.label, source.settings)
    return coded_labels(source.label, source.cells(source.label), positive, warnings)


def coded_selection(source: Source, is_selected: pl.Series) -> Coded:
    """A score above the cut-off stands for the positive label."""
    predictions = is_selected.cast(pl.Int32)
    if not source.label:
        return Coded(predictions, predictions.clear(len(predictions)), ["not selected", "selected"])
    labels, names = label_codes(source, source.spelled.warnings)
    if len(names) > 2:
        raise InputError(
            f"--cutoff makes two answers, and {source.label} has {len(names)} labels. Name the one "
            "that a high score stands for with --positive."
        )
    return Coded(predictions, labels, names)


def coded_answers(source: Source, answers: pl.Series, names: list[str] | None) -> Coded:
    """`names` are the labels of a classifier that gave the answers."""
    column, label = source.prediction or "The classifier", source.label
    if not label and names:
        codes = {name: code for code, name in enumerate([*names, NO_LABEL])}
        predictions = answers.replace_strict(codes, return_dtype=pl.Int32)
        return Coded(predictions, predictions.clear(len(predictions)), names)
    if not label:
        return _without_labels(source, answers, column)
    labels, names = label_codes(source, source.spelled.warnings)
    pairs = (
        pl.DataFrame({"value": source.cells(label), "code": labels}).drop_nulls().unique().rows()
    )
    code_of = {name: code for code, name in enumerate(names)}
    code_of = _answer_codes(answers, code_of | {category_key(v): c for v, c in pairs}, names)
    answers = _as_written(answers, list(code_of), column)
    found = {value: code_of.get(value, len(names)) for value in distinct(answers)}
    predictions = answers.replace_strict(found, default=None, return_dtype=pl.Int32)
    strays = [value for value, code in found.items() if code == len(names)]
    is_mostly_unknown = (predictions == len(names)).sum() > _MOST_UNKNOWN_SHARE * answers.count()
    if is_mostly_unknown or strays[:1] in (["0"], ["1"]):
        raise InputError(
            f'{column} holds answers such as "{strays[0]}", and {label} the labels '
            f"{', '.join(names)}. Match them with --decode. If they are scores, give --cutoff."
        )
    return Coded(predictions, labels, names)


def _without_labels(source: Source, answers: pl.Series, column: str) -> Coded:
    spelled = source.spelled
    positive = spelled.positive(column, source.settings)
    numbers = answers.str.strip_suffix("%").cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    _refuse_scores(column, numbers, answers.count(), positive, spelled.warnings)
    commonest = answers.drop_nulls().alias("value").value_counts(sort=True)["value"][:MAX_LABELS]
    words = [*map(category_key, commonest), *(word for pair in OBVIOUS_POSITIVES for word in pair)]
    answers = _as_written(answers, words, column)
    positive = positive and _as_written(pl.Series([positive]), words, column)[0]
    is_unread = _is_unread(answers, positive)
    read = answers.set(is_unread, None)
    # Every row may have one answer, and the other must still have a name.
    whole = pl.concat([read, _other_answer(read, positive)])
    codes, names = coded_labels(column, whole, positive, spelled.warnings)
    return Coded(codes[: len(read)].set(is_unread, len(names)), codes.clear(len(read)), names)


def _refuse_scores(
    column: str, numbers: Floats, answers: int, positive: str | None, warnings: list[str]
) -> None:
    values, are_fractions = np.unique(numbers), numbers % 1 != 0
    if len(numbers) <= answers / 2 or (len(values) <= 2 and (positive or not are_fractions.any())):
        return
    are_many = len(values) > (MAX_LABELS if positive else _MOST_NUMBERED_CLASSES)
    if are_many or are_fractions.mean() > _MOST_UNKNOWN_SHARE:
        raise InputError(
            f"{column} holds scores, from {values[0]:g} to {values[-1]:g}. "
            "Say above which one a person is selected, with --cutoff X or --cutoff median. If they "
            "stand for classes, name them with --decode."
        )
    if not positive:
        warnings.append(
            f"The numbers in {column} are taken for classes. For scores, give --cutoff."
        )


def _as_written(answers: pl.Series, words: list[str], column: str) -> pl.Series:
    """Each answer's key, or the word that it plainly gives, as `**Yes**` and `Yes.` do."""
    if answers.n_unique() > _MOST_SPELLINGS:
        raise InputError(f"{column} has too many different answers. For scores, give --cutoff.")

    def read(value: str) -> str:
        key = category_key(value)
        return written_label(value, [word for word in words if len(word) < len(key)]) or key

    return reworded(answers, read)


def _is_unread(answers: pl.Series, positive: str | None) -> pl.Series:
    """Beside yes and no, any other answer might be either. So might a number among words."""
    keys, numbers = set(distinct(answers)), answers.cast(pl.Float64, strict=False)
    are_codes = (numbers % 1 == 0).sum() == answers.count()
    if positive and not are_codes:
        for pair in OBVIOUS_POSITIVES:
            if positive in pair and keys.issuperset(pair):
                return (~answers.is_in(pair)).fill_null(False)
    return numbers.is_not_null() & (numbers.count() < _MOST_UNKNOWN_SHARE * answers.count())


def _other_answer(values: pl.Series, positive: str | None) -> pl.Series:
    keys, others = set(distinct(values)), []
    if len(keys) == 1:
        others = [key for pair in OBVIOUS_POSITIVES if keys <= set(pair) for key in pair]
        if positive and not others:
            others = [f"not {positive}" if positive in keys else positive]
    return pl.Series(others, dtype=pl.String)


def _answer_codes(answers: pl.Series, code_of: dict[str, int], names: list[str]) -> dict[str, int]:
    """Answers such as 0 and 1 also stand for two labels of other names, the negative first."""
    keys = {category_key(value) for value in distinct(answers)[:_MOST_SPELLINGS]}
    if len(names) > 2 or keys & code_of.keys() or tuple(names[::-1]) in OBVIOUS_POSITIVES:
        return code_of
    pair = next((pair for pair in OBVIOUS_POSITIVES if keys & set(pair)), ())
    return {key: code for code, key in enumerate(pair)} or code_of


def about_unread(groups: pl.Series, sizes: pl.Series, is_unread: pl.Series, what: str) -> str:
    rows = pl.DataFrame({"group": groups, "size": sizes}).filter(is_unread).drop_nulls()
    by_group = rows.group_by("group").agg(pl.col("size").sum()).sort("group").rows()
    return (
        f"{rows['size'].sum():,} answers are {what}: {listed([f'{n:,} of {g}' for g, n in by_group])}. "
        "The rates count them as not the positive answer, and the bounds allow for either."
    )
