"""How often a table repeats one case. A case is evidence once, however many rows it fills."""

from collections.abc import Iterable, Sequence

import polars as pl

from fairjudge.table.people import HEAVY, mean_copies
from fairjudge.table.row_texts import Columns
from fairjudge.table.table import Records

_MOST_LEFT_OUT = 30


def copies_in(labelled: Records, choices: Iterable[Sequence[str]]) -> float:
    """The most that any of these choices of columns shows."""
    return max(
        copies_of_a_case([labelled.cells[name] for name in sorted(names)], labelled.rows["label"])
        for names in set(map(frozenset, choices))
    )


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
