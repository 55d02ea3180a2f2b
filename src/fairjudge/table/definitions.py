"""`--define`: a sentence for each label, with which a table needs no labelled row."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl
import pyarrow as pa

from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.errors import InputError
from fairjudge.table.grouping import listed
from fairjudge.table.spelling import category_key, distinct

# With this many labelled rows, a label that no row has is likely a slip.
_ROWS_TO_SEE_ALL = 200


def with_label_column(grid: Grid, label: str, defined: Collection[str]) -> Grid:
    """Add an empty one if it has none, unless another column holds these labels."""
    if plain(label) in grid.columns:
        return grid
    names = set(map(category_key, defined))
    for cells in grid.columns.values():
        values = distinct(pl.Series(cells))
        if 0 < len(values) <= len(names) and set(map(category_key, values)) <= names:
            return grid  # The name is misspelt, and the labels must not go unused.
    empty = pa.nulls(len(grid), pa.string())
    return replace(grid, names=[*grid.names, label], cells=[*grid.cells, empty])


def require_matching(
    column: str, values: pl.Series, sentences: Mapping[str, Sequence[str]], positive: str | None
) -> None:
    """Refuse definitions unless there is one for each label among the `values`, and no stray one."""
    seen = set(distinct(values))
    unseen = sorted(sentences.keys() - seen)
    if undefined := sorted(seen - sentences.keys()):
        example = shlex.quote(f"{undefined[0]}=This text is ...")
        hint = f" No row has {listed(unseen)}, so check that spelling too." if unseen else ""
        raise InputError(
            f"Some rows have {column} = {listed(undefined)}, and --define does not. Give one "
            f"sentence for each label, as in --define {example}.{hint}"
        )
    has_seen_all = positive or values.count() >= _ROWS_TO_SEE_ALL
    if unseen and len(seen) > 1 and has_seen_all:
        raise InputError(
            f"--define names {listed(unseen)}, and no row has that {column}. The labels are "
            f"{listed(sorted(seen))}. Leave that definition out, or label a row with it."
        )
    wordings = [sentence for own in sentences.values() for sentence in set(own)]
    if len(sentences) < 2 or len(set(wordings)) < len(wordings):
        raise InputError(
            "--define needs two labels or more, each with a sentence of its own, as in "
            '--define "spam=This is spam." --define "ham=This is an ordinary message."'
        )
    if positive and (category_key(positive) not in sentences or len(sentences) > 2):
        raise InputError(
            f"With --define, --positive names one of two labels, and these are defined: "
            f"{listed(sorted(sentences))}. Change --positive, or leave it out to predict several."
        )
