"""A table's rows as text, a whole column at a time. `RowFormat.text` does the same for one row."""

from collections.abc import Mapping

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.core.prompts import COMPACT_SEPARATOR, RowFormat

EMPTY = "missing"
"""What a prompt shows for an empty cell."""

Columns = dict[str, pl.Series]
"""By users' names. No frame, because Polars would take a name such as `*` for a pattern."""

_LINE_BREAK = r"(?:\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029])"
_PAIRS = pa.list_(pa.struct([("key", pa.string()), ("value", pa.string())]))


def feature_columns(rows: pa.Table) -> Columns:
    """The cells in the `features` of some rows, each of which maps the same names in order."""
    names = [name for name, _ in rows["features"][0].as_py()] if len(rows) else []
    values = pl.Series(pc.struct_field(pc.list_flatten(rows["features"].cast(_PAIRS)), "value"))
    return {name: values.gather_every(len(names), place) for place, name in enumerate(names)}


def row_texts(columns: Mapping[str, pl.Series], shown: RowFormat) -> pl.Series:
    if shown.wording:
        parts = [
            pl.lit(_on_one_line(columns[part]) if place % 2 else part)
            for place, part in enumerate(shown.wording)
        ]
        return pl.select(pl.concat_str(parts)).to_series()
    values = [pl.lit(columns[name]) for name in shown.columns]
    if shown.template.legend:
        body = pl.concat_str(values, separator=COMPACT_SEPARATOR).str.replace(f"{_LINE_BREAK}$", "")
    else:
        fields = [pl.lit(f"{name}: ") + v for name, v in zip(shown.names, values, strict=True)]
        body = pl.lit(f"{shown.template.subject}: ") + pl.concat_str(fields, separator=", ")
    return pl.select(body.str.replace_all(_LINE_BREAK, " ") + ".").to_series()


def _on_one_line(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"{_LINE_BREAK}$", "").str.replace_all(_LINE_BREAK, " ")


def as_arrow(texts: pl.Series) -> pa.Array:
    return texts.to_arrow().cast(pa.string())


def as_maps(columns: Columns, rows: int) -> pa.Array:
    """Make for each row a map from column to value."""
    width = len(columns)
    by_row = np.arange(width * rows).reshape(width, rows).T.ravel()
    values = as_arrow(pl.concat(columns.values()).fill_null(EMPTY).gather(by_row))
    names = pa.array(list(columns)).take(np.tile(np.arange(width), rows))
    return pa.MapArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, names, values)
