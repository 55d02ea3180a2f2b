"""Finding a table's rows among those of an earlier run, whatever their place in the file."""

from collections.abc import Collection, Sequence

import polars as pl

from fairjudge.table.table import TRAIN, Records, split_of_role


def matched(rows: Records, earlier: Records, visible: Collection[str]) -> pl.DataFrame:
    """`row_id`, `old_id` and `split`: for each of `rows` that `earlier` has, its id and split there.

    Rows are paired one to one. Those that are alike in every column go first, and then those that
    differ only in their label, or in columns that are not `visible` to the classifier.
    """
    shared = [name for name in rows.cells if name in earlier.cells]
    seen = [name for name in shared if name in visible]
    new = _identities(rows, shared, seen).drop("split")
    old = _identities(earlier, shared, seen).rename({"row_id": "old_id"})
    matches = []
    for keys in (["whole", "label"], ["whole"], ["visible", "label"], ["visible"]):
        turn = pl.int_range(pl.len()).over(keys)
        pairs = new.with_columns(turn=turn).join(old.with_columns(turn=turn), on=[*keys, "turn"])
        matches.append(pairs.select("row_id", "old_id", "split"))
        new = new.join(pairs, on="row_id", how="anti", maintain_order="left")
        old = old.join(pairs, on="old_id", how="anti", maintain_order="left")
    return pl.concat(matches)


def splits_to_keep(
    rows: Records, earlier: Sequence[Records], visible: Collection[str]
) -> dict[int, str]:
    """By row id, the split that each row had in the first of the `earlier` runs that knew it.

    A stable split hashes every column, so a new export date alone would draw all splits anew. A new
    copy of a row follows it, and the copies of a row that taught are all training rows.
    """
    known = pl.concat([matched(rows, run, visible) for run in earlier])
    splits = rows.rows.join(known.unique("row_id", keep="first"), on="row_id", how="left")
    split = pl.col("split")
    shared = (
        pl.when((split == TRAIN).any()).then(pl.lit(TRAIN)).otherwise(split.min()).over("person")
    )
    kept = pl.when(pl.col("person").is_null()).then(split).otherwise(shared)
    return dict(splits.select("row_id", kept).drop_nulls().rows())


def with_their_copies(rows: Records, flags: pl.Series) -> pl.Series:
    """Extend `flags` from a row to all rows of its person."""
    people = rows.rows["person"]
    return flags | people.is_in(people.filter(flags).implode()).fill_null(False)


def _identities(records: Records, whole: Sequence[str], visible: Sequence[str]) -> pl.DataFrame:
    def identity(names: Sequence[str]) -> pl.Expr:
        # As in the stable split, letter case and the spelling of numbers do not count.
        cells = [pl.lit(records.cells[name]) for name in names]
        plain = [
            cell.cast(pl.Float64, strict=False).cast(pl.String).fill_null(cell.str.to_lowercase())
            for cell in cells
        ]
        return pl.concat_str(plain or [pl.lit("")], separator="\x1f").hash()

    known = records.rows.select("row_id", split_of_role(), "label")
    return known.with_columns(whole=identity(whole), visible=identity(visible))
