"""Columns that would put names, e-mail addresses or phone numbers into a prompt."""

from fairjudge.table.personal_details import personal_details_warning

__all__ = ["personal_details_warning"]
