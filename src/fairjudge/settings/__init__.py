"""A run's settings. Flags, task files, `fairjudge.run` and the flow's parameters all use them.

They are one flat model, made of a section for each subject. A function asks for the section it reads.
"""

from fairjudge.settings.data import DataSettings, SourceSetting, TableSettings
from fairjudge.settings.methods import MethodSettings
from fairjudge.settings.models import ModelSettings
from fairjudge.settings.prompt import PromptSettings
from fairjudge.settings.results import RefreshSettings, ResultSettings

__all__ = ["Settings"]


# pydantic lists the fields of the last base first.
class Options(
    ResultSettings,
    RefreshSettings,
    MethodSettings,
    ModelSettings,
    PromptSettings,
    TableSettings,
    DataSettings,
):
    """Every setting but the source."""


class Settings(Options, SourceSetting):
    """Paths are made absolute, so the settings mean the same in any working directory."""
