"""The rows of a table or a query, through SQLAlchemy and the database's usual driver."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from fairjudge.addresses import MASK, in_full, missing_driver, scrubbed
from fairjudge.connectors.sources.statements import reading_statement
from fairjudge.connectors.tables.grid import MAX_CELLS, check_size, check_width, plain
from fairjudge.connectors.tables.layout import in_batches
from fairjudge.connectors.tables.typed import choose_table, value_text
from fairjudge.errors import InputError

_CONNECT_SECONDS = 20
_BATCHES_BEFORE_COUNTING = 20
_HAVE_READ_ONLY_TRANSACTIONS = ("postgresql", "mysql", "mariadb", "oracle")
_PACKAGES = {"MySQLdb": "mysqlclient", "mysql": "mysql-connector-python"}
"""The drivers whose package has another name than their module."""


class DatabaseRows:
    """The rows of the SQLite `file`, or else of the address `source`. Nothing is committed."""

    def __init__(
        self, source: str, file: Path | None, table: str | None, query: str | None
    ) -> None:
        self._source = source
        self._file = file
        self._table = table
        self._query = query
        self._have_floats: set[str] = set()
        self._have_text: set[str] = set()

    def batches(self) -> Iterator[pa.Table]:
        """Yield the rows as text, because SQLite lets each cell have a type of its own."""
        with connected(self._source, self._file) as connection:
            streaming = connection.execution_options(stream_results=True)
            if self._query:
                statement = reading_statement(self._query, connection.dialect.name)
                rows = streaming.execution_options(no_parameters=True).exec_driver_sql(statement)
            else:
                rows = streaming.execute(_whole_table(connection, self._source, self._table))
            names = list(rows.keys())
            check_width(self._source, len(names))
            texts = (list(map(self._text, names, row)) for row in rows)
            for number, batch in enumerate(in_batches(names, texts)):
                if number == _BATCHES_BEFORE_COUNTING and self._query and self._file:
                    self._check_length(connection, statement, len(names))
                yield batch

    def _check_length(self, connection: sa.Connection, statement: str, width: int) -> None:
        """Let SQLite count a long query's rows, as that is far quicker than reading to the limit."""
        most_rows = MAX_CELLS // width + 1
        counting = f"SELECT count(*) FROM (SELECT 1 FROM ({statement}\n) LIMIT {most_rows})"
        check_size(self._source, cells=width * connection.exec_driver_sql(counting).scalar_one())

    @property
    def float_columns(self) -> set[str]:
        """The columns that held floats, and otherwise only integers that a float can hold."""
        return self._have_floats - self._have_text

    def _text(self, column: str, value: Any) -> str:
        if value is None:
            return ""
        if isinstance(value, float):
            self._have_floats.add(column)
        elif type(value) is not int or abs(value) >= 2**53:
            self._have_text.add(column)
        if isinstance(value, datetime) and value.tzinfo:  # It comes in the session's time zone.
            return value_text(value.astimezone(UTC))
        return value_text(bytes(value) if isinstance(value, memoryview) else value)


@contextmanager
def connected(source: str, file: Path | None, *, to_write: bool = False) -> Iterator[sa.Connection]:
    """Open the SQLite `file`, or else the address `source`. No error shows a password."""
    address = source if file else in_full(source)
    try:
        engine = (
            _sqlite_engine(file, "rwc" if to_write else "ro") if file else _engine(source, address)
        )
        with engine.connect() as connection:
            if engine.dialect.name in _HAVE_READ_ONLY_TRANSACTIONS and not to_write:
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            if engine.dialect.driver == "psycopg":
                _read_endless_dates_as_text(connection.connection.driver_connection)
            yield connection
    except sa.exc.SQLAlchemyError as error:
        reason = scrubbed(str(getattr(error, "orig", None) or error), address).rstrip(".")
        # Without its cause, which may quote the password.
        action, detail = ("write to", "your rights") if to_write else ("read", "the query")
        raise InputError(
            f"Cannot {action} {source}: {reason}. Check the address, {detail} and that the database "
            "is running, then run the same command again."
        ) from None


def _sqlite_engine(file: Path, mode: str) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(f"{file.resolve().as_uri()}?mode={mode}", uri=True, timeout=60)

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)


def _engine(source: str, address: str) -> sa.Engine:
    try:
        url = sa.make_url(address)
        if "@" in (url.host or ""):
            raise ValueError
    except (ValueError, sa.exc.ArgumentError):
        raise InputError(
            f"{source} is not a database's address. Write it as postgresql://USER@HOST:PORT/NAME, "
            "and an @ in a password as %40."
        ) from None
    # A secret that another process kept to itself is left for the driver to find, as in PGPASSWORD.
    hidden = [name for name, value in url.query.items() if value == MASK]
    url = url.difference_update_query([*hidden, "table", "query"])
    if url.password == MASK:
        url = url._replace(password=None)
    is_postgres = url.drivername in ("postgres", "postgresql")
    if is_postgres:
        options = {"connect_timeout": str(_CONNECT_SECONDS), **url.query}
        url = url.set(drivername="postgresql+psycopg", query=options)
    try:
        return sa.create_engine(url, poolclass=sa.NullPool)
    except sa.exc.NoSuchModuleError:
        raise InputError(
            f"{source} is of an unknown kind. Use s3://, gs://, az://, https://, postgresql:// or "
            f"sqlite:///, or install SQLAlchemy's dialect for {url.drivername}."
        ) from None
    except ImportError as error:
        if is_postgres:
            raise missing_driver(source, "postgres") from None
        package = _PACKAGES.get(str(error.name), error.name)
        raise InputError(f"{source} needs a driver. Run: pip install {package}") from None


def _read_endless_dates_as_text(connection: Any) -> None:
    """PostgreSQL has dates that Python lacks, such as infinity."""
    import psycopg

    class DateOrText(psycopg.adapt.Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            usual_loader: Any = psycopg.adapters.get_loader(oid, self.format)
            self._load_date = usual_loader(oid, context).load

        def load(self, data: Any) -> Any:
            try:
                return self._load_date(data)
            except psycopg.DataError:
                return bytes(data).decode()

    for name in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(name, DateOrText)


def _whole_table(connection: sa.Connection, source: str, wanted: str | None) -> sa.Select[Any]:
    """Select a table's rows in the order of its key, because they have no order of their own."""
    catalog: Any = sa.inspect(connection)
    prefix = (wanted or "").rpartition(".")[0]
    schemas = [name for name in catalog.get_schema_names() if plain(name) == plain(prefix)]
    schema = prefix if prefix in schemas else next(iter(schemas), None)
    tables = [*catalog.get_table_names(schema), *catalog.get_view_names(schema)]
    if connection.dialect.name == "postgresql":
        tables += catalog.get_materialized_view_names(schema)
        tables += catalog.get_foreign_table_names(schema)
    names = {f"{schema}.{name}" if schema else name: name for name in sorted(tables)}
    if wanted not in names:
        wanted = choose_table(source, list(names), wanted, "table")
    key = catalog.get_pk_constraint(names[wanted], schema)["constrained_columns"]
    table = sa.table(names[wanted], schema=schema)
    return sa.select(sa.text("*")).select_from(table).order_by(*map(sa.column, key))
