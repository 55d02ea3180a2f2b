"""The opening and the closing lines of `fit`, for a caller that knows the left-out columns."""

from fairjudge.documents import Inspection
from fairjudge.report.survey import describe_job
from fairjudge.report.terminal import describe_result as describe_fit
from fairjudge.settings import Settings

__all__ = ["describe_choices", "describe_fit"]


def describe_choices(settings: Settings, left_out: dict[str, str], found: Inspection) -> list[str]:
    inspection = found.copy()
    inspection.setdefault(
        "read_as",
        [
            {"column": name, "kind": "", "format": "", "left_out": why}
            for name, why in left_out.items()
        ],
    )
    return describe_job(settings, inspection)
