"""The rows that a champion was fitted on, as the reference for new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fairjudge.connectors.outputs.batches import are_new
from fairjudge.connectors.store.catalog import find_table
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Floats
from fairjudge.model.file import SavedClassifier
from fairjudge.model.queries import new_rows_of
from fairjudge.progress import say
from fairjudge.table.column import FAULTS, is_blank
from fairjudge.table.parsers import NumberParser, numbers_of
from fairjudge.table.row_texts import Columns, as_arrow, feature_columns
from fairjudge.table.storing import UNLABELLED
from fairjudge.table.table import Table
from fairjudge.verdicts.drift import Change, UsualColumn, changes_in

SCORE = "The score"
"""It is compared like a column. None of those has a capital letter."""
MOST_COMPARED = 100_000
_MOST_CATEGORIES = 20


class Reference:
    """`cells` are the fit's rows, with at least the columns that `saved` needs."""

    def __init__(
        self, saved: SavedClassifier, cells: Columns, protected: Sequence[str], person: str | None
    ) -> None:
        self._saved = saved
        self.cells = cells
        self.protected = protected
        self.person = person or ""
        self.rows = grid_of_sample(cells)
        spelled, _ = new_rows_of(saved).values(self.rows, protected)
        self._categories = {
            name: spelled[name].alias("value").drop_nulls().value_counts(sort=True)["value"]
            for name in spelled
            if name in saved.columns and saved.columns[name].kind == "category"
        }
        self.columns = {
            name: UsualColumn(values, "amount" if self._is_amount(name) else "category")
            for name, values in self.values_of(self.rows).items()
        }

    def values_of(self, rows: Grid) -> dict[str, Floats]:
        """Give each column as `verdicts.drift` takes it. A text or a date is only there or not."""
        spelled, oddities = new_rows_of(self._saved).values(rows, self.protected)
        columns = {}
        for name, cells in spelled.items():
            column = self._saved.columns.get(name)
            is_usable = ~is_blank(cells).to_numpy()
            for fault in FAULTS:
                is_usable &= ~np.asarray(oddities.get(f"{name} {fault}", False))
            values: Floats = np.zeros(len(cells))
            if column and self._is_amount(name):
                values = numbers_of(cells, column.parser or NumberParser())
            elif column and name in self._categories:
                common = self._categories[name][:_MOST_CATEGORIES]
                values = cells.replace_strict(common, range(len(common)), default=-1).to_numpy()
                if known := column.groups or (column.is_closed and column.spellings):
                    is_usable &= cells.is_in(known).fill_null(False).to_numpy()
            columns[name] = np.where(is_usable, values, np.nan)
        return columns

    def _is_amount(self, name: str) -> bool:
        return name in self._saved.columns and self._saved.columns[name].kind == "number"

    def fault_in_source(self, table: Table) -> str | None:
        """Say how the rows that a source has gained since the fit look broken, if they do."""
        names = self._saved.needed_columns
        has_all = set(names) <= set(table.facts.unlabelled_columns)
        rows = (table if has_all else table.labelled).only(names)
        earlier = pl.DataFrame({str(place): self.cells[name] for place, name in enumerate(names)})
        current = pl.DataFrame(dict(zip(earlier.columns, rows.cells.values(), strict=True)))
        new = rows.where(are_new(current, [earlier]))
        if not len(new):
            return None
        return self.fault_among(changes_in(self.columns, self.values_of(grid_of_sample(new.cells))))

    def fault_among(self, changes: dict[str, Change]) -> str | None:
        """Word the faults. One in a group's column that the classifier does not read spoils nothing."""
        faults = {name: change.fault for name, change in changes.items() if change.fault}
        names = [name for name in self._saved.needed_columns if name in faults]
        return (
            "; ".join(f"{name} {faults[name]}" for name in names or faults.keys() & {SCORE}) or None
        )


def reference_of(workspace: Workspace, run_id: str, saved: SavedClassifier) -> Reference | None:
    """Read the rows of the champion's run, with a label and without."""
    rows = find_table(workspace, run_id, "rows")
    if not rows or not workspace.has_with_note(rows):
        say("Warning: the workspace has lost the champion's rows, so new ones cannot be checked.")
        return None
    facts = workspace.read_note(rows, dict[str, Any])
    cells = feature_columns(workspace.read(rows))
    others = find_table(workspace, run_id, UNLABELLED)
    if others and set(saved.needed_columns) <= set(facts.get("unlabelled_columns", ())):
        for name, further in feature_columns(workspace.read(others)).items():
            cells[name] = pl.concat([cells[name], further])
    return Reference(saved, cells, facts["protected"], facts.get("person"))


def grid_of_sample(cells: Columns) -> Grid:
    count = len(next(iter(cells.values())))
    drawn = np.random.default_rng(0).permutation(count)[:MOST_COMPARED]
    return Grid("The rows", list(cells), [as_arrow(c.gather(drawn)) for c in cells.values()])
