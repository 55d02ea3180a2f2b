"""Settings for what is read, and how its rows are labelled and split."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator

from fairjudge.addresses import is_database, short_name
from fairjudge.settings.declaring import Role, Section, setting
from fairjudge.settings.field_types import (
    AbsolutePath,
    Codes,
    Edges,
    Names,
    PathOrAddress,
    Text,
    Words,
    absolute_source,
    none_or_listed,
    pairs,
)

BUILT_IN = ("adult", "compas", "law_school", "acs_income")
NO_PERSON = "none"

Kind = Literal["number", "date", "category", "text", "identifier"]
"""How a column is read."""


class SourceSetting(Section):
    """The one setting that a run cannot do without."""

    source: Text = setting(
        ...,
        "a data file, a folder, a bucket's or a database's address, a task file, or one of "
        + ", ".join(BUILT_IN),
        Role.NO_RESULT,
    )

    @field_validator("source")
    @classmethod
    def _absolute_file(cls, name: str) -> str:
        return name if name in BUILT_IN else absolute_source(name)

    @property
    def source_name(self) -> str:
        """What titles call it."""
        table = getattr(self, "table", None)
        return table if table and is_database(self.source) else short_name(self.source)


class DataSettings(Section):
    """Rows and splits."""

    data: AbsolutePath | None = setting(
        None,
        "a built-in data set's raw file or folder",
        Role.NO_RESULT,
        value="PATH",
        unset="its folder under $FAIRJUDGE_DATA, else bundled or downloaded",
    )
    unlabelled: PathOrAddress | None = setting(
        None,
        "a file or address of further rows, which need no label, to help confirm a limit on the "
        "demographic-parity gap",
        value="FILE",
    )
    validation_share: float = setting(
        0.1,
        "the share of the rows that are for validation",
        Role.SPLIT,
        value="X",
        ge=0,
        le=0.7,
    )
    max_train_rows: int | None = setting(
        None, "use a stratified sample of this many training rows", ge=1
    )
    max_validation_rows: int | None = setting(
        None, "use a stratified sample of this many validation rows", Role.SPLIT, ge=1
    )
    max_test_rows: int | None = setting(
        None, "use a stratified sample of this many test rows", Role.SPLIT, ge=1
    )
    split: Literal["auto", "stratified", "stable"] = setting(
        "auto",
        "stratified keeps each cell's share exact; stable keeps a row in its split as the file "
        "changes; auto is stable for your own table and for a refresh",
        Role.SPLIT,
    )


class TableSettings(Section):
    """Your own table."""

    label: Text | None = setting(None, "the column to predict", Role.IN_SHORT_HELP, value="COL")
    positive: Text | None = setting(
        None,
        "the label that counts as 1; leave it out to predict several labels",
        Role.IN_SHORT_HELP,
        value="VALUE",
    )
    group: Names = setting(
        (),
        "the protected column; repeat it for intersections",
        Role.REPEATED | Role.IN_SHORT_HELP,
        value="COL",
    )
    person: Text | None = setting(
        None,
        "the column that says whom a row is about, so that a person stays in one split and counts "
        "once; none if every row is another person",
        Role.SAFEGUARD | Role.IN_SHORT_HELP,
        value="COL",
        unset="guessed, with a warning",
    )
    bins: Annotated[dict[Text, Edges], BeforeValidator(pairs)] = setting(
        {},
        "cut a numeric group column into ranges, as in age=30,50",
        Role.REPEATED,
        value="COL=A,B",
    )
    decode: Annotated[dict[Text, Codes], BeforeValidator(pairs)] = setting(
        {},
        "replace a column's codes by words, as in sex=1:male,2:female",
        Role.REPEATED | Role.OWN_WORDS,
        value="COL=CODE:WORD,...",
    )
    type: Annotated[dict[Text, Kind], BeforeValidator(pairs)] = setting(
        {},
        "read a column as a number, date, category, text or identifier, as in zip=category",
        Role.REPEATED | Role.IN_FIT_HELP,
        value="COLUMN=KIND",
        unset="learned from its values",
    )
    split_column: Text | None = setting(
        None, "a column that says train, validation or test for each row", Role.SPLIT, value="COL"
    )
    table: Text | None = setting(
        None, "the sheet of a workbook, or table of a database", Role.AT_LOAD, value="NAME"
    )
    query: Text | None = setting(
        None,
        "a SELECT statement that gives the rows of a database",
        Role.AT_LOAD | Role.OWN_WORDS,
        value="SQL",
    )
    encoding: Text | None = setting(
        None,
        "a text file's encoding, as in cp1251",
        Role.AT_LOAD,
        value="NAME",
        unset="UTF-8, UTF-16 or Windows-1252, whichever fits",
    )
    decimal: Literal["auto", "comma", "point"] = setting(
        "auto", "the decimal mark of a text file", Role.AT_LOAD
    )
    missing: Annotated[Words, BeforeValidator(none_or_listed)] = setting(
        ("NA", "N/A", "#N/A", "NaN", "null", "?"),
        "what, besides an empty cell, means that a label or group is missing",
        value="A,B",
    )

    @property
    def named_person(self) -> str | None:
        return None if self.person == NO_PERSON else self.person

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
