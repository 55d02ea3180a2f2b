"""From a user's table to each row's label, group and person, ready for SQL to split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.connectors.datasets.cleaning import clean_table
from fairjudge.connectors.store.sql import Connection
from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.errors import InputError
from fairjudge.model.file import Reading
from fairjudge.settings import Settings
from fairjudge.table.grouping import listed, place_of, present, spell_table
from fairjudge.table.label_values import label_values
from fairjudge.table.people import find_person, person_numbers, splits_of
from fairjudge.table.periods import newest_rows
from fairjudge.table.row_texts import EMPTY, as_arrow, as_maps
from fairjudge.table.spelling import category_key, distinct, reworded
from fairjudge.table.table import TEST, Records, SourceFacts

_TEST_SHARE = 0.2
MAX_LABELS = 20
OBVIOUS_POSITIVES: dict[tuple[str, ...], str] = {
    ("0", "1"): "1",
    ("no", "yes"): "yes",
    ("false", "true"): "true",
}
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class NoPositiveError(InputError):
    """Nothing shows which of two `labels` is the positive one."""

    def __init__(self, column: str, labels: list[str]) -> None:
        super().__init__(column, labels)
        self.column, self.labels = column, labels

    def __str__(self) -> str:
        return (
            f"Say which {self.column} is the positive one: --positive {' or '.join(self.labels)}."
        )


@dataclass(frozen=True)
class Labelled:
    """A source with its labels and groups worked out."""

    facts: SourceFacts
    clean: Callable[[Connection], None]
    """Makes the tables from which SQL draws the splits."""
    test_share: float = _TEST_SHARE
    marks: pl.DataFrame | None = None
    """The `person` and `is_newest` of each `row_id`."""
    without_label: Records | None = None
    """The rows that have a group but no label. They are in no split."""


def label_table(grid: Grid, settings: Settings, *, has_fixed_split: bool) -> Labelled:
    if not (settings.label and settings.group):
        raise InputError(
            "Name the column to predict with --label, and the protected one with --group. "
            f"{settings.source_name} has: {', '.join(list(grid.columns)[:30])}."
        )
    label = grid.find(settings.label, "--label")
    split = settings.split_column and grid.find(settings.split_column, "--split-column")
    spelled = spell_table(grid, settings, label)
    columns, warnings = spelled.columns, spelled.warnings
    values, positive = label_values(label, spelled, settings)
    guessed = None
    try:
        labels, names = coded_labels(label, values, positive, warnings)
    except NoPositiveError as error:
        if not _may_guess_positive(settings):
            raise
        guessed = error.labels[-1]
        labels, names = coded_labels(label, values, guessed, warnings)

    splits = excluded = pl.repeat(None, len(grid), dtype=pl.String, eager=True)
    if split:
        splits = _splits(grid, split, present(columns[split], settings))
        excluded = excluded.set(splits.is_null(), "no split")
    people = pl.repeat(None, len(grid), dtype=pl.Int64, eager=True)
    if person := find_person(grid, spelled, labels, settings, [label, split or label]):
        people = pl.Series(person_numbers(present(columns[person], settings)))
        if settings.person and split:
            _require_one_split(grid, person, people, splits.set(labels.is_null(), None))
    is_without_label = labels.is_null() & spelled.groups.is_not_null() & splits.ne_missing(TEST)
    if person and has_fixed_split and not split:
        splits = splits_of(people.to_numpy(), _TEST_SHARE, settings.validation_share)

    cells = {name: column for name, column in columns.items() if name not in (label, split)}
    newest = newest_rows({n: column for n, column in cells.items() if n not in spelled.protected})
    rows = pl.DataFrame({"row_id": np.arange(len(grid)), "group": spelled.groups, "person": people})
    rows = rows.with_columns(is_newest=newest[1] if newest else False)
    cleaned = {
        "row_id": np.arange(len(grid)),
        "group": as_arrow(spelled.groups),
        "label": labels.to_arrow(),
        "given_split": as_arrow(splits),
        "excluded": as_arrow(excluded),
        "features": as_maps(cells, len(grid)),
    }
    words = {name: mapping for name, mapping in spelled.words.items() if name in cells}
    facts = SourceFacts(
        name=settings.source_name,
        label_column=label,
        labels=names,
        protected=spelled.protected,
        column_names=list(cells),
        person=person,
        digest=grid.digest(),
        digest_in_any_order=grid.digest_in_any_order(),
        reading=Reading(
            decimal=grid.decimal, words=words, comma_columns=grid.comma_columns or None
        ),
        guessed_positive=guessed,
        newest_period=newest[0] if newest else "",
        notices=grid.notices,
        warnings=warnings,
    )
    every_row = Records(rows, {name: column.fill_null(EMPTY) for name, column in cells.items()})
    return Labelled(
        facts,
        partial(clean_table, cleaned=pa.table(cleaned)),
        marks=rows.drop("group"),
        without_label=every_row.where(is_without_label),
    )


def _may_guess_positive(settings: Settings) -> bool:
    """`fit` takes the later of two labels, unless a setting treats the positive one specially."""
    if settings.fairness == "equal-opportunity" or settings.min_ratio or settings.miss_cost:
        return False
    return settings.defaults == "fit" and not settings.label_words


def _require_one_split(grid: Grid, column: str, people: pl.Series, splits: pl.Series) -> None:
    rows = pl.DataFrame({"person": people, "split": splits})
    is_in_two = rows.select(pl.col("split").drop_nulls().n_unique().over("person") > 1).to_series()
    if is_in_two.any():
        raise InputError(
            f"{grid.source}, data row {is_in_two.arg_true()[0] + 1}: this {column} has rows in two "
            "splits, so the test would flatter. Give each person one split, or leave out "
            "--split-column."
        )


def coded_labels(
    column: str, values: pl.Series, positive: str | None, warnings: list[str]
) -> tuple[pl.Series, list[str]]:
    """Each row's label as a number, and what each number stands for."""
    keys = {value: category_key(value) for value in distinct(values)}
    names = sorted(set(keys.values()), key=lambda name: (len(name) if name.isdigit() else 0, name))
    if len(names) < 2:
        raise InputError(
            f"The label column {column} holds {f'only {names[0]}' if names else 'no values'}. "
            "A classifier needs at least two labels; check --label."
        )
    if len(names) > MAX_LABELS:
        raise InputError(
            f"The label column {column} has {len(names):,} different values, and the limit is "
            f"{MAX_LABELS}. Check --label, or turn the values into a few classes."
        )
    positive = category_key(positive) if positive else OBVIOUS_POSITIVES.get(tuple(names))
    if positive is not None and positive not in names:
        raise InputError(
            f"No row has {column} = {positive}. Set --positive to one of {listed(names)}."
        )
    if positive is None and len(names) == 2:
        raise NoPositiveError(column, names)
    codes = {name: code for code, name in enumerate(names)}
    if positive is not None:
        others = [name for name in names if name != positive]
        codes = {name: int(name == positive) for name in names}
        names = [others[0] if len(others) == 1 else f"not {positive}", positive]
        if len(others) > 1:
            warnings.append(
                f"{column} has several values besides {positive}, which all count as negative: "
                f"{listed(others)}. Leave out --positive to predict each of them."
            )
    numbers = {value: codes[key] for value, key in keys.items()}
    return values.replace_strict(numbers, return_dtype=pl.Int32), names


def _splits(grid: Grid, column: str, values: pl.Series) -> pl.Series:
    def split_of(value: str) -> str:
        if plain(value) not in _SPLITS:
            raise InputError(
                f"{place_of(grid, column, values, value)}. A --split-column must say train, "
                "validation or test."
            )
        return _SPLITS[plain(value)]

    splits = reworded(values, split_of)
    if lacking := {"train", "test"} - set(distinct(splits)):
        raise InputError(
            f"No row has {column} = {min(lacking)}. Mark some, or drop --split-column."
        )
    return splits
