"""Predictions as the columns of a table."""

from fairjudge.model.answer_table import answer_columns

__all__ = ["answer_columns"]
