"""From new rows to what a saved classifier reads."""

from fairjudge.model.queries import Queries, new_rows_of, queries_for

__all__ = ["Queries", "new_rows_of", "queries_for"]
