"""The record stage writes its reports with `fairjudge.report.files`."""

from fairjudge.report.files import write_reports

__all__ = ["write_reports"]
