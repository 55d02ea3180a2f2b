"""Finding a table's rows among those of an earlier run, whatever their place in the file."""

from collections.abc import Sequence

import polars as pl

from fairjudge.connectors.store.catalog import read_record
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.pipeline.records import RowsNote
from fairjudge.pipeline.serialize.columns import allowed_columns
from fairjudge.settings import Settings
from fairjudge.table.row_texts import feature_columns


def rows_of_run(workspace: Workspace, run_id: str) -> TableRef | None:
    """None if the workspace no longer has them."""
    if not (record := read_record(workspace, run_id)):
        return None
    rows = TableRef.from_file(record["tables"]["rows"])
    return rows if workspace.has_with_note(rows) else None


def earlier_splits(
    workspace: Workspace, settings: Settings, rows: TableRef, there: Workspace, earlier: TableRef
) -> pl.DataFrame:
    """`row_id`, `old_id` and `split`: for each of `rows` that `earlier` has, its id and split there.

    Rows are paired one to one. Those that are alike in every column go first, and then those that
    differ only in columns that the model may not see, or in their label.
    """
    note, old_note = workspace.read_note(rows, RowsNote), there.read_note(earlier, RowsNote)
    shared = [name for name in note.readable_columns if name in old_note.readable_columns]
    seen = {*allowed_columns(settings, note), *note.protected}
    visible = [name for name in shared if name in seen]
    new = _identities(workspace, rows, shared, visible).drop("split")
    old = _identities(there, earlier, shared, visible).rename({"row_id": "old_id"})
    found = []
    for keys in (["whole", "label"], ["whole"], ["visible", "label"], ["visible"]):
        turn = pl.int_range(pl.len()).over(keys)
        pairs = new.with_columns(turn=turn).join(old.with_columns(turn=turn), on=[*keys, "turn"])
        found.append(pairs.select("row_id", "old_id", "split"))
        new = new.join(pairs, on="row_id", how="anti", maintain_order="left")
        old = old.join(pairs, on="old_id", how="anti", maintain_order="left")
    return pl.concat(found)


def _identities(
    workspace: Workspace, rows: TableRef, whole: Sequence[str], visible: Sequence[str]
) -> pl.DataFrame:
    table = workspace.read(rows)
    columns = feature_columns(table, workspace.read_note(rows, RowsNote).columns)

    def identity(names: Sequence[str]) -> pl.Expr:
        # As in the stable split, letter case and the spelling of numbers do not count.
        cells = [pl.lit(columns[name]) for name in names]
        plain = [
            cell.cast(pl.Float64, strict=False).cast(pl.String).fill_null(cell.str.to_lowercase())
            for cell in cells
        ]
        return pl.concat_str(plain or [pl.lit("")], separator="\x1f").hash()

    frame = pl.DataFrame(table.select(["row_id", "split", "label"]))
    return frame.with_columns(whole=identity(whole), visible=identity(visible))
