"""Read an audit's table, and the columns that its settings name."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from fairjudge.connectors.sources.source import source_of
from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.data import TableSettings
from fairjudge.table.grouping import Spelled, place_of, present, spell_table
from fairjudge.table.label_values import read_labels
from fairjudge.table.parsers import NumberParser
from fairjudge.table.spelling import category_key

_MOST_PEOPLE = 10**10
_TOTAL = r"(?i)^(all|overall|sum|(grand |sub)?totals?)$"


class Labels(NamedTuple):
    codes: pl.Series
    """Each row's label by its index in `names`, or null."""
    names: list[str]
    code_of: dict[str, int]
    """The code for each way in which a label is written."""


@dataclass(frozen=True)
class Source:
    """A table with the names of its special columns. `spelled.warnings` collects the warnings."""

    settings: AuditSettings
    grid: Grid
    spelled: Spelled
    prediction: str | None
    label: str | None
    count: str | None
    by: str | None

    @property
    def roles(self) -> list[str]:
        """The columns that are no facts about a person."""
        return [name for name in (self.prediction, self.label, self.count) if name]

    def cells(self, column: str) -> pl.Series:
        return present(self.spelled.columns[column], self.settings)

    @cached_property
    def labels(self) -> Labels | None:
        """The column of `--label`, read as a run reads it."""
        if not self.label:
            return None
        shared = self.settings.model_dump(include={"source", *TableSettings.model_fields})
        codes, names, *_ = read_labels(self.label, self.spelled, Settings(**shared))
        pairs = pl.DataFrame({"value": self.cells(self.label), "code": codes}).drop_nulls().unique()
        code_of = {name: code for code, name in enumerate(names)}
        code_of |= {category_key(value): code for value, code in pairs.rows()}
        return Labels(codes, names, code_of)

    def numbers(self, column: str, flag: str) -> pl.Series:
        """Read a column in which `flag` needs numbers. They are null where a cell is empty."""
        cells = self.cells(column)
        # The reader has settled the decimal mark. A stray 0,5 must not turn 0.125 into 125.
        unit = NumberParser.learn(cells.drop_nulls().unique()).unit
        numbers = NumberParser(unit=unit).parse(cells)
        is_unread = cells.is_not_null() & numbers.is_null()
        is_percent = cells.str.contains("%").fill_null(False)
        if is_percent.sum() < cells.count():  # 45% among numbers such as 0.45, or among 45.
            is_unread |= is_percent
        if is_unread.any():
            raise InputError(
                f"{place_of(self.grid, column, cells, cells.filter(is_unread)[0])}, but {flag} "
                "needs a plain number. Correct it, or add it to --missing."
            )
        return numbers

    def row_counts(self) -> pl.Series:
        """Say how many rows each line stands for, which is 1 without `--count`."""
        if not self.count:
            return pl.repeat(1, len(self.grid), dtype=pl.Int64, eager=True)
        cells = self.cells(self.count)
        numbers = self.numbers(self.count, "--count")
        # 1.000 is a thousand as often as it is one.
        is_whole = (numbers % 1 == 0) & ~cells.str.contains(r"\.\d{3}$|%")
        is_count = (is_whole & numbers.is_between(0, _MOST_PEOPLE)).fill_null(False)
        if not is_count.all():
            row = (~is_count).arg_true()[0]
            raise InputError(
                f'{self.grid.source}, data row {row + 1}: {self.count} is "{cells[row] or ""}", but '
                "--count needs a whole number of people, from 0 up. Correct it, or give --decimal "
                "comma if 1.000 is a thousand."
            )
        return numbers.cast(pl.Int64)


def read_source(settings: AuditSettings, grid: Grid | None = None) -> Source:
    """Find the named columns. `grid` holds the rows, if they are not to be read from the source."""
    _refuse_contradictions(settings)
    named = {role: getattr(settings, role) for role in ("prediction", "label", "count", "by")}
    if grid is None:
        wanted = [*named.values(), settings.named_person, *settings.group]
        grid = source_of(settings).read([name for name in wanted if name])
    columns = {role: name and grid.find(name, f"--{role}") for role, name in named.items()}
    spelled = spell_table(grid, settings, columns["label"] or columns["prediction"] or "")
    source = Source(settings, grid, spelled, **columns)
    taken = [*source.roles, *spelled.protected]
    if len(set(taken)) < len(taken):
        raise InputError("--prediction, --label, --count and --group must name different columns.")
    _refuse_totals(source)
    return source


def _refuse_contradictions(settings: AuditSettings) -> None:
    if not (settings.prediction or settings.asks):
        raise InputError(
            "Name the column of the answers with --prediction, or ask a --classifier or a --prompt."
        )
    if not settings.group:
        raise InputError("Name the protected column with --group.")
    if settings.split_column:
        raise InputError("An audit measures every row. Leave out --split-column.")
    if settings.fairness != "demographic-parity" and not settings.label:
        raise InputError(f"A gap in {settings.fairness} needs labels. Name them with --label.")
    if settings.answer_rate and not settings.label:
        raise InputError("--answer-rate is for the rarest label. Name the labels with --label.")
    if settings.cutoff is not None and not settings.prediction:
        raise InputError("--cutoff is for a column of scores. Name it with --prediction.")
    if settings.count and settings.named_person:
        raise InputError(
            "A row is about one --person or stands for a --count of them. Give only one of the two."
        )
    if settings.classifier and settings.prompt:
        raise InputError("Give either --classifier or --prompt.")
    if (settings.model or settings.swap) and not settings.asks:
        raise InputError("--model and --swap need something to ask. Add --classifier or --prompt.")


def _refuse_totals(source: Source) -> None:
    """Refuse a row of totals. It has no group, or in a table of counts a group or answer like All."""
    spelled = source.spelled
    counted_by = (*spelled.protected, source.prediction) if source.count else ()
    for name, cells in spelled.columns.items():
        suspects = cells if name in counted_by else cells.filter(spelled.groups.is_null())
        for total in suspects.filter(suspects.str.contains(_TOTAL)).head(1):
            if name in counted_by or "total" in total.lower():
                raise InputError(
                    f"{place_of(source.grid, name, cells, total)}, so those people would be "
                    "counted twice. Remove the rows of totals."
                )
