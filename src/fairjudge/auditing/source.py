"""An audit's file, with the role of each column."""

from dataclasses import dataclass

import polars as pl

from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.sources.source import MissingSourceError, source_of
from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError
from fairjudge.settings.audit import AuditSettings
from fairjudge.table.grouping import Spelled, present, spell_table

_ROLES = ("prediction", "label", "count", "by")


@dataclass(frozen=True)
class Source:
    """`spelled.warnings` collects all that the user should know of it."""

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
        return list(filter(None, [self.prediction, self.label, self.count]))

    def cells(self, column: str) -> pl.Series:
        return present(self.spelled.columns[column], self.settings)


def read_source(settings: AuditSettings) -> Source:
    named: list[str | None] = [getattr(settings, role) for role in _ROLES]
    wanted = [*filter(None, [*named, settings.named_person]), *settings.group]
    grid = source_of(settings).read(wanted)
    prediction, label, count, by = (
        name and grid.find(name, f"--{role}") for role, name in zip(_ROLES, named, strict=True)
    )
    spelled = spell_table(grid, settings, label or prediction or "")
    spelled.warnings[:0] = grid.notices
    source = Source(settings, grid, spelled, prediction, label, count, by)
    if len(set(columns := [*source.roles, *spelled.protected])) < len(columns):
        raise InputError("--prediction, --label, --count and --group must name different columns.")
    return source


def require_complete(settings: AuditSettings) -> None:
    try:
        with opening_once() as opened:
            source_of(settings).snapshot(opened)
    except MissingSourceError:
        raise InputError(
            f"{settings.source} is not a file. Give the path of a table of answers."
        ) from None
    faults = {
        "Name the column of the answers with --prediction, or ask a --classifier or a --prompt.": (
            not (settings.prediction or settings.asks)
        ),
        "Name the protected column with --group.": not settings.group,
        "An audit measures every row. Leave out --split-column.": settings.split_column,
        f"A gap in {settings.fairness} needs labels. Name them with --label.": (
            settings.fairness != "demographic-parity" and not settings.label
        ),
        "--answer-rate is for the rarest label. Name the labels with --label.": (
            settings.answer_rate and not settings.label
        ),
        "--cutoff is for a column of scores. Name it with --prediction.": (
            settings.cutoff is not None and not settings.prediction
        ),
        "A row is about one --person or stands for a --count of them. Give only one of the two.": (
            settings.count and settings.named_person
        ),
        "Give either --classifier or --prompt.": settings.classifier and settings.prompt,
        "--model and --swap need something to ask. Add --classifier or --prompt.": (
            (settings.model or settings.swap) and not settings.asks
        ),
    }
    for message, applies in faults.items():
        if applies:
            raise InputError(message)
