"""A table as a run uses it: every row with its group, its label if it has one, and its role."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from fairjudge.documents import ColumnReading, DataSummary, Proxy, ReadAlike, Record
from fairjudge.settings.field_types import Sentences
from fairjudge.table.alike import Alike
from fairjudge.table.column import Column
from fairjudge.table.row_texts import Columns
from fairjudge.table.spelling import Reading
from fairjudge.table.texts import TextFacts

TRAIN, VALIDATION, TEST = "train", "validation", "test"
"""The roles of labelled rows under a fixed split, as in the paper."""
FOLD = "fold"
"""Under cross-validation, the role of a labelled row that is held out when its fold is."""
TEACH = "teach"
"""The role of a row that is learned from but judges nothing: half of those without a label, and
those whose label was asked for because they are hard."""
CONFIRM = "confirm"
"""The role of a row without a label that only helps to confirm a limit."""
NO_GROUP = "no_group"
"""The role of a row whose group is not known. It is answered, to see whether it is like the rest."""

FROM_FILE = -1
"""The `row_id` of a row from `--unlabelled`."""


@dataclass(frozen=True)
class Records:
    """What is known about some rows, beside their cells. Both are in the same order."""

    rows: pl.DataFrame
    cells: Columns

    def __len__(self) -> int:
        return len(self.rows)

    def at(self, places: Any) -> "Records":
        places = np.asarray(places, np.int64)
        cells = {name: column.gather(places) for name, column in self.cells.items()}
        return Records(self.rows.select(pl.all().gather(places)), cells)

    def where(self, condition: pl.Expr | pl.Series | np.ndarray) -> "Records":
        places = self.rows.with_row_index("kept").filter(condition)["kept"]
        return self.at(places.to_numpy())

    def with_columns(self, **columns: Any) -> "Records":
        """Adds to what is known about the rows, and not to their cells."""
        return Records(self.rows.with_columns(**columns), self.cells)

    def only(self, names: Iterable[str]) -> "Records":
        return Records(self.rows, {name: self.cells[name] for name in names})

    def values(self) -> list[dict[str, str]]:
        """Each row's cells by column."""
        columns = [column.to_list() for column in self.cells.values()]
        return [dict(zip(self.cells, row, strict=True)) for row in zip(*columns, strict=True)]


def stacked(parts: Sequence[Records]) -> Records:
    """One below the other, with the columns of cells that all of them have."""
    names = [name for name in parts[0].cells if all(name in part.cells for part in parts)]
    cells = {name: pl.concat([part.cells[name] for part in parts]) for name in names}
    return Records(pl.concat([part.rows for part in parts], how="diagonal_relaxed"), cells)


class Header(BaseModel):
    """What a table's columns are for."""

    model_config = ConfigDict(frozen=True)

    name: str
    label_column: str
    labels: list[str]
    protected: list[str]
    column_names: list[str]
    """All but the label's and the split's."""
    person: str | None = None
    """The column that says whom a row is about, whether it was named or guessed."""


class SourceFacts(Header):
    """What is known of a source before its rows are split."""

    digest: str
    """Of the table as read, so that saving it in another form does not count as a change."""
    digest_in_any_order: str
    reading: Reading | None = None
    """None for a built-in data set."""
    guessed_positive: str | None = None
    definitions: list[Sentences] = []
    """For each label, the user's wordings, if any were given."""
    newest_period: str = ""
    """What to call the rows that are marked `is_newest`."""
    notices: list[str] = []
    """About the form of the file."""
    warnings: list[str] = []
    """About its values, which they may quote."""

    @property
    def is_own_table(self) -> bool:
        return self.reading is not None

    @property
    def source(self) -> str:
        """What a saved classifier calls it. No file's name passes for a built-in data set's."""
        return f"./{self.name}" if self.is_own_table else self.name


class ColumnChoice(BaseModel):
    """How each column is read, and which of them a classifier gets."""

    model_config = ConfigDict(frozen=True)

    columns: dict[str, Column]
    """Those whose cells are kept. The others may hold names or addresses."""
    read_as: list[ColumnReading]
    left_out: dict[str, str]
    """The columns that were left out unasked, each with the reason."""
    shown: list[str]
    """The columns that a prompt shows, in its order."""


class TableFacts(SourceFacts, ColumnChoice):
    """All that ingesting a source found out."""

    groups: list[str]
    stand_ins: dict[str, dict[str, str]]
    """For each group, its commonest values in the protected columns."""
    is_cross_validated: bool
    dropped: list[Record]
    """How many rows were dropped, by reason."""
    without_label: int
    """How many of the source's own rows have a group but no label."""
    unlabelled_columns: list[str]
    """Those that all rows without a label have."""
    unlike_labelled: list[str] = []
    """The columns in which the rows without a label clearly differ from those that judge."""
    alike: dict[str, Alike] = {}
    """What is read alike in each column, by a method that does not read the group."""
    read_alike: list[ReadAlike] = []
    """The same, as far as it occurs in the rows."""
    texts: TextFacts = TextFacts()
    has_labels_to_judge: bool = True
    """If not, the definitions stand in for the labels, and any labelled rows only teach."""
    proxies: list[Proxy]
    doubts: list[str]
    """Further warnings, which quote no value."""


@dataclass(frozen=True)
class Table(Records):
    """The labelled rows in the order of the source, and then the others in random order.

    `rows` has these columns:

    - `row_id`, `group`, `label` and `role`;
    - `person`, a number for whom the row is about, where that is known;
    - `category_0` and so on, its value or range in each protected column, in a user's table;
    - `unused_label`, the label of a row of no known group, whose `label` is null;
    - `is_newest`, for the rows of the newest period;
    - for the labelled rows that a method learns from, `fold`, a random `turn`, and `is_requested`
      if `label-next.csv` asked for the label;
    - under cross-validation, `content`, a digest by which a later run knows the row again.
    """

    facts: TableFacts

    @property
    def labelled(self) -> Records:
        return self.where(pl.col("label").is_not_null())

    def summary(self) -> DataSummary:
        facts = self.facts
        rows = self.labelled.rows
        splits = rows.select(split_of_role())["split"].to_list()
        cells = rows.group_by("group", "label").len("rows").sort("group", "label")
        return {
            "name": facts.name,
            "digest": facts.digest_in_any_order,
            "label_column": facts.label_column,
            "labels": facts.labels,
            "protected": facts.protected,
            "rows": len(rows),
            "dropped": sum(entry["rows"] for entry in facts.dropped),
            "dropped_by_reason": facts.dropped,
            "splits": {split: splits.count(split) for split in (TRAIN, VALIDATION, TEST)},
            "cells": cells.to_dicts(),
            "columns": facts.column_names,
            "read_as": facts.read_as,
            "unlike_labelled": facts.unlike_labelled,
            "notices": facts.notices,
            "warnings": facts.warnings,
        }


def split_of_role() -> pl.Expr:
    """A labelled row's split. Under cross-validation, all are training rows."""
    return pl.col("role").replace({FOLD: TRAIN, TEACH: TRAIN}).alias("split")
