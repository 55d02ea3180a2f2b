"""Labels and splits from a user's columns, as the `cleaned` table that SQL then splits."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.core.rows import IS_NEWEST, PERSON
from fairjudge.errors import InputError
from fairjudge.settings.data import TableSettings
from fairjudge.table.grouping import listed, place_of, present, spell_table
from fairjudge.table.people import find_person, person_numbers
from fairjudge.table.periods import newest_rows
from fairjudge.table.row_texts import as_arrow, as_maps
from fairjudge.table.spelling import category_key, distinct, reworded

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
    """A user's table with its labels and groups worked out."""

    cleaned: pa.Table
    label_column: str
    label_names: list[str]
    protected: list[str]
    words: dict[str, dict[str, str]]
    """For each decoded or protected column, the text that stands for each `category_key`."""
    warnings: list[str]
    person: str | None
    marks: dict[str, np.ndarray]
    """As in `Rows`."""
    newest_period: str

    @property
    def group_count(self) -> int:
        """Among the rows that can be used."""
        rows = pl.DataFrame(self.cleaned.select(["group", "label", "excluded"]))
        return (
            rows.filter(pl.col("excluded").is_null())
            .drop_nulls(["group", "label"])["group"]
            .n_unique()
        )


def label_table(grid: Grid, settings: TableSettings) -> Labelled:
    assert settings.label is not None
    label = grid.find(settings.label, "--label")
    split = settings.split_column and grid.find(settings.split_column, "--split-column")
    spelled = spell_table(grid, settings, label)
    columns, warnings = spelled.columns, spelled.warnings
    values, positive = present(columns[label], settings), spelled.positive(label, settings)
    labels, names = coded_labels(label, values, positive, warnings)
    splits = excluded = pl.repeat(None, len(grid), dtype=pl.String, eager=True)
    if split:
        splits = _splits(grid, split, present(columns[split], settings))
        excluded = excluded.set(splits.is_null(), "no split")

    features = {name: cells for name, cells in columns.items() if name not in (label, split)}
    marks: dict[str, np.ndarray] = {}
    if person := find_person(grid, spelled, labels, settings, [label, split or label]):
        marks[PERSON] = person_numbers(present(columns[person], settings))
        if settings.person and split:
            _require_one_split(grid, person, marks[PERSON], splits.set(labels.is_null(), None))
    newest = newest_rows({n: cells for n, cells in features.items() if n not in spelled.protected})
    if newest:
        marks[IS_NEWEST] = newest[1].to_numpy()
    cleaned = {
        "row_id": np.arange(len(grid)),
        "group": as_arrow(spelled.groups),
        "label": labels.to_arrow(),
        "given_split": as_arrow(splits),
        "excluded": as_arrow(excluded),
        "features": as_maps(features, len(grid)),
    }
    words = {name: mapping for name, mapping in spelled.words.items() if name in features}
    table, period = pa.table(cleaned), newest[0] if newest else ""
    return Labelled(table, label, names, spelled.protected, words, warnings, person, marks, period)


def _require_one_split(grid: Grid, column: str, people: np.ndarray, splits: pl.Series) -> None:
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
