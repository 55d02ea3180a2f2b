"""A `Table` in a workspace, and the tables of finished runs."""

from typing import Any

import polars as pl
import pyarrow as pa

from fairjudge.connectors.store.catalog import find_table
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.table.row_texts import as_maps, feature_columns
from fairjudge.table.table import Records, Table, TableFacts, split_of_role, stacked
from fairjudge.upgrade import erased_columns

UNLABELLED = "unlabelled"
"""The sibling of the labelled rows' table that holds those without a label."""
UNCAPPED = "uncapped"
"""A refresh's further sibling: the labelled rows with those beyond `--max-train-rows` and its kin."""


def write_table(workspace: Workspace, rows: TableRef, table: Table) -> None:
    workspace.write_note(rows, table.facts)
    without_label = table.where(pl.col("label").is_null())
    workspace.write(rows.sibling(UNLABELLED), _as_stored(without_label))
    write_labelled(workspace, rows, table.labelled)


def write_labelled(workspace: Workspace, rows: TableRef, labelled: Records) -> None:
    workspace.write(rows, _as_stored(labelled.with_columns(split=split_of_role())))


def read_table(workspace: Workspace, rows: TableRef) -> Table:
    parts = [_read(workspace, part) for part in (rows, rows.sibling(UNLABELLED))]
    whole = stacked([part for part in parts if len(part)])
    return Table(
        whole.rows.drop("split", strict=False), whole.cells, workspace.read_note(rows, TableFacts)
    )


def table_of_run(workspace: Workspace, run_id: str, name: str) -> pl.DataFrame | None:
    """Return None if the run made no such table, or the workspace has lost it."""
    table = find_table(workspace, run_id, name)
    return pl.DataFrame(workspace.read(table)) if table else None


def rows_of_run(workspace: Workspace, run_id: str, *, uncapped: bool = False) -> Records | None:
    """Return a finished run's labelled rows, with their split as `role`."""
    rows = find_table(workspace, run_id, "rows")
    if not rows or not workspace.has_with_note(rows):
        return None
    erased = erased_columns(workspace.read_note(rows, dict[str, Any]))
    if uncapped and workspace.has(rows.sibling(UNCAPPED)):
        rows = rows.sibling(UNCAPPED)
    stored = _read(workspace, rows).with_columns(role=pl.col("split"))
    return stored.only([name for name in stored.cells if name not in erased])


def _as_stored(records: Records) -> pa.Table:
    return records.rows.to_arrow().append_column("features", as_maps(records.cells, len(records)))


def _read(workspace: Workspace, rows: TableRef) -> Records:
    stored = workspace.read(rows)
    return Records(pl.DataFrame(stored.drop_columns("features")), feature_columns(stored))
