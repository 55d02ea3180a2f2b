"""Answered rows on their way to an output, and which of them it already holds."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather

from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.tables.export import NOTE_COLUMN
from fairjudge.connectors.tables.grid import Grid, plain
from fairjudge.core.arrays import Bools

Batch = tuple[Grid, pa.Table]
"""Consecutive rows of a table, and their answers."""
Batches = Iterator[Batch]

PARQUET_MARK = {b"made_by": b"fairjudge predict"}


def inputs_of(batch: Batch) -> pa.Table:
    """Give the columns that were read, each once, under names that no column of answers has."""
    rows, answers = batch
    written = {plain(name): name.strip() for name in rows.names}
    columns = {}
    for key, cells in rows.columns.items():
        name = written.get(key, key)
        while plain(name) in answers.column_names or name in columns:
            name += "_input"
        columns[name] = cells
    return pa.table(columns)


def as_table(batch: Batch) -> pa.Table:
    """Give the columns of the CSV: the answers, the columns that were read, and last the notes."""
    answers = batch[1]
    inputs = inputs_of(batch)
    columns = {name: answers[name] for name in answers.column_names if name != NOTE_COLUMN}
    columns |= {name: inputs[name] for name in inputs.column_names}
    return pa.table(columns | {NOTE_COLUMN: answers[NOTE_COLUMN]}, metadata=PARQUET_MARK)


def kept_on_disk(batches: Batches) -> list[Batch]:
    """Move the batches into the job's temporary files, so that memory need not hold them all."""

    def mapped(table: pa.Table) -> pa.Table:
        with opening_once() as opened:
            file = opened.new_folder() / "rows.arrow"
        feather.write_feather(table, file, compression="uncompressed", chunksize=len(table))
        return feather.read_table(file, memory_map=True)

    kept = []
    for rows, answers in batches:
        cells = mapped(pa.table(rows.cells, names=rows.names).combine_chunks()).columns
        kept.append((replace(rows, cells=[column.chunk(0) for column in cells]), mapped(answers)))
    return kept


def new_among(batches: list[Batch], earlier: Iterable[pl.DataFrame]) -> Batches:
    """Leave out the rows whose inputs are among the `earlier` ones."""
    is_new = are_new(pl.DataFrame(pa.concat_tables(map(inputs_of, batches))), earlier)
    ends = np.cumsum([len(rows) for rows, _ in batches])
    for (rows, answers), marks in zip(batches, np.split(is_new, ends[:-1]), strict=True):
        if marks.any():
            cells = [column.filter(marks) for column in rows.cells]
            yield replace(rows, cells=cells), answers.filter(marks)


def are_new(rows: pl.DataFrame, earlier: Iterable[pl.DataFrame]) -> Bools:
    """Mark the `rows` that are not among the `earlier` ones. All have the same columns of text.

    A row is known by its values. Where no column tells people apart, as an id does, two days may
    have equal rows by chance. Such rows are known only if they all are, or if they extend the
    earlier ones.
    """
    keys = _keys([rows])
    known = _keys(earlier)
    is_new = ~keys.is_in(known.implode()).to_numpy()
    is_grown = (~is_new).sum() == len(known)
    if is_grown or not is_new.any() or any(map(_tells_people_apart, rows)):
        return is_new
    return np.ones(len(rows), bool)


def _tells_people_apart(cells: pl.Series) -> bool:
    return cells.n_unique() > 0.9 * len(cells)


def _keys(parts: Iterable[pl.DataFrame]) -> pl.Series:
    """Hash each row with the number of equal rows before it.

    Zeros at the end of a fraction are ignored, since a column of floats is spelled as a whole.
    """
    trimmed = pl.all().cast(pl.String).str.replace(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", "$1$2")
    hashes = [pl.Series(dtype=pl.UInt64), *(part.select(trimmed).hash_rows() for part in parts)]
    rows = pl.DataFrame({"hash": pl.concat(hashes)})
    return rows.with_columns(turn=pl.int_range(pl.len()).over("hash")).hash_rows()
