"""Rows without a label, from the table itself and from `--unlabelled`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fairjudge.addresses import short_name
from fairjudge.connectors.sources.source import source_of, unlabelled_of
from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.table.copies import find_copies
from fairjudge.table.grouping import Spelled, category_columns, groups_of, present
from fairjudge.table.new_rows import NewRows, filled
from fairjudge.table.people import case_codes, find_person, person_numbers
from fairjudge.table.roles import halved
from fairjudge.table.spelling import Reading
from fairjudge.table.table import (
    CONFIRM,
    FROM_FILE,
    NO_GROUP,
    TEACH,
    TRAIN,
    ColumnChoice,
    Records,
    SourceFacts,
    split_of_role,
    stacked,
)

# Beyond any row of a table, so that two rows without an id are never taken for one person.
_FIRST_STRANGER = 2**40


def with_roles(
    settings: Settings,
    unlabelled: Records,
    labelled: Records,
    groups: Sequence[str],
    shown: Sequence[str],
    warnings: list[str],
    *,
    may_teach: bool,
) -> Records:
    """Return those that can teach or confirm, and then those that are in none of the `groups`."""
    roles = [TEACH] if may_teach else []
    # Without a label to judge, they are the only rows that can show how a classifier answers.
    if settings.fairness == "demographic-parity" or (labelled.rows["role"] == TEACH).all():
        roles.append(CONFIRM)
    if settings.unlabelled and not roles:
        raise InputError(
            f"A gap in {settings.fairness} needs labels, so --unlabelled cannot help. Leave it out."
        )
    unseen = _unseen_rows(unlabelled, labelled, warnings)
    has_group = pl.col("group").is_in(groups).fill_null(False)
    usable = _shuffled(unseen.where(has_group))
    usable = halved(usable, shown) if TEACH in roles else usable.with_columns(role=pl.lit(CONFIRM))
    others = _shuffled(unseen.where(~has_group))
    others = others.with_columns(role=pl.lit(NO_GROUP), group=pl.lit(None, pl.String))
    return stacked([usable.where(pl.col("role").is_in(roles)), others])


def rows_of_file(
    settings: Settings,
    facts: SourceFacts,
    choice: ColumnChoice,
    own_rows: Records,
    warnings: list[str],
) -> Records:
    """Read those of `--unlabelled`, if any, as the table's `own_rows`. Repeats are left out."""
    source = unlabelled_of(settings)
    if source is None:
        return own_rows.at([])
    if source == source_of(settings):
        raise InputError(
            "--unlabelled names the source itself, whose rows without a label already count. "
            "Leave it out."
        )
    needed = list(dict.fromkeys([*choice.shown, *facts.protected]))
    typed = {name: choice.columns[name] for name in needed if name not in facts.protected}
    new_rows = NewRows(facts.source, facts.reading or Reading(), needed, typed)
    grid = new_rows.read(source)
    cells, oddities = new_rows.values(grid, list(own_rows.cells))
    file_name = short_name(grid.source)
    warnings += grid.notices
    warnings += [f"In {rows.sum():,} rows of {file_name}, {odd}." for odd, rows in oddities.items()]

    protected = {name: cells[name] for name in facts.protected}
    categories = {}
    if facts.is_own_table:
        groups = groups_of(grid, protected, settings)
        categories = category_columns(grid, protected, settings)
    else:
        [(name, values)] = protected.items()
        group_of = dict(zip(own_rows.cells[name], own_rows.rows["group"], strict=True))
        groups = values.replace_strict(group_of, default=None, return_dtype=pl.String)
    if not groups.is_in(own_rows.rows["group"].implode()).any():
        raise InputError(
            f"No row of {grid.source} is in one of the groups of {facts.name}. Check its "
            f"{' and '.join(facts.protected)}, or leave out --unlabelled."
        )
    rows = pl.DataFrame({"group": groups, **categories}).with_columns(
        row_id=pl.lit(FROM_FILE, pl.Int64),
        person=_people_in(grid, groups, facts, settings, warnings),
        is_newest=False,
    )
    new = _without_repeats(Records(rows, filled(cells)), own_rows, file_name, facts, warnings)
    if settings.person or not new.rows["person"].has_nulls():
        return new
    # A near copy of one of the table's own rows is no new evidence either.
    both = stacked([own_rows, new])
    people = find_copies(
        both.cells, facts.protected, both.rows["group"], both.rows["label"], warnings
    )
    is_known = pl.col("person").is_in(people.head(len(own_rows)).implode()).fill_null(False)
    return new.with_columns(person=people.tail(len(new))).where(~is_known)


def _people_in(
    grid: Grid, groups: pl.Series, facts: SourceFacts, settings: Settings, warnings: list[str]
) -> pl.Expr:
    cells = {name: pl.Series(column) for name, column in grid.columns.items()}
    person = facts.person if facts.person in cells else None
    if not person:
        spelled = Spelled(cells, facts.protected, groups, {}, warnings)
        person = find_person(grid, spelled, groups.clear(len(groups)), settings, [])
    if not person:
        return pl.lit(None, pl.Int64)
    return pl.lit(person_numbers(present(cells[person], settings), _FIRST_STRANGER))


def _without_repeats(
    new: Records, own_rows: Records, file_name: str, facts: SourceFacts, warnings: list[str]
) -> Records:
    known = case_codes(own_rows.cells[name] for name in new.cells)
    is_repeat = case_codes(new.cells.values()).is_in(known.implode())
    # Different people can read alike. The table's own repeats show how often that is chance.
    if is_repeat.sum() <= 2 * len(new) * known.is_duplicated().sum() / len(known):
        return new
    if is_repeat.all():
        raise InputError(
            f"Every row of {file_name} repeats a row of {facts.name}. Leave out --unlabelled."
        )
    warnings.append(
        f"{is_repeat.sum():,} rows of {file_name} repeat rows of {facts.name}. They are left out, "
        "because a row may confirm a limit only once, and only if it did not choose."
    )
    return new.where(~is_repeat)


def _unseen_rows(unlabelled: Records, labelled: Records, warnings: list[str]) -> Records:
    """Keep those whose person has no training row."""
    taught = labelled.rows.filter(split_of_role() == TRAIN)["person"].drop_nulls()
    has_taught = unlabelled.rows["person"].is_in(taught.implode()).fill_null(False)
    if count := has_taught.sum():
        warnings.append(
            f"{count:,} unlabelled rows are about people who also have a training row, and are "
            "left out."
        )
    return unlabelled.where(~has_taught)


def _shuffled(records: Records) -> Records:
    return records.at(np.random.default_rng(0).permutation(len(records)))
