"""An audit's columns of numbers: scores with their cut-off, and counts of people."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairjudge.auditing.source import Source
from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Floats
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.table.grouping import place_of

_OTHER_CUTOFFS = np.arange(1, 10) / 10
_MOST_PEOPLE = 10**10
_TOTAL = r"(?i)^(all|overall|sum|(grand |sub)?totals?)$"
_THOUSANDS = r"^[1-9]\d{0,2}([, \x{a0}\x{202f}']\d{3})+(\.\d+)?$"


@dataclass(frozen=True)
class Cut:
    """Scores, cut into the selected and the others."""

    is_selected: pl.Series
    bands: pl.Series
    """For each row, how many of `facts["others"]` its score is above."""
    facts: Record


def numbers_in(grid: Grid, column: str, cells: pl.Series, flag: str) -> pl.Series:
    """Null where a cell is empty."""
    bare = cells.str.replace("−", "-").str.strip_chars("%€$£ \u00a0")
    unmarked = bare.str.replace_all(r"[^\d.]", "").zip_with(bare.str.contains(_THOUSANDS), bare)
    numbers = unmarked.cast(pl.Float64, strict=False)
    is_percent = cells.str.contains("%").fill_null(False)
    is_odd = cells.is_not_null() & ~numbers.is_finite().fill_null(False)
    if 0 < is_percent.sum() < cells.count():  # 45% among numbers such as 0.45, or among 45.
        is_odd |= is_percent
    if is_odd.any():
        raise InputError(
            f"{place_of(grid, column, cells, cells.filter(is_odd)[0])}, but {flag} needs a plain "
            "number. Correct it, or add it to --missing."
        )
    return numbers


def refuse_totals(source: Source) -> None:
    """In a table of counts the word stands for a group or an answer, and else in a row of no group."""
    spelled = source.spelled
    meaningful = (*spelled.protected, source.prediction) if source.count else ()
    for name, values in spelled.columns.items():
        suspects = values if name in meaningful else values.filter(spelled.groups.is_null())
        total = next(iter(suspects.filter(suspects.str.contains(_TOTAL))), None)
        if total and (name in meaningful or "total" in total.lower()):
            raise InputError(
                f"{place_of(source.grid, name, values, total)}, so those people would be counted "
                "twice. Remove the rows of totals."
            )


def counts_in(source: Source) -> pl.Series:
    assert source.count
    grid, column, cells = source.grid, source.count, source.cells(source.count)
    numbers = numbers_in(grid, column, cells, "--count")
    # 1.000 is a thousand as often as it is one.
    is_count = (numbers >= 0) & (numbers <= _MOST_PEOPLE) & ~cells.str.contains(r"\.\d{3}$|%")
    if (is_odd := ~(is_count & (numbers % 1 == 0)).fill_null(False)).any():
        row = is_odd.arg_true()[0]
        raise InputError(
            f'{grid.source}, data row {row + 1}: {column} is "{cells[row] or ""}", but --count needs '
            "a whole number of people, from 0 up. Correct it, or give --decimal comma if 1.000 is a "
            "thousand."
        )
    return numbers.cast(pl.Int64)


def cut_scores(column: str, scores: pl.Series, weights: Floats, cutoff: float | str) -> Cut:
    """The median is that of everyone with a score, whether or not their group is known."""
    has_score = scores.is_not_null().to_numpy() & (weights > 0)
    values, people = scores.to_numpy()[has_score], weights[has_score]
    if not len(values):
        raise InputError(f"{column} holds no scores. Check --prediction.")
    value = _median(values, people) if isinstance(cutoff, str) else cutoff
    if not values.min() <= value < values.max():
        raise InputError(
            f"A cut-off of {value:g} selects {'all' if value < values.min() else 'nobody'}: {column} "
            f"runs from {values.min():g} to {values.max():g}, and a score must be above it. Give "
            "another --cutoff."
        )
    tenths = np.quantile(values, _OTHER_CUTOFFS, weights=people, method="inverted_cdf")
    selects_the_same = tenths == values[values <= value].max()
    others = np.unique([*tenths[(tenths < values.max()) & ~selects_the_same], value])
    facts = {"value": value, "is_median": cutoff == "median", "others": others.tolist()}
    facts["people_at_it"] = round(people[values == value].sum())
    bands = pl.Series(np.searchsorted(others, scores.fill_null(-np.inf).to_numpy()))
    return Cut(scores > value, bands, facts)


def _median(values: Floats, people: Floats) -> float:
    """Of an even number of people, halfway between the two in the middle."""
    order = np.argsort(values)
    below = people[order].cumsum()
    middle = np.searchsorted(below, below[-1] / 2 + np.array([-1e-9, 1e-9]) * min(below[-1], 1e6))
    return float(values[order][middle].mean())
