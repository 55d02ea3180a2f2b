"""A dropped column may hold addresses or names, so the workspace keeps none of its values."""

from collections.abc import Collection

import polars as pl
import pyarrow as pa

from fairjudge.connectors.store.files import digest
from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.pipeline.records import RowsNote
from fairjudge.settings import Options
from fairjudge.table.row_texts import as_maps, feature_columns

_IN_ITS_PLACE = "dropped"


def columns_to_erase(settings: Options, grid: Grid, needed: Collection[str]) -> list[str]:
    hidden = set(map(plain, settings.drop))
    if (person := plain(settings.named_person or "")) not in map(plain, settings.feature):
        hidden.add(person)
    return [name for name in grid.columns if name in hidden and name not in needed]


def without_erased(rows: pa.Table, note: RowsNote, with_contents: bool) -> pa.Table:
    """`with_contents` keeps a digest of each whole row, by which a later run knows it again."""
    if not note.erased:
        return rows
    if with_contents:
        rows = rows.append_column("content", pa.array(contents_in(rows), pa.string()))
    columns, blank = (
        feature_columns(rows, note.columns),
        pl.repeat(_IN_ITS_PLACE, len(rows), eager=True),
    )
    kept = {name: blank if name in note.erased else cells for name, cells in columns.items()}
    place = rows.column_names.index("features")
    return rows.set_column(place, "features", as_maps(kept, len(rows)))


def contents_in(rows: pa.Table) -> list[str]:
    """A digest of each stored row's cells."""
    if "content" in rows.column_names:
        return list(rows["content"].to_pylist())
    return [digest(sorted(pairs)) for pairs in rows["features"].to_pylist()]
