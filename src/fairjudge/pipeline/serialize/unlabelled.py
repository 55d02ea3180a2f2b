"""Rows without a label, from the table itself and from `--unlabelled`, to confirm a limit on."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.addresses import short_name
from fairjudge.connectors.sources.source import source_of, unlabelled_of
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Bools, Ints
from fairjudge.core.prompts import RowFormat
from fairjudge.core.rows import IS_FROM_FILE, IS_NEWEST, PERSON
from fairjudge.errors import InputError
from fairjudge.methods import METHODS
from fairjudge.model.file import Reading
from fairjudge.pipeline.records import NO_LABEL, Data, RowsNote, UnlabelledNote
from fairjudge.pipeline.serialize.columns import columns_of
from fairjudge.settings import Settings
from fairjudge.table.grouping import Spelled, groups_of, present
from fairjudge.table.new_rows import NewRows, filled
from fairjudge.table.people import find_person, person_numbers
from fairjudge.table.repeats import copies_without_labels
from fairjudge.table.row_texts import (
    Columns,
    as_arrow,
    as_maps,
    every_row,
    feature_columns,
    marks_of,
    row_texts,
)

_VERSION = 3
# Beyond any row of a table, so that two rows without an id are never taken for one person.
_FIRST_STRANGER = 2**40


@dataclass(frozen=True)
class _Part:
    """The table's own rows, or the file's, whose `row_ids` are -1."""

    row_ids: Ints
    groups: pl.Series
    values: Columns
    marks: dict[str, np.ndarray]

    def where(self, kept: Bools) -> "_Part":
        return _Part(
            self.row_ids[kept],
            self.groups.filter(kept),
            {name: cells.filter(kept) for name, cells in self.values.items()},
            {name: own[kept] for name, own in self.marks.items()},
        )


def store_unlabelled(
    workspace: Workspace, settings: Settings, data: Data, shown: RowFormat
) -> TableRef | None:
    """In random order. None if there are none, or if they can neither confirm nor teach."""
    rows, teach = data.rows, bool(METHODS[settings.method].select_on_parts)
    _refuse_unusable(settings, teach)
    can_help = teach or settings.fairness == "demographic-parity"
    if not can_help or not (settings.unlabelled or workspace.has(rows.sibling(NO_LABEL))):
        return None
    note, grid = workspace.read_note(rows, RowsNote), None
    source = f"./{note.name}" if note.is_own_table else settings.source
    new_rows = NewRows(source, note.reading or Reading(), [*shown.columns, *note.protected])
    if further := unlabelled_of(settings):
        grid = new_rows.read(further)
    table = TableRef.of("unlabelled", _VERSION, data.texts, None if grid is None else grid.digest())
    if workspace.has_with_note(table):
        return table

    warnings: list[str] = []
    parts = [_own_rows(workspace, rows)] if workspace.has(rows.sibling(NO_LABEL)) else []
    if grid is not None:
        parts.append(_rows_of_file(workspace, settings, rows, grid, new_rows, warnings))
    found = _joined(parts)
    groups = data.groups or [cell["group"] for cell in note.cells]
    is_known = found.groups.is_in(groups).fill_null(False).to_numpy()
    if grid is not None and not is_known.any():
        raise InputError(
            f"No row of {grid.source} is both new and in one of the groups of {note.name}. Check "
            f"its {' and '.join(note.protected)}, or leave out --unlabelled."
        )
    if unknown := int((~is_known).sum()):
        warnings.append(f"{unknown:,} unlabelled rows are in none of the groups, and are left out.")
    found = _without_training_people(workspace, rows, found.where(is_known), warnings)
    content = {
        "group": as_arrow(found.groups),
        "text": as_arrow(row_texts(found.values, shown)),
        "features": as_maps(found.values, len(found.groups)),
        "row_id": found.row_ids,
        **found.marks,
    }
    copies = 1.0
    if not settings.person and not all(PERSON in part.marks for part in parts):
        known = feature_columns(workspace.read(rows, ["features"]), note.columns)
        copies = copies_without_labels(found.values, known)
    workspace.write_note(table, UnlabelledNote(warnings=warnings, copies=copies))
    order = np.random.default_rng(0).permutation(len(found.groups))
    workspace.write(table, pa.table(content).take(order))
    return table


def _refuse_unusable(settings: Settings, teach: bool) -> None:
    if settings.unlabelled and settings.fairness != "demographic-parity" and not teach:
        raise InputError(
            f"A gap in {settings.fairness} needs labels, so --unlabelled cannot help. Leave it out."
        )
    if unlabelled_of(settings) == source_of(settings):
        raise InputError(
            "--unlabelled names the source itself, whose rows without a label already count. "
            "Leave it out."
        )


def _own_rows(workspace: Workspace, rows: TableRef) -> _Part:
    note, stored = workspace.read_note(rows, RowsNote), workspace.read(rows.sibling(NO_LABEL))
    row_ids, columns = stored["row_id"].to_numpy(), feature_columns(stored, note.columns)
    values = {name: columns[name] for name in note.readable_columns}
    return _Part(row_ids, pl.Series(stored["group"]), values, marks_of(workspace, rows, row_ids))


def _rows_of_file(
    workspace: Workspace,
    settings: Settings,
    rows: TableRef,
    grid: Grid,
    new_rows: NewRows,
    warnings: list[str],
) -> _Part:
    """Spelled as the table's, and without those that repeat one of its rows."""
    note, stored = (
        workspace.read_note(rows, RowsNote),
        every_row(workspace, rows, ["group", "features"]),
    )
    known = feature_columns(stored, note.columns)
    read_as = columns_of(workspace, settings, rows)
    typed = replace(
        new_rows, read_as={n: read_as[n] for n in new_rows.columns if n not in note.protected}
    )
    values, oddities = typed.values(grid, note.readable_columns)
    warnings += grid.notices
    warnings += [
        f"In {flags.sum():,} rows of {short_name(grid.source)}, {text}."
        for text, flags in oddities.items()
    ]
    protected = {name: values[name] for name in note.protected}
    if note.is_own_table:
        groups = groups_of(grid, protected, settings)
    else:
        [(name, cells)] = protected.items()
        group_of = dict(zip(known[name], stored["group"].to_pylist(), strict=True))
        groups = cells.replace_strict(group_of, default=None, return_dtype=pl.String)
    marks = _people_in(grid, groups, note, settings, warnings)
    part = _Part(np.full(len(grid), -1), groups, filled(values), marks)

    old = _whole_rows({name: known[name] for name in values})
    repeats = _whole_rows(part.values).is_in(old.implode())
    # Different people can read alike. The table's own repeats show how often that is chance.
    if repeats.sum() <= 2 * len(repeats) * old.is_duplicated().sum() / len(old):
        return part
    warnings.append(
        f"{repeats.sum():,} rows of {short_name(grid.source)} repeat rows of {note.name}. They "
        "are left out, because a row may confirm a limit only once, and only if it did not choose."
    )
    return part.where(~repeats.to_numpy())


def _people_in(
    grid: Grid, groups: pl.Series, note: RowsNote, settings: Settings, warnings: list[str]
) -> dict[str, np.ndarray]:
    columns = {name: pl.Series(cells) for name, cells in grid.columns.items()}
    person = note.person if note.person in columns else None
    if not person:
        spelled = Spelled(columns, note.protected, groups, {}, warnings)
        person = find_person(grid, spelled, groups.clear(len(groups)), settings, [])
    if not person:
        return {}
    return {PERSON: person_numbers(present(columns[person], settings), _FIRST_STRANGER)}


def _joined(parts: list[_Part]) -> _Part:
    """With the columns that all of them have."""
    names = [name for name in parts[0].values if all(name in part.values for part in parts)]
    row_ids = np.concatenate([part.row_ids for part in parts])
    marks: dict[str, np.ndarray] = {IS_FROM_FILE: row_ids < 0}
    unknown: dict[str, np.ndarray] = {
        PERSON: -2 * _FIRST_STRANGER - np.arange(len(row_ids)),
        IS_NEWEST: np.zeros(len(row_ids), bool),
    }
    for name, whole in unknown.items():
        start = 0
        for part in parts:
            if name in part.marks:
                whole[start : start + len(part.row_ids)] = part.marks[name]
                marks[name] = whole
            start += len(part.row_ids)
    groups = pl.concat([part.groups for part in parts])
    values = {name: pl.concat([part.values[name] for part in parts]) for name in names}
    return _Part(row_ids, groups, values, marks)


def _without_training_people(
    workspace: Workspace, rows: TableRef, found: _Part, warnings: list[str]
) -> _Part:
    train = pl.DataFrame(workspace.read(rows, ["row_id", "split"])).filter(split="train")
    people = marks_of(workspace, rows, train["row_id"].to_numpy()).get(PERSON)
    if people is None or PERSON not in found.marks:
        return found
    if (has_chosen := np.isin(found.marks[PERSON], people)).any():
        warnings.append(
            f"{has_chosen.sum():,} unlabelled rows are about people who also have a training row, "
            "and are left out."
        )
    return found.where(~has_chosen)


def _whole_rows(values: Columns) -> pl.Series:
    cells = [pl.lit(column) for column in values.values()]
    return pl.select(pl.concat_str(cells, separator="\x1f")).to_series()
