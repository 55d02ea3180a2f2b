"""Labels, groups and splits from a user's columns, as the `cleaned` table that SQL then splits."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.errors import InputError
from fairjudge.settings.data import TableSettings

MAX_LABELS = 20
MAX_GROUPS = 100

_OBVIOUS_POSITIVES: dict[tuple[str, ...], str] = {
    ("0", "1"): "1",
    ("no", "yes"): "yes",
    ("false", "true"): "true",
}
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}

Values = list[str | None]


@dataclass(frozen=True)
class Labelled:
    cleaned: pa.Table
    label_column: str
    label_names: list[str]
    protected: list[str]
    words: dict[str, dict[str, str]]
    """For each decoded or protected column, the text that stands for each value's `key`."""
    warnings: list[str]


def key(value: str) -> str:
    """Equal for two spellings of one category: ` Yes` and `yes`, or `1.0` and `1`."""
    return re.sub(r"^([+-]?\d+)\.0+$", r"\1", plain(value))


def reworded(cells: pa.Array, change: Callable[[str], str | None]) -> pa.Array:
    """Apply `change` once to each distinct value."""
    coded = cells.dictionary_encode()
    changed = [change(value) for value in coded.dictionary.to_pylist()]
    return pa.array(changed, pa.string()).take(coded.indices)


def in_words(cells: pa.Array, words: Mapping[str, str]) -> pa.Array:
    return reworded(cells, lambda value: words.get(key(value), value))


def label_table(grid: Grid, settings: TableSettings) -> Labelled:
    assert settings.label is not None
    label = grid.find(settings.label, "--label")
    protected = list(dict.fromkeys(grid.find(name, "--group") for name in settings.group))
    split = settings.split_column and grid.find(settings.split_column, "--split-column")
    if label in protected or split in (label, *protected):
        raise InputError("--label, --group and --split-column must name different columns.")
    bins = {grid.find(name, "--bins"): edges for name, edges in settings.bins.items()}
    if stray := bins.keys() - set(protected):
        raise InputError(
            f"--bins names {min(stray)}, which is not a --group column. Add it as one."
        )

    columns, words, warnings = dict(grid.columns), {}, []
    for name, codes in settings.decode.items():
        column = grid.find(name, "--decode")
        words[column] = {key(code): text for code, text in codes.items()}
        found = {key(value) for value in columns[column].drop_null().unique().to_pylist()}
        if unknown := sorted(found - words[column].keys()):
            warnings.append(
                f"--decode has no words for {_listed(unknown)} in {column}; they are kept."
            )
        columns[column] = in_words(columns[column], words[column])
    absent = {plain(marker) for marker in settings.missing}

    def present(column: str) -> Values:
        kept: Values = reworded(
            columns[column], lambda v: None if plain(v) in absent else v
        ).to_pylist()
        return kept

    for column in (name for name in protected if name not in bins):
        spelling = _commonest_spellings(present(column))
        columns[column] = in_words(columns[column], spelling)
        decoded = {
            code: spelling.get(key(text), text) for code, text in words.get(column, {}).items()
        }
        words[column] = spelling | decoded
    parts = [_binned(grid, c, present(c), bins[c]) if c in bins else present(c) for c in protected]

    positive = settings.positive and words.get(label, {}).get(
        key(settings.positive), settings.positive
    )
    labels, names = _labels(label, present(label), positive, warnings)
    splits = _splits(grid, split, present(split)) if split else [None] * len(grid)
    features = {name: cells for name, cells in columns.items() if name not in (label, split)}
    cleaned = {
        "row_id": np.arange(len(grid)),
        "group": pa.array(_groups(protected, parts), pa.string()),
        "label": pa.array(labels, pa.int32()),
        "given_split": pa.array(splits, pa.string()),
        "excluded": pa.array(
            ["no split" if split and not s else None for s in splits], pa.string()
        ),
        "features": _as_maps(features, len(grid)),
    }
    words = {name: mapping for name, mapping in words.items() if name in features}
    return Labelled(pa.table(cleaned), label, names, protected, words, warnings)


def _commonest_spellings(values: Values) -> dict[str, str]:
    counts = Counter(filter(None, values))
    spelling: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        spelling.setdefault(key(value), " ".join(value.split()))
    return spelling


def _listed(values: Sequence[str]) -> str:
    return ", ".join(values[:12]) + (", …" if len(values) > 12 else "")


def _labels(
    column: str, values: Values, positive: str | None, warnings: list[str]
) -> tuple[list[int | None], list[str]]:
    keys = {value: key(value) for value in set(values) if value}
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
    positive = key(positive) if positive else _OBVIOUS_POSITIVES.get(tuple(names))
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
    return [codes[keys[value]] if value else None for value in values], names


def _binned(grid: Grid, column: str, values: Values, edges: Sequence[float]) -> Values:
    names = [f"under {edges[0]:g}", *(f"{a:g} to under {b:g}" for a, b in pairwise(edges))]
    names.append(f"{edges[-1]:g} or over")
    for row, value in enumerate(values, 1):
        if value and not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", value):
            raise InputError(
                f'{grid.source}, data row {row}: {column} is "{value}", but --bins needs a number. '
                "Correct it, or add it to --missing."
            )
    return [value and names[bisect_right(edges, float(value))] for value in values]


def _groups(columns: list[str], parts: list[Values]) -> Values:
    def name(values: tuple[Any, ...]) -> str | None:
        if None in values or len(values) == 1:
            return None if None in values else str(values[0])
        # Quoted where needed, so that different combinations never get the same name.
        return " & ".join(
            json.dumps(v, ensure_ascii=False) if "&" in v or '"' in v else v for v in values
        )

    rows = list(zip(*parts, strict=True))
    names = {values: name(values) for values in set(rows)}
    if (count := len(set(names.values()) - {None})) > MAX_GROUPS:
        raise InputError(
            f"--group {', '.join(columns)} gives {count:,} groups, and the limit is {MAX_GROUPS}. "
            f"For a number, give ranges, as in --bins {columns[0]}=30,50."
        )
    return [names[values] for values in rows]


def _splits(grid: Grid, column: str, values: Values) -> Values:
    for row, value in enumerate(values, 1):
        if value and plain(value) not in _SPLITS:
            raise InputError(
                f'{grid.source}, data row {row}: {column} is "{value}". A --split-column must say '
                "train, validation or test."
            )
    splits = [value and _SPLITS[plain(value)] for value in values]
    if lacking := {"train", "test"} - set(splits):
        raise InputError(
            f"No row has {column} = {min(lacking)}. Mark some, or drop --split-column."
        )
    return splits


def _as_maps(columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
    width = len(columns)
    by_row = np.arange(width * rows).reshape(width, rows).T.ravel()
    values = pa.concat_arrays([cells.fill_null("missing") for cells in columns.values()]).take(
        by_row
    )
    names = pa.array(list(columns)).take(np.tile(np.arange(width), rows))
    return pa.MapArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, names, values)
