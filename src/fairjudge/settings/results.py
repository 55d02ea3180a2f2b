"""Settings for what a run leaves behind, and for refreshing it."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator

from fairjudge.settings.declaring import Role, Section, setting
from fairjudge.settings.field_types import AbsolutePath, AbsolutePlace, Cron, Text, none_or_listed
from fairjudge.settings.search import Rival


class TaskSettings(Section):
    """A task's name and schedule."""

    name: Text | None = setting(
        None,
        "the prompt's name in MLflow's registry",
        value="NAME",
        unset="the task file's or source's",
    )
    schedule: Cron | None = setting(
        None,
        "when a deployed task is refreshed: a cron expression, in UTC",
        Role.NO_RESULT,
        value="CRON",
    )

    @field_validator("name")
    @classmethod
    def _registry_name(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
            raise ValueError("should be up to 100 letters, digits, dots, dashes or underscores")
        return name


class RefreshSettings(TaskSettings):
    """Running unattended."""

    max_shrink: float = setting(
        0.05,
        "a refresh takes its source for half-written if it has lost more than this share of its "
        "rows",
        Role.NO_RESULT,
        value="X",
        ge=0,
        le=1,
    )
    approval: Literal["automatic", "manual"] = setting(
        "automatic",
        "manual leaves a challenger that passes the gate waiting for `fairjudge promote`",
        Role.SAFEGUARD,
    )
    min_gain: float = setting(
        0.0,
        "by how much a challenger must beat the champion, as in 0.01",
        Role.SAFEGUARD,
        value="X",
        ge=0,
        lt=1,
    )
    worker_wait: float = setting(
        600, "seconds that a deployed run waits for a worker to be online", Role.NO_RESULT, ge=0
    )


class PlaceSettings(Section):
    """Where files go."""

    workspace: AbsolutePlace = setting(
        Path("fairjudge-workspace"),
        "the folder or bucket for tables, caches and the default MLflow store",
        Role.NO_RESULT | Role.AT_LOAD | Role.IN_SHORT_HELP,
        value="DIR",
    )
    out: AbsolutePlace | None = setting(
        None,
        "the folder or bucket for this run's files",
        Role.NO_RESULT | Role.IN_SHORT_HELP,
        value="DIR",
        unset="WORKSPACE/runs/RUN_ID",
    )


class SwapSettings(Section):
    """The swap test."""

    flip_rows: int = setting(
        100,
        "rows to answer again with everything that tells their group swapped",
        ge=0,
    )
    swap: AbsolutePath | None = setting(
        None,
        "a table of further words to swap, such as Emily,Greg; blend and fair-logistic read them alike",
        value="FILE",
    )


class ResultSettings(SwapSettings, PlaceSettings):
    """Results."""

    compare: Annotated[tuple[Rival, ...], BeforeValidator(none_or_listed)] = setting(
        ("random", "zero-shot"),
        "methods, prompt files or earlier runs' folders to evaluate beside the chosen one, "
        "separated by commas, or none",
        Role.IN_RUN_HELP,
        value="A,B",
    )
    redact: bool = setting(False, "also write report-redacted.html, which holds no real row")
