"""From new rows to what a saved classifier reads."""

from dataclasses import dataclass

import numpy as np

from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Bools, Ints
from fairjudge.model.features import Values
from fairjudge.model.file import SavedClassifier
from fairjudge.pipeline.predict.column_facts import is_empty, unseen_groups, with_blanks_as_in_run
from fairjudge.table.new_rows import NewRows
from fairjudge.table.row_texts import Columns, row_texts


@dataclass(frozen=True)
class Queries:
    texts: list[str]
    columns: Columns
    is_empty: Bools
    """Whether all of a row's needed columns are."""
    oddities: dict[str, Bools]
    """For each way in which values are unlike the run's, the rows that have it."""

    def values(self, rows: Ints) -> Values:
        cells = [column.gather(rows).to_list() for column in self.columns.values()]
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*cells, strict=True)]


def new_rows_of(saved: SavedClassifier) -> NewRows:
    return NewRows(saved.source, saved.reading, saved.needed_columns, saved.column_types)


def queries_for(saved: SavedClassifier, grid: Grid) -> Queries:
    facts, shown = saved.columns, saved.needed_columns
    values, oddities = new_rows_of(saved).values(grid, list(facts))
    oddities |= unseen_groups(values, facts)
    filled = {name: with_blanks_as_in_run(values[name], facts.get(name)) for name in shown}
    empty = {name: is_empty(values[name], facts.get(name)).to_numpy() for name in shown}
    all_empty = np.all([*empty.values()], axis=0)
    flags = {text: rows.to_numpy() for text, rows in oddities.items()}
    for name in shown:
        is_odd = empty[name] & ~all_empty
        if name in facts and not facts[name].blanks and is_odd.any():
            flags[f"{name} is empty, which it never was in the run"] = is_odd
    return Queries(row_texts(filled, saved.row_format).to_list(), filled, all_empty, flags)
