"""Warnings of a column, for callers that have only its name and its values."""

from collections.abc import Sequence

import polars as pl

from fairjudge.core.arrays import Ints
from fairjudge.table import column_warnings
from fairjudge.table.column import learn_columns
from fairjudge.table.column_warnings import about_copies as about_copies


def column_warning(name: str, values: Sequence[str], labels: Ints) -> str | None:
    column = learn_columns({name: pl.Series(values, dtype=pl.String)})[name]
    return column_warnings.column_warning(column, values, labels)


def looks_like_an_identifier(name: str, values: Sequence[str]) -> bool:
    return learn_columns({name: pl.Series(values, dtype=pl.String)})[name].kind == "identifier"
