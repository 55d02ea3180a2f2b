"""Settings for what is read, and how its rows are labelled and split."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from fairjudge.settings.field_types import (
    AbsolutePath,
    Codes,
    Edges,
    Names,
    Section,
    Text,
    Words,
    none_or_listed,
    pairs,
)

BUILT_IN = ("adult", "compas", "law_school", "acs_income")


class SourceSetting(Section):
    """The one setting that a run cannot do without."""

    source: Text = Field(description=f"a data file, a task file, or one of {', '.join(BUILT_IN)}")

    @field_validator("source")
    @classmethod
    def _absolute_file(cls, name: str) -> str:
        return name if name in BUILT_IN else str(Path(name).expanduser().resolve())


class DataSettings(Section):
    """Rows and splits."""

    data: AbsolutePath | None = Field(
        default=None,
        description="a built-in data set's raw file or folder (default: its folder under "
        "$FAIRJUDGE_DATA, else bundled or downloaded)",
    )
    unlabelled: AbsolutePath | None = Field(
        default=None,
        description="a file of further rows, which need no label, to help confirm a limit on the "
        "demographic-parity gap",
    )
    validation_share: float = Field(
        default=0.1, ge=0, le=0.7, description="the share of the rows that are for validation"
    )
    max_train_rows: int | None = Field(
        default=None, ge=1, description="use a stratified sample of this many training rows"
    )
    max_validation_rows: int | None = Field(
        default=None, ge=1, description="use a stratified sample of this many validation rows"
    )
    max_test_rows: int | None = Field(
        default=None, ge=1, description="use a stratified sample of this many test rows"
    )
    split: Literal["auto", "stratified", "stable"] = Field(
        default="auto",
        description="stratified keeps each cell's share exact; stable keeps a row in its split as "
        "the file changes; auto is stable for your own table and for a refresh",
    )


class TableSettings(Section):
    """Your own table."""

    label: Text | None = Field(default=None, description="the column to predict")
    positive: Text | None = Field(
        default=None,
        description="the label that counts as 1; leave it out to predict several labels",
    )
    group: Names = Field(
        default=(), description="the protected column; repeat it for intersections"
    )
    bins: Annotated[dict[Text, Edges], BeforeValidator(pairs)] = Field(
        default={}, description="cut a numeric group column into ranges, as in age=30,50"
    )
    decode: Annotated[dict[Text, Codes], BeforeValidator(pairs)] = Field(
        default={}, description="replace a column's codes by words, as in sex=1:male,2:female"
    )
    split_column: Text | None = Field(
        default=None, description="a column that says train, validation or test for each row"
    )
    table: Text | None = Field(
        default=None, description="the sheet of a workbook, or table of a DuckDB file"
    )
    encoding: Text | None = Field(
        default=None,
        description="a text file's encoding, as in cp1251 (default: UTF-8, UTF-16 or Windows-1252, "
        "whichever fits)",
    )
    decimal: Literal["auto", "comma", "point"] = Field(
        default="auto", description="the decimal mark of a text file"
    )
    missing: Annotated[Words, BeforeValidator(none_or_listed)] = Field(
        default=("NA", "N/A", "#N/A", "NaN", "null", "?"),
        description="what, besides an empty cell, means that a label or group is missing",
    )

    @field_validator("encoding")
    @classmethod
    def _known_codec(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError("should name an encoding, such as cp1251 or latin-1") from None
        return name

    @field_validator("bins")
    @classmethod
    def _rising(cls, bins: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        if any(a >= b for edges in bins.values() for a, b in pairwise(edges)):
            raise ValueError("should have rising edges, as in age=30,50")
        return bins
