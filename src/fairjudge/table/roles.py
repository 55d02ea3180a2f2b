"""Give a labelled row its fold, and say whether one without a label teaches or confirms.

Like the stable split, a role is drawn from nothing but the row's content or its person. So it holds
as the table grows, and no row that taught one classifier comes to test it.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fairjudge.core.folds import folds_of, lots_of
from fairjudge.errors import InputError
from fairjudge.table.table import CONFIRM, FOLD, TEACH, TRAIN, Records, SourceFacts

_FEWEST_LABELS = 10
_FEWEST_OF_EACH = 2


def with_folds(labelled: Records, columns: Sequence[str], seed: int) -> Records:
    """Give each training row its `turn` and its `fold`. The copies of a case share a fold.

    Requested rows come last, so that the others keep their turn when labels are added.
    """
    train = labelled.where(pl.col("role").is_in([TRAIN, FOLD, TEACH]))
    rows = train.rows
    contents = _contents_of(train, columns)
    is_picked = (rows["role"] == TEACH).to_numpy()
    lots = lots_of(contents, f"order {seed}")
    order = np.lexsort((lots, rows["is_requested"].to_numpy(), is_picked))
    # In a table of a few coarse columns, rows that read alike are different people.
    is_coarse = len(set(contents)) <= len(contents) / 2
    others = range(-len(rows), 0) if is_coarse else contents
    cases = [
        other if who is None else who for who, other in zip(rows["person"], others, strict=True)
    ]
    folds = folds_of(rows["label"].to_numpy(), order, cases)
    drawn = pl.DataFrame({"row_id": rows["row_id"], "turn": np.argsort(order), "fold": folds})
    joined = labelled.rows.join(drawn, on="row_id", how="left", maintain_order="left")
    return Records(joined, labelled.cells)


def with_enough_labels(labelled: Records, facts: SourceFacts, *, all_are_classes: bool) -> Records:
    """Refuse labels that are too few for folds. If they are defined, let those few only teach.

    A label that only one row has is likely a slip, unless the user says that `all_are_classes`.
    """
    labels = labelled.rows.filter(role=FOLD)["label"].to_list()
    commonest_first = sorted(range(len(facts.labels)), key=labels.count, reverse=True)
    rarest = commonest_first[1 if all_are_classes or facts.definitions else -1]
    if len(labels) >= _FEWEST_LABELS and labels.count(rarest) >= _FEWEST_OF_EACH:
        return labelled
    if facts.definitions:
        return labelled.with_columns(role=pl.lit(TEACH))
    raise InputError(
        f"{facts.name} has too few labels to learn from and to check: {len(labels)}, of which "
        f"{labels.count(rarest)} with {facts.label_column} = {facts.labels[rarest]}. Label at "
        f"least {_FEWEST_LABELS} random rows, and go on until each label has {_FEWEST_OF_EACH}."
    )


def halved(unlabelled: Records, columns: Sequence[str]) -> Records:
    """Let half of the rows teach and half confirm, and put them in random order."""
    lots = lots_of(_contents_of(unlabelled, columns), "unlabelled")
    people = unlabelled.rows["person"].fill_null(-1).to_numpy()
    halves = np.where(people < 0, lots, people) % 2
    roles = pl.Series([TEACH, CONFIRM]).gather(halves)
    return unlabelled.with_columns(role=roles).at(np.argsort(lots))


def _contents_of(records: Records, columns: Sequence[str]) -> list[str]:
    """Give equal texts to rows of one group that are alike in these columns."""
    parts = [records.rows["group"], *(records.cells[name] for name in sorted(columns))]
    return pl.select(pl.concat_str(map(pl.lit, parts), separator="\x1f")).to_series().to_list()
