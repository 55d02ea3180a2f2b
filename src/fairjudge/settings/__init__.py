"""A run's settings. Flags, task files, `fairjudge.run` and the flow's parameters all use them.

They are one flat model, made of a section for each subject. A function asks for the section it reads.
"""

from typing import Any, Literal

from pydantic import model_validator

from fairjudge.settings.data import DataSettings, SourceSetting, TableSettings
from fairjudge.settings.declaring import setting
from fairjudge.settings.methods import MethodSettings
from fairjudge.settings.models import ModelSettings
from fairjudge.settings.prompt import PromptSettings
from fairjudge.settings.results import RefreshSettings, ResultSettings

__all__ = ["Settings"]

FIT_DEFAULTS: dict[str, Any] = {
    "method": "blend",
    "template": "pattern",
    "hide_group": True,
    "compare": "none",
}
"""Those in which `fit` differs from `run`, and that depend on neither table nor machine."""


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

    defaults: Literal["run", "fit"] = setting(
        "run", "the command whose defaults hold for the settings that are not given"
    )

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_fit(cls, given: Any) -> Any:
        is_fit = isinstance(given, dict) and given.get("defaults") == "fit"
        return FIT_DEFAULTS | given if is_fit else given
