"""A `Table` in a workspace, and the tables of finished runs."""

from typing import Any

import polars as pl
import pyarrow as pa

from fairjudge.connectors.store.catalog import read_record
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.table.row_texts import as_maps, feature_columns
from fairjudge.table.table import Records, Table, TableFacts, split_of_role, stacked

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


def has_table(workspace: Workspace, rows: TableRef) -> bool:
    return workspace.has_with_note(rows, UNLABELLED)


def read_facts(workspace: Workspace, rows: TableRef) -> TableFacts:
    return workspace.read_note(rows, TableFacts)


def read_table(workspace: Workspace, rows: TableRef) -> Table:
    parts = [_read(workspace, part) for part in (rows, rows.sibling(UNLABELLED))]
    whole = stacked([part for part in parts if len(part)])
    return Table(whole.rows.drop("split"), whole.cells, read_facts(workspace, rows))


def table_of_run(workspace: Workspace, run_id: str, name: str) -> TableRef | None:
    """None if the run made no such table, or the workspace no longer has it."""
    record = read_record(workspace, run_id)
    if not record or name not in record["tables"]:
        return None
    table = TableRef.from_file(record["tables"][name])
    return table if workspace.has(table) else None


def rows_of_run(workspace: Workspace, run_id: str, *, uncapped: bool = False) -> Records | None:
    """A finished run's labelled rows, with their split as `role`."""
    rows = table_of_run(workspace, run_id, "rows")
    if not rows or not workspace.has_with_note(rows):
        return None
    # Releases before 0.2 stored a stand-in for each cell of a dropped column.
    erased = workspace.read_note(rows, dict[str, Any]).get("erased", [])
    if uncapped and workspace.has(rows.sibling(UNCAPPED)):
        rows = rows.sibling(UNCAPPED)
    stored = _read(workspace, rows).with_columns(role=pl.col("split"))
    return stored.only([name for name in stored.cells if name not in erased])


def _as_stored(records: Records) -> pa.Table:
    return records.rows.to_arrow().append_column("features", as_maps(records.cells, len(records)))


def _read(workspace: Workspace, rows: TableRef) -> Records:
    stored = workspace.read(rows)
    return Records(pl.DataFrame(stored.drop_columns("features")), feature_columns(stored))
