"""DuckDB connections, and the statements in `sql/`."""

from contextlib import suppress
from importlib import resources
from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection


def statement(name: str) -> str:
    """The text of `sql/NAME.sql`."""
    return (resources.files("fairjudge") / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def connect(path: Path | None = None, *, read_only: bool = False) -> Connection:
    connection = duckdb.connect(
        path or ":memory:",
        read_only=read_only,
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            # DuckDB 1.x rejects the files that 2.0 writes by default.
            "storage_compatibility_version": "v1.0.0",
        },
    )
    # In a notebook without ipywidgets DuckDB refuses this, and has no bar to show either.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def literal(text: object) -> str:
    """Quote text for where DuckDB takes no bound parameter, such as a view's definition."""
    return "'" + str(text).replace("'", "''") + "'"
