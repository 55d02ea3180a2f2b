"""How often a table repeats one case. A case is evidence once, however many rows it fills."""

from collections.abc import Iterable

import polars as pl

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.pipeline.records import RowsNote
from fairjudge.pipeline.serialize.columns import allowed_columns, shown_columns
from fairjudge.settings import Settings
from fairjudge.table.people import HEAVY, mean_copies
from fairjudge.table.row_texts import Columns, feature_columns

_MOST_LEFT_OUT = 30


def copies_in_table(workspace: Workspace, settings: Settings, rows: TableRef) -> float:
    """1 if it is known who the people are, as in a built-in data set."""
    note = workspace.read_note(rows, RowsNote)
    if not note.is_own_table or note.person or settings.person:
        return 1.0
    table = workspace.read(rows, ["label", "features"])
    columns, labels = feature_columns(table, note.columns), pl.Series(table["label"])
    choices = {
        frozenset([*names, *note.protected])
        for names in (
            note.readable_columns,
            allowed_columns(settings, note),
            shown_columns(workspace, settings, rows),
        )
    }
    return max(copies_of_a_case([columns[n] for n in sorted(names)], labels) for names in choices)


def copies_of_a_case(columns: list[pl.Series], labels: pl.Series) -> float:
    """How many rows a typical row's case fills, or 1 if rows are alike only by chance.

    In a table of a few coarse columns, different people read alike. Copies differ from that in two
    ways: they share their label, and they make far fewer combinations than the columns allow.
    """
    # A running number or a time stamp would make every copy look new.
    columns = [cells for cells in columns if cells.n_unique() < 0.95 * len(cells)]
    if not columns:
        return 1.0
    cases = case_codes(columns)
    copies = mean_copies(cases)
    if copies < HEAVY:
        return 1.0
    agreeing = (mean_copies(case_codes([cases, labels])) - 1) / (copies - 1)
    agreeing_by_chance = mean_copies(labels) / len(labels)
    shuffled = case_codes(cells.shuffle(seed) for seed, cells in enumerate(columns))
    share_a_label = 1 - agreeing <= 0.1 * (1 - agreeing_by_chance)
    return copies if share_a_label and shuffled.n_unique() >= 1.3 * cases.n_unique() else 1.0


def case_codes(columns: Iterable[pl.Series]) -> pl.Series:
    """Equal for rows that are alike in all of `columns`."""
    return pl.DataFrame({str(place): cells for place, cells in enumerate(columns)}).hash_rows()


def copies_without_labels(new: Columns, known: Columns) -> float:
    """The same for rows that have no label: how much more often they read alike than `known` do.

    Copies may differ in one column, such as a month. So each is also left out in turn, as long as
    the others still tell the known rows apart.
    """
    rows = len(next(iter(new.values())))
    names = [name for name, cells in new.items() if cells.n_unique() < 0.95 * rows]
    choices = [names, *([other for other in names if other != name] for name in names)]
    most = 1.0
    for chosen in filter(None, choices[: 1 + _MOST_LEFT_OUT]):
        old, now = (case_codes(columns[name] for name in chosen) for columns in (known, new))
        if chosen is names or mean_copies(old) < HEAVY:
            # As if two more pairs were alike, since a few known rows may have none by luck.
            by_chance = 1 + (mean_copies(old) - 1 + 4 / len(old)) * rows / len(old)
            most = max(most, mean_copies(now) / by_chance)
    return most if most >= HEAVY else 1.0
