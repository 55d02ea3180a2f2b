"""What a table gives a head: its columns, its words and its sentence embeddings. No label is used."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.arrays import Floats
from fairjudge.errors import InputError
from fairjudge.model.blend.weighing import Block, block_of
from fairjudge.model.features import (
    Categories,
    Encoding,
    Steps,
    Values,
    Words,
    words_of,
)
from fairjudge.model.head import EMBEDDER
from fairjudge.table.column import Column

# Each kind's usual share of a logit, which its columns divide among themselves.
_COLUMNS_WIDTH, _WORDS_WIDTH, _EMBEDDINGS_WIDTH = 2.0, 1.5, 2.0
_STEPS = 32


@dataclass(frozen=True)
class EncodedTable:
    encodings: list[Encoding]
    embedded: list[str]
    blocks: list[Block]
    """One for each encoding, then one for each embedded column."""


def encode_table(
    rows: Values, columns: Sequence[Column], embed: Callable[[list[str]], Floats] | None
) -> EncodedTable:
    """Encode these columns of the rows. With `embed`, prose also gives its sentence embeddings."""
    cells = {column.name: [row[column.name] for row in rows] for column in columns}
    encodings = [_encoding(column, cells[column.name]) for column in columns]
    encodings = [encoding for encoding in encodings if encoding.width]
    embedded = [column.name for column in columns if column.is_prose and embed]
    texts = [encoding.column for encoding in encodings if isinstance(encoding, Words)]
    if not encodings and not embedded:
        raise InputError(
            "No two rows share a value or a word in any column, so there is nothing to learn from. "
            "Check --feature and --drop."
        )
    blocks = []
    for encoding in encodings:
        features = encoding.encode(cells[encoding.column])
        if encoding.column in texts:
            name, width = f"the words of {encoding.column}", _WORDS_WIDTH / np.sqrt(len(texts))
        else:
            name, width = encoding.column, _COLUMNS_WIDTH / np.sqrt(len(encodings) - len(texts))
        blocks.append(block_of(name, features, width))
    for name in embedded:
        assert embed
        vectors = embed(cells[name]).astype(np.float64)
        width = _EMBEDDINGS_WIDTH / np.sqrt(len(embedded))
        blocks.append(replace(block_of(f"the meaning of {name}", vectors, width), reader=EMBEDDER))
    return EncodedTable(encodings, embedded, blocks)


def _encoding(column: Column, cells: list[str]) -> Encoding:
    """A value or a word that only one row has would teach nothing, and might name a person."""
    numbers = column.numbers(cells)
    if np.isfinite(numbers).any():
        return _steps(column, numbers)
    if column.kind != "text":
        repeated = [value for value, rows in Counter(cells).items() if rows > 1]
        return Categories(column.name, repeated)
    all_words = words_of(column.name, cells)
    of_one_row = np.log((1 + len(cells)) / 2) + 1
    kept = np.flatnonzero(np.array(all_words.rarities) < of_one_row - 1e-9)
    return replace(
        all_words,
        words=[all_words.words[w] for w in kept],
        rarities=[all_words.rarities[w] for w in kept],
    )


def _steps(column: Column, numbers: Floats) -> Steps:
    """Evenly spread over the rows and over the distinct values, so that rare amounts get some."""
    values, rows = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    weights = rows / rows.sum() + 1 / len(values)
    ranks = (weights.cumsum() - weights / 2) / 2
    lower = np.flatnonzero(np.diff(np.floor(ranks * _STEPS)))
    heights = np.sqrt(np.diff(ranks[np.append(0, lower + 1)]))
    # The scorecard prints them, and 0.15000000000000002 would not do.
    edges = [float(f"{edge:.14g}") for edge in values[lower] / 2 + values[lower + 1] / 2]
    return Steps(column.name, edges, heights.tolist(), column.parser)
