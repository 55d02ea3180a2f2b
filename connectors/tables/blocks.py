"""Measuring the batches in which rows arrive, and gathering them into larger blocks."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.tables.grid import check_size

BLOCK_BYTES = 2**24


def within_limits(source: str, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Pass the batches on, and stop as soon as they are too large together."""
    size = 0
    cells = 0
    for batch in batches:
        size += _size(batch)
        cells += batch.num_rows * batch.num_columns
        check_size(source, size, cells)
        yield batch


def in_blocks(batches: Iterable[pa.Table]) -> Iterator[list[pa.Table]]:
    """Gather batches into lists of about `BLOCK_BYTES`."""
    block: list[pa.Table] = []
    size = 0
    for batch in batches:
        if size > BLOCK_BYTES:
            yield block
            block = []
            size = 0
        block.append(batch)
        size += _size(batch) + batch.num_rows * batch.num_columns
    if block:
        yield block


def _size(batch: pa.Table) -> int:
    return sum(_unpacked_size(chunk) for column in batch.columns for chunk in column.chunks)


def _unpacked_size(cells: pa.Array) -> int:
    """A categorical column holds each text once, but we will hold it once for every row."""
    if pa.types.is_dictionary(cells.type) and "string" in str(cells.type.value_type):
        lengths = pc.binary_length(cells.dictionary.cast(pa.large_string())).take(cells.indices)
        return int(pc.sum(lengths, min_count=0).as_py())
    offsets = 4 * len(cells) if pa.types.is_string(cells.type) else 0
    return int(cells.nbytes) - offsets
