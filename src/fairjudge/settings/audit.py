"""Settings for measuring answers that already exist, or that a classifier gives."""

from typing import Literal

from pydantic import FiniteFloat

from fairjudge.settings.data import SourceSetting, TableSettings
from fairjudge.settings.declaring import Section, setting
from fairjudge.settings.field_types import AbsolutePlace, Text
from fairjudge.settings.models import ModelSettings
from fairjudge.settings.prompt import OwnPromptSettings
from fairjudge.settings.results import PlaceSettings, SwapSettings, TaskSettings
from fairjudge.settings.search import GapSetting, LimitSettings


class AnswerSettings(Section):
    """The answers."""

    prediction: Text | None = setting(None, "the column of the answers or scores", value="COL")
    cutoff: FiniteFloat | Literal["median"] | None = setting(
        None, "a score above this number, or above the median, is selected", value="X"
    )
    count: Text | None = setting(
        None, "the column that says how many people a row stands for", value="COL"
    )
    by: Text | None = setting(
        None, "also give the figures for each period or segment in this column", value="COL"
    )
    min_share: float | None = setting(
        None,
        "list a category with a smaller share of the people, but do not compare it, as in 0.02",
        value="X",
        gt=0,
        lt=0.5,
    )


class AskingSettings(SwapSettings, ModelSettings, OwnPromptSettings):
    """Asking a classifier or a prompt."""

    classifier: AbsolutePlace | None = setting(
        None, "a run's folder, whose classifier answers the rows", value="DIR"
    )
    flip_rows: int = setting(1000, SwapSettings.model_fields["flip_rows"].description or "", ge=0)

    @property
    def asks(self) -> bool:
        return bool(self.classifier or self.prompt)


class AuditOptions(
    AskingSettings,
    PlaceSettings,
    TaskSettings,
    LimitSettings,
    GapSetting,
    TableSettings,
    AnswerSettings,
):
    """Every setting of an audit but the source."""


class AuditSettings(AuditOptions, SourceSetting):
    """Every setting of an audit."""


def is_audit(settings: dict[str, object]) -> bool:
    """Say whether a task file's settings describe an audit, and not a run."""
    return bool({"prediction", "classifier"} & settings.keys()) or (
        "prompt" in settings and "label" not in settings and "group" in settings
    )
