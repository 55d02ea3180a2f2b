"""What a run's columns held, and how new rows differ from that."""

from collections.abc import Collection

import polars as pl

from fairjudge.model.file import ColumnFacts
from fairjudge.table.new_rows import BLANK_WORDS, Oddities, is_blank
from fairjudge.table.row_texts import EMPTY, Columns


def facts_of(columns: Columns, grouping: Collection[str]) -> dict[str, ColumnFacts]:
    """`grouping` names the protected columns that were not cut into ranges."""
    found = {}
    for name, cells in columns.items():
        counts = cells.alias("value").value_counts()
        values = counts.sort("count", "value", descending=[True, False])["value"]
        others = values.filter(~is_blank(values))
        found[name] = ColumnFacts(
            blanks=values.filter(is_blank(values)).to_list(),
            has_only_numbers=bool(len(others)) and bool(_is_number(others).all()),
            groups=sorted(others) if name in grouping else None,
        )
    return found


def _is_number(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False).is_finite().fill_null(False)


def is_empty(cells: pl.Series, facts: ColumnFacts | None) -> pl.Series:
    """A word for a missing value counts too, unless the run had it."""
    unseen = [word for word in BLANK_WORDS if word not in facts.blanks] if facts else []
    return cells.is_in([EMPTY, *unseen]).fill_null(True)


def with_blanks_as_in_run(cells: pl.Series, facts: ColumnFacts | None) -> pl.Series:
    word = facts.blanks[0] if facts and facts.blanks and EMPTY not in facts.blanks else EMPTY
    return cells.clone().set(is_empty(cells, facts), word)


def unseen_groups(values: Columns, facts: dict[str, ColumnFacts]) -> Oddities:
    found = {
        f"{name} is a group that the run never saw": ~(is_blank(cells) | cells.is_in(groups))
        for name, cells in values.items()
        if name in facts and (groups := facts[name].groups) is not None
    }
    return {text: flags.fill_null(False) for text, flags in found.items() if flags.any()}
