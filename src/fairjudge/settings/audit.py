"""Settings for measuring answers that already exist."""

from pydantic import Field

from fairjudge.settings.data import SourceSetting, TableSettings
from fairjudge.settings.field_types import Text
from fairjudge.settings.results import PlaceSettings, TaskSettings
from fairjudge.settings.search import GapSetting, LimitSettings


class AuditOptions(PlaceSettings, TaskSettings, LimitSettings, GapSetting, TableSettings):
    """Every setting of an audit but the source."""

    prediction: Text | None = Field(default=None, description="the column of the answers")
    by: Text | None = Field(
        default=None, description="also give the figures for each period or segment in this column"
    )


class AuditSettings(AuditOptions, SourceSetting):
    """An audit's."""
