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
from fairjudge.settings import Settings
from fairjudge.table.copies import find_copies
from fairjudge.table.definitions import with_label_column
from fairjudge.table.grouping import category_columns, place_of, present, spell_table
from fairjudge.table.label_values import read_labels
from fairjudge.table.people import find_person, person_numbers, splits_of
from fairjudge.table.periods import newest_rows
from fairjudge.table.row_texts import EMPTY, as_arrow, as_maps
from fairjudge.table.spelling import Reading, distinct, reworded
from fairjudge.table.table import TEST, TRAIN, Records, SourceFacts

_TEST_SHARE = 0.2
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Labelled:
    """A source with its labels and groups worked out."""

    facts: SourceFacts
    clean: Callable[[Connection], None]
    """Makes the tables from which SQL draws the splits."""
    test_share: float
    marks: pl.DataFrame | None = None
    """The `person`, `is_newest` and categories of each `row_id`."""
    without_label: Records | None = None
    """The rows that have a group but no label. They are in no split."""
    without_group: Records | None = None


def label_table(grid: Grid, settings: Settings, *, has_fixed_split: bool) -> Labelled:
    """Find each row's label, group and person, and any split that the table itself gives it."""
    if not (settings.label and settings.group):
        raise InputError(
            "Name the column to predict with --label, and the protected one with --group. "
            f"{settings.source_name} has: {', '.join(list(grid.columns)[:30])}."
        )
    if settings.define:
        grid = with_label_column(grid, settings.label, settings.define)
    label = grid.find(settings.label, "--label")
    split = settings.split_column and grid.find(settings.split_column, "--split-column")
    spelled = spell_table(grid, settings, label)
    labels, label_names, guessed_positive, definitions = read_labels(label, spelled, settings)
    cells = {name: column for name, column in spelled.columns.items() if name not in (label, split)}

    splits = excluded = pl.repeat(None, len(grid), dtype=pl.String, eager=True)
    if split:
        splits = _given_splits(grid, split, present(spelled.columns[split], settings))
        excluded = excluded.set(splits.is_null(), "no split")
    is_without_label = labels.is_null() & spelled.groups.is_not_null() & splits.ne_missing(TEST)

    people = pl.repeat(None, len(grid), dtype=pl.Int64, eager=True)
    if person := find_person(grid, spelled, labels, settings, [label, split or label]):
        people = pl.Series(person_numbers(present(cells[person], settings)))
        if split and settings.person:
            _require_one_split(grid, person, people, splits.set(labels.is_null(), None))
    elif not settings.person:
        people = find_copies(cells, spelled.protected, spelled.groups, labels, spelled.warnings)
        taught = people.filter((splits == TRAIN) & labels.is_not_null())
        is_spoilt = (people.is_in(taught.implode()) & (splits != TRAIN)).fill_null(False)
        if TEST not in splits.filter(~is_spoilt):
            _require_one_split(grid, "case", people, splits.set(people.is_null(), None))
        excluded = excluded.set(is_spoilt, "a copy of a training row")
    if has_fixed_split and not split:
        splits = splits_of(people.fill_null(-1).to_numpy(), _TEST_SHARE, settings.validation_share)

    newest = newest_rows({n: column for n, column in cells.items() if n not in spelled.protected})
    newest_period, is_newest = newest or ("", False)
    rows = pl.DataFrame({"row_id": np.arange(len(grid)), "group": spelled.groups, "person": people})
    protected = {name: cells[name] for name in spelled.protected}
    rows = rows.with_columns(is_newest=is_newest, **category_columns(grid, protected, settings))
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
        labels=label_names,
        protected=spelled.protected,
        column_names=list(cells),
        person=person,
        digest=grid.digest(),
        digest_in_any_order=grid.digest_in_any_order(),
        reading=Reading(
            decimal=grid.decimal, words=words, comma_columns=grid.comma_columns or None
        ),
        guessed_positive=guessed_positive,
        definitions=definitions,
        newest_period=newest_period,
        notices=grid.notices,
        warnings=spelled.warnings,
    )
    every_row = Records(rows, {name: column.fill_null(EMPTY) for name, column in cells.items()})
    clean = partial(clean_table, cleaned=pa.table(cleaned))
    without_label = every_row.where(is_without_label)
    without_group = every_row.with_columns(unused_label=labels).where(spelled.groups.is_null())
    return Labelled(facts, clean, _TEST_SHARE, rows.drop("group"), without_label, without_group)


def _require_one_split(grid: Grid, column: str, people: pl.Series, splits: pl.Series) -> None:
    rows = pl.DataFrame({"person": people, "split": splits})
    is_in_two = rows.select(pl.col("split").drop_nulls().n_unique().over("person") > 1).to_series()
    if is_in_two.any():
        raise InputError(
            f"{grid.source}, data row {is_in_two.arg_true()[0] + 1}: this {column} has rows in two "
            "splits, so the test would flatter. Give each person one split, or leave out "
            "--split-column."
        )


def _given_splits(grid: Grid, column: str, values: pl.Series) -> pl.Series:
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
