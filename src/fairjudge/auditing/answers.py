"""Turn an audit's column of answers or scores into predictions.

A prediction is a label's index. It is null for an empty cell, and equals the number of labels for an
answer that is none of them.
"""

import numpy as np
import polars as pl

from fairjudge.auditing.source import Labels, Source
from fairjudge.connectors.models.written_labels import written_label
from fairjudge.core.arrays import Floats
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.table.label_values import MAX_LABELS, OBVIOUS_POSITIVES, coded_labels
from fairjudge.table.parsers import NumberParser
from fairjudge.table.spelling import category_key, distinct, reworded

_MOST_UNKNOWN_SHARE = 0.2
_MOST_NUMBERED_CLASSES = 4
_MOST_SPELLINGS = 100_000
_OTHER_CUTOFFS = np.arange(1, 10) / 10


def find_cutoff(source: Source, scores: pl.Series, weights: Floats) -> Record:
    """Give the cut-off's `value`, and as `others` the tenths of the scores to compare it with.

    The median is that of everyone with a score, whether or not their group is known.
    """
    column = source.prediction
    if source.labels and len(source.labels.names) > 2:
        raise InputError(
            f"--cutoff makes two answers, and {source.label} has {len(source.labels.names)} labels. "
            "Name the one that a high score stands for with --positive."
        )
    has_score = scores.is_not_null().to_numpy() & (weights > 0)
    values = scores.to_numpy()[has_score]
    people = weights[has_score]
    if not len(values):
        raise InputError(f"{column} holds no scores. Check --prediction.")
    # Of an even number of people, the median is halfway between the two in the middle.
    shares = [0.5 - 1e-9, 0.5 + 1e-9, *_OTHER_CUTOFFS]
    quantiles = np.quantile(values, shares, weights=people, method="inverted_cdf")
    given = source.settings.cutoff
    cutoff = given if isinstance(given, float) else float(quantiles[:2].mean())
    if not values.min() <= cutoff < values.max():
        raise InputError(
            f"A cut-off of {cutoff:g} selects {'all' if cutoff < values.min() else 'nobody'}: "
            f"{column} runs from {values.min():g} to {values.max():g}, and a score must be above "
            "it. Give another --cutoff."
        )
    tenths = quantiles[2:]
    selects_the_same = tenths == values[values <= cutoff].max()
    return {
        "value": cutoff,
        "is_median": given == "median",
        "others": np.unique(
            [*tenths[(tenths < values.max()) & ~selects_the_same], cutoff]
        ).tolist(),
        "people_at_it": round(people[values == cutoff].sum()),
    }


def matched_to_labels(source: Source, answers: pl.Series, labels: Labels) -> pl.Series:
    """Give the predictions for answers that are spelled like the labels, or as 0/1 or no/yes."""
    column = source.prediction or "The classifier"
    code_of = labels.code_of
    keys = {category_key(value) for value in distinct(answers)[:_MOST_SPELLINGS]}
    # With --positive no, an answer of 1 could mean either label.
    is_reversed = tuple(labels.names[::-1]) in OBVIOUS_POSITIVES
    if len(labels.names) == 2 and not is_reversed and keys.isdisjoint(code_of):
        pair = next((pair for pair in OBVIOUS_POSITIVES if not keys.isdisjoint(pair)), ())
        code_of = {word: code for code, word in enumerate(pair)} or code_of
    answers = _plain_answers(answers, list(code_of), column)
    strays = answers.filter(~answers.is_in(list(code_of)))
    if len(strays) > _MOST_UNKNOWN_SHARE * answers.count() or strays.first() in ("0", "1"):
        raise InputError(
            f'{column} holds answers such as "{strays[0]}", and {source.label} the labels '
            f"{', '.join(labels.names)}. Match them with --decode. If they are scores, give --cutoff."
        )
    codes = {value: code_of.get(value, len(labels.names)) for value in distinct(answers)}
    return answers.replace_strict(codes, default=None, return_dtype=pl.Int32)


def own_classes(source: Source, column: str) -> tuple[pl.Series, list[str]]:
    """Give the predictions, and the names of the classes, where no labels say what those are."""
    answers = source.cells(column)
    positive = source.spelled.positive(column, source.settings)
    _refuse_scores(source, answers, positive)
    commonest = answers.drop_nulls().alias("value").value_counts(sort=True)["value"][:MAX_LABELS]
    words = [*map(category_key, commonest), *(word for pair in OBVIOUS_POSITIVES for word in pair)]
    answers = _plain_answers(answers, words, column)
    positive = positive and _plain_answers(pl.Series([positive]), words, column)[0]
    is_unread = _is_no_class(answers, positive)
    answers = answers.set(is_unread, None)

    # Every row may have one answer, and the other must still have a name.
    classes = distinct(answers)
    if len(classes) == 1:
        pairs = [pair for pair in OBVIOUS_POSITIVES if classes[0] in pair]
        if pairs:
            classes = list(pairs[0])
        elif positive:
            classes.append(f"not {positive}" if positive in classes else positive)
    values = pl.Series(classes, dtype=pl.String)
    codes, names = coded_labels(column, values, positive, source.spelled.warnings)
    return answers.replace_strict(values, codes).set(is_unread, len(names)), names


def _refuse_scores(source: Source, answers: pl.Series, positive: str | None) -> None:
    """Refuse numbers that are fractions, or too many to be classes."""
    numbers = NumberParser(unit="%").parse(answers).drop_nulls()
    are_fractions = numbers % 1 != 0
    is_yes_or_no = numbers.n_unique() <= 2 and (positive or not are_fractions.any())
    if len(numbers) <= answers.count() / 2 or is_yes_or_no:
        return
    are_many = numbers.n_unique() > (MAX_LABELS if positive else _MOST_NUMBERED_CLASSES)
    if are_many or are_fractions.sum() > _MOST_UNKNOWN_SHARE * len(numbers):
        raise InputError(
            f"{source.prediction} holds scores, from {min(numbers):g} to {max(numbers):g}. "
            "Say above which one a person is selected, with --cutoff X or --cutoff median. If they "
            "stand for classes, name them with --decode."
        )
    if not positive:
        source.spelled.warnings.append(
            f"The numbers in {source.prediction} are taken for classes. For scores, give --cutoff."
        )


def _plain_answers(answers: pl.Series, words: list[str], column: str) -> pl.Series:
    """Give each answer's key, or the word that it plainly means, as `**Yes**` and `Yes.` do."""
    if answers.n_unique() > _MOST_SPELLINGS:
        raise InputError(f"{column} has too many different answers. For scores, give --cutoff.")

    def read(value: str) -> str:
        key = category_key(value)
        return written_label(value, [word for word in words if len(word) < len(key)]) or key

    return reworded(answers, read)


def _is_no_class(answers: pl.Series, positive: str | None) -> pl.Series:
    """Beside yes and no, any other answer might be either. So might a number among words."""
    numbers = answers.cast(pl.Float64, strict=False)
    are_codes = (numbers % 1 == 0).sum() == answers.count()
    for pair in OBVIOUS_POSITIVES:
        if positive in pair and not are_codes and set(pair) <= set(distinct(answers)):
            return (~answers.is_in(pair)).fill_null(False)
    return numbers.is_not_null() & (numbers.count() < _MOST_UNKNOWN_SHARE * answers.count())
