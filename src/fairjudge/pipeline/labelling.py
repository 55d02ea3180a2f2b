"""Labels, groups and splits from a user's columns, as the `cleaned` table that SQL then splits."""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.errors import InputError
from fairjudge.pipeline.row_texts import Columns, as_arrow, as_maps
from fairjudge.pipeline.spelling import (
    category_key,
    commonest_spellings,
    distinct,
    in_words,
    reworded,
)
from fairjudge.settings.data import TableSettings

MAX_LABELS = 20
MAX_GROUPS = 100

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

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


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

    @property
    def group_count(self) -> int:
        """Among the rows that can be used."""
        rows = pl.DataFrame(self.cleaned.select(["group", "label", "excluded"]))
        return (
            rows.filter(pl.col("excluded").is_null())
            .drop_nulls(["group", "label"])["group"]
            .n_unique()
        )


@dataclass(frozen=True)
class Spelled:
    """A user's columns, decoded and with one spelling for each group."""

    columns: Columns
    protected: list[str]
    groups: pl.Series
    words: dict[str, dict[str, str]]
    warnings: list[str]

    def positive(self, column: str, settings: TableSettings) -> str | None:
        """`--positive`, after any `--decode` of this column."""
        given = settings.positive
        return given and self.words.get(column, {}).get(category_key(given), given)


def spell_table(grid: Grid, settings: TableSettings, answers: str) -> Spelled:
    """`answers` is the column of the labels, or else of the predictions."""
    protected = list(dict.fromkeys(grid.find(name, "--group") for name in settings.group))
    split = settings.split_column and grid.find(settings.split_column, "--split-column")
    if answers in protected or split in (answers, *protected):
        raise InputError("--label, --group and --split-column must name different columns.")
    bins = {grid.find(name, "--bins"): edges for name, edges in settings.bins.items()}
    if stray := bins.keys() - set(protected):
        raise InputError(
            f"--bins names {min(stray)}, which is not a --group column. Add it as one."
        )
    columns = {name: pl.Series(cells) for name, cells in grid.columns.items()}
    _clear_lone_cells(columns, [answers, split or answers, *bins])
    _refuse_second_header(grid, {name: columns[name] for name in (answers, *protected)})
    words, warnings = _decode(grid, columns, settings.decode)
    for column in protected:
        if column not in bins:
            spelling = commonest_spellings(present(columns[column], settings))
            warnings += _near_twins(column, spelling)
            columns[column] = in_words(columns[column], spelling)
            words[column] = spelling | {
                code: spelling.get(category_key(text), text)
                for code, text in words.get(column, {}).items()
            }
    groups = groups_of(grid, {column: columns[column] for column in protected}, settings)
    return Spelled(columns, protected, groups, words, warnings)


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
    cleaned = {
        "row_id": np.arange(len(grid)),
        "group": as_arrow(spelled.groups),
        "label": labels.to_arrow(),
        "given_split": as_arrow(splits),
        "excluded": as_arrow(excluded),
        "features": as_maps(features, len(grid)),
    }
    words = {name: mapping for name, mapping in spelled.words.items() if name in features}
    return Labelled(pa.table(cleaned), label, names, spelled.protected, words, warnings)


def _near_twins(column: str, spelling: Mapping[str, str]) -> list[str]:
    """Warnings of groups that differ only by a full stop, or by the width of their letters."""
    first_of: dict[str, str] = {}
    found = []
    for key, name in spelling.items():
        first = first_of.setdefault(unicodedata.normalize("NFKC", key).rstrip("."), name)
        if first != name:
            found.append(
                f'{column} has the two groups "{first}" and "{name}". --decode can join them.'
            )
    return found


def _clear_lone_cells(columns: Columns, among: Sequence[str]) -> None:
    """A remark in the first column of an otherwise empty row must not become a label or a split."""
    first, *others = columns
    if first in among and len(others) > 1:
        is_alone = np.logical_and.reduce([columns[name].is_null().to_numpy() for name in others])
        columns[first] = columns[first].set(pl.Series(is_alone), None)


def _refuse_second_header(grid: Grid, columns: Columns) -> None:
    """Survey tools put the questions under the names. No other row has such a label and group."""
    if len(grid) < 20 or any(cells.n_unique() > MAX_GROUPS for cells in columns.values()):
        return
    if all(cells[0] and (cells == cells[0]).sum() == 1 for cells in columns.values()):
        values = " and ".join(f'{name} is "{cells[0]}"' for name, cells in columns.items())
        raise InputError(
            f"{grid.source}, data row 1, looks like a second header: {values}, as in no other row. "
            "Remove it, or move it down if it is a real row."
        )


def groups_of(grid: Grid, protected: Columns, settings: TableSettings) -> pl.Series:
    """Each row's group, from its values in the protected columns. Null if one is missing."""
    bins = {grid.find(name, "--bins"): edges for name, edges in settings.bins.items()}
    parts = []
    for column, cells in protected.items():
        values = present(cells, settings)
        parts.append(_binned(grid, column, values, bins[column]) if column in bins else values)
    return _groups(list(protected), parts)


def present(cells: pl.Series, settings: TableSettings) -> pl.Series:
    absent = {plain(marker) for marker in settings.missing}
    return reworded(cells, lambda value: None if plain(value) in absent else value)


def _decode(
    grid: Grid, columns: Columns, codes_by_name: Mapping[str, Mapping[str, str]]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Apply `--decode` to `columns`. Returns each column's words, and warnings of unknown codes."""
    words, warnings = {}, []
    for name, codes in codes_by_name.items():
        column = grid.find(name, "--decode")
        words[column] = {category_key(code): text for code, text in codes.items()}
        if unknown := sorted(
            {*map(category_key, distinct(columns[column]))} - words[column].keys()
        ):
            warnings.append(
                f"--decode has no words for {_listed(unknown)} in {column}; they are kept."
            )
        columns[column] = in_words(columns[column], words[column])
    return words, warnings


def _listed(values: Sequence[str]) -> str:
    return ", ".join(values[:12]) + (", …" if len(values) > 12 else "")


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
            f"No row has {column} = {positive}. Set --positive to one of {_listed(names)}."
        )
    if positive is None and len(names) == 2:
        raise InputError(
            f"Say which {column} is the positive one: --positive {' or '.join(names)}."
        )
    codes = {name: code for code, name in enumerate(names)}
    if positive is not None:
        others = [name for name in names if name != positive]
        codes = {name: int(name == positive) for name in names}
        names = [others[0] if len(others) == 1 else f"not {positive}", positive]
        if len(others) > 1:
            warnings.append(
                f"{column} has several values besides {positive}, which all count as negative: "
                f"{_listed(others)}. Leave out --positive to predict each of them."
            )
    numbers = {value: codes[key] for value, key in keys.items()}
    return values.replace_strict(numbers, return_dtype=pl.Int32), names


def _binned(grid: Grid, column: str, values: pl.Series, edges: Sequence[float]) -> pl.Series:
    names = [f"under {edges[0]:g}", *(f"{a:g} to under {b:g}" for a, b in pairwise(edges))]
    names.append(f"{edges[-1]:g} or over")

    def range_of(value: str) -> str:
        if not re.fullmatch(_NUMBER, value):
            raise InputError(
                f"{_place(grid, column, values, value)}, but --bins needs a number. Correct it, or "
                "add it to --missing."
            )
        return names[bisect_right(edges, float(value))]

    return reworded(values, range_of)


def _place(grid: Grid, column: str, values: pl.Series, value: str) -> str:
    return f'{grid.source}, data row {(values == value).arg_true()[0] + 1}: {column} is "{value}"'


def _groups(columns: list[str], parts: list[pl.Series]) -> pl.Series:
    groups = parts[0]
    if len(parts) > 1:
        quoted = [pl.lit(reworded(part, _quoted_if_ambiguous)) for part in parts]
        groups = pl.select(pl.concat_str(quoted, separator=" & ")).to_series()
    if (count := len(distinct(groups))) > MAX_GROUPS:
        raise InputError(
            f"--group {', '.join(columns)} gives {count:,} groups, and the limit is {MAX_GROUPS}. "
            f"For a number, give ranges, as in --bins {columns[0]}=30,50."
        )
    return groups


def _quoted_if_ambiguous(value: str) -> str:
    """So that different combinations never get the same name."""
    return json.dumps(value, ensure_ascii=False) if "&" in value or '"' in value else value


def _splits(grid: Grid, column: str, values: pl.Series) -> pl.Series:
    def split_of(value: str) -> str:
        if plain(value) not in _SPLITS:
            raise InputError(
                f"{_place(grid, column, values, value)}. A --split-column must say train, "
                "validation or test."
            )
        return _SPLITS[plain(value)]

    splits = reworded(values, split_of)
    if lacking := {"train", "test"} - set(distinct(splits)):
        raise InputError(
            f"No row has {column} = {min(lacking)}. Mark some, or drop --split-column."
        )
    return splits
