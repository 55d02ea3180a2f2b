"""A label column as people and labelling tools write it: in lists, abbreviated, or with stand-ins."""

import json
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import polars as pl

from fairjudge.errors import InputError
from fairjudge.settings.data import TableSettings
from fairjudge.table.grouping import Spelled, listed, present
from fairjudge.table.spelling import category_key, reworded

_NO_AND_YES = [("no", "yes"), ("false", "true"), ("0", "1"), ("n", "y"), ("f", "t")]
_NOT_YET = {
    *("tbd", "tbc", "tba", "todo", "to do", "to be labelled", "to be labeled", "pending", "skip"),
    *("unlabelled", "unlabeled", "not labelled", "not labeled", "no label", "unrated", "skipped"),
    *("unknown", "unreviewed", "not reviewed", "missing", "n.a.", "-", "--", "??", "-99", "-999"),
}


def label_values(
    column: str, spelled: Spelled, settings: TableSettings
) -> tuple[pl.Series, str | None]:
    """Each row's label in one spelling, null where it has none, and `--positive` in that spelling.

    Where a value may or may not be a class, it refuses and names the flag that settles it.
    """
    values = present(reworded(spelled.columns[column], lambda v: _unlisted(column, v)), settings)
    values = reworded(values, category_key)
    positive = spelled.positive(column, settings)
    if column not in spelled.words:
        usual = usual_spellings(set(values.drop_nulls()))
        values = reworded(values, usual.get)
        positive = positive and usual.get(category_key(positive), positive)
        _refuse_abbreviations(column, set(usual.values()))
    if "missing" in settings.at_default():
        _refuse_stand_ins(column, values)
    return values, positive


def _unlisted(column: str, value: str) -> str | None:
    """Labelling tools export `["yes"]` for a label, and `[]` for none."""
    listed_labels = None
    with suppress(ValueError):
        listed_labels = json.loads(value.replace("'", '"')) if value.startswith("[") else None
    if not isinstance(listed_labels, list):
        return value
    if len(set(map(str, listed_labels))) > 1:
        raise InputError(
            f"A row has several labels in {column}: {value[:60]}. A classifier gives one. Keep one "
            "label in each row, or make a column of yes and no for each."
        )
    return str(listed_labels[0]) if listed_labels else None


def usual_spellings(names: set[str]) -> dict[str, str]:
    """Joins "yes." with yes and, where nothing else can be meant, Y or true with yes."""
    usual = {name: name.rstrip(".!") if name.rstrip(".!") in names else name for name in names}
    pairs = [pair for pair in _NO_AND_YES if set(pair) <= names]
    if not pairs:
        return usual
    in_full = {word[0]: word for word in pairs[0]}
    for pair in pairs:
        in_full |= dict(zip(pair, pairs[0], strict=True))
    if not set(usual.values()) <= in_full.keys():
        return usual
    return {name: in_full[spelling] for name, spelling in usual.items()}


def _refuse_abbreviations(column: str, names: Collection[str]) -> None:
    """One label may begin another, as A does AB. Two such pairs are likelier two spellings."""
    words = sorted(name for name in names if name.isalpha())
    full_of = {short: full for short in words for full in words if full.startswith(short)}
    shortened = {short: full for short, full in full_of.items() if short != full}
    if len(set(shortened.values())) > 1:
        codes = ",".join(f"{short}:{full}" for short, full in shortened.items())
        raise InputError(
            f"{column} has the labels {listed(words)}, of which some look like short forms of "
            f"others. Join them with --decode {column}={codes}, or give each its own word there."
        )


def _refuse_stand_ins(column: str, values: pl.Series) -> None:
    """A word for "no label yet" would become a class, or count as thousands of refusals."""
    counts = Counter(values.drop_nulls())
    if len(counts) < 3:
        return
    suspects = set(_NOT_YET)
    if not values.has_nulls() and "-2" not in counts:  # As in scikit-learn.
        suspects.add("-1")
    for pair in _NO_AND_YES[:2]:
        if set(pair) <= counts.keys():
            suspects |= {n for n, rows in counts.items() if rows > len(values) / 2} - set(pair)
    for name in sorted(suspects & counts.keys()):
        raise InputError(
            f"{counts[name]:,} rows have {column} = {name}, which may mean that they have no label. "
            f"If so, add --missing={name}. If it is a class, add --missing none."
        )
