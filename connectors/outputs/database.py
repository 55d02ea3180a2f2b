"""Add answers to a table of a database, in one transaction."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import sqlalchemy as sa

from fairjudge.connectors.outputs.batches import Batch, as_table
from fairjudge.connectors.sources.databases import connected
from fairjudge.connectors.store.files import digest
from fairjudge.errors import InputError

_MARK = "made_by_fairjudge"
"""Begins the name of a constraint on our tables. Neither a copy nor a namesake inherits that."""
_ROWS_AT_ONCE = 10_000


class DatabaseTable:
    """A table that fairjudge made or is about to make."""

    def __init__(self, connection: sa.Connection, name: str) -> None:
        self._connection = connection
        self._title = name
        schema, _, self._name = name.rpartition(".")
        self._schema = schema or None
        self._table: sa.Table | None = None
        catalog = sa.inspect(connection)
        if catalog.has_table(self._name, self._schema):
            is_listed = self._name in catalog.get_table_names(self._schema)  # A view is not.
            checks = catalog.get_check_constraints(self._name, self._schema) if is_listed else []
            if not any(str(check["name"]).startswith(_MARK) for check in checks):
                raise InputError(
                    f"The table {name} was not made by fairjudge, so it is left alone. Name a new "
                    "table after ?table=."
                )
            self._table = sa.Table(
                self._name, sa.MetaData(), schema=self._schema, autoload_with=connection
            )

    def earlier_rows(self, names: list[str]) -> Iterator[pl.DataFrame]:
        if self._table is not None:
            query = sa.select(*self._columns(self._table, names))
            result = self._connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
            for rows in result.partitions():
                schema = dict.fromkeys(names, pl.String)
                yield pl.DataFrame(list(map(tuple, rows)), schema, orient="row")

    def add(self, batches: Iterable[Batch]) -> None:
        for answered in map(as_table, batches):
            if self._table is None:
                self._table = self._create(answered.schema)
            self._columns(self._table, answered.column_names)
            # A user's name may hold any character, so the values are bound under other names.
            keys = [f"value_{place}" for place in range(answered.num_columns)]
            values: dict[str, Any] = dict(
                zip(answered.column_names, map(sa.bindparam, keys), strict=True)
            )
            for rows in answered.rename_columns(keys).to_batches(_ROWS_AT_ONCE):
                self._connection.execute(self._table.insert().values(values), rows.to_pylist())

    def _columns(self, table: sa.Table, names: list[str]) -> list[sa.Column[str]]:
        if lacking := [name for name in names if name not in table.columns]:
            raise InputError(
                f"The table {self._title} has no column {lacking[0]}, so nothing was written. Give "
                "the columns and flags that it was made with, or name a new table."
            )
        return [table.columns[name] for name in names]

    def _create(self, schema: pa.Schema) -> sa.Table:
        longest = max(self._name, *schema.names, key=lambda name: len(name.encode()))
        if len(longest.encode()) > self._connection.dialect.max_identifier_length:
            raise InputError(f"The name {longest} is too long for this database. Shorten it.")
        types: dict[Any, Any] = {pa.int64(): sa.BigInteger(), pa.float64(): sa.Double()}
        columns = [sa.Column(field.name, types.get(field.type, sa.Text())) for field in schema]
        mark = sa.CheckConstraint("row_id >= 0", name=f"{_MARK}_{digest(self._name)[:8]}")
        table = sa.Table(self._name, sa.MetaData(), *columns, mark, schema=self._schema)
        table.create(self._connection)
        return table


@contextmanager
def locked_table(address: str, file: Path | None, name: str) -> Iterator[DatabaseTable]:
    """Keep other writers waiting, and commit if the block succeeds."""
    with connected(address, file, to_write=True) as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        if connection.dialect.name == "postgresql":
            key = sa.func.hashtext(f"fairjudge {name.rpartition('.')[2]}")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
        yield DatabaseTable(connection, name)
        connection.commit()
