"""Building a query as a SQLGlot tree. A user's text only ever enters it as a literal or a name."""

from collections.abc import Iterable
from typing import Any

import sqlglot
from sqlglot import exp

from fairjudge.errors import InputError

Sql = exp.Expr
_ROW = "fairjudge_row"


def sql(template: str, *values: Any) -> Sql:
    """Parse DuckDB's SQL, and put `values` in the places of $1, $2 and so on."""
    by_place = {str(place): value for place, value in enumerate(values, 1)}
    return exp.replace_placeholders(sqlglot.parse_one(template, read="duckdb"), **by_place)


def case(branches: Iterable[tuple[Sql, Any]], otherwise: Any = None) -> Sql:
    """Give the value of the first branch whose condition holds."""
    ifs = [exp.If(this=when, true=exp.convert(then, copy=True)) for when, then in branches]
    default = exp.convert(otherwise, copy=True)
    return exp.Case(ifs=ifs, default=default) if ifs else default


def extract(text: Sql, pattern: str) -> Sql:
    """Give the pattern's one group, or NULL."""
    return sql("NULLIF(REGEXP_EXTRACT($1, $2, 1), '')", text, pattern)


class Query:
    """A SELECT from a table, whose intermediate results are computed once, in a chain of WITH."""

    def __init__(self) -> None:
        self._stages: dict[int, list[Sql]] = {}
        self._stage_of: dict[str, int] = {}

    def let(self, tree: Sql) -> Sql:
        """Compute an expression in the first stage that has all its inputs, and return its name."""
        inputs = [self._stage_of.get(column.name, 0) for column in tree.find_all(exp.Column)]
        name = f"fairjudge_{len(self._stage_of)}"
        self._stage_of[name] = max(inputs, default=0) + 1
        self._stages.setdefault(self._stage_of[name], []).append(tree.as_(name))
        return exp.column(name)

    def text(self, outputs: dict[str, Sql], table: str, dialect: str) -> str:
        """Write the query that gives `outputs`, and then the table's own columns."""
        parts = table.split(".")
        if len(parts) > 3 or not all(parts):
            raise InputError(f"--table {table} must be NAME, SCHEMA.NAME or CATALOG.SCHEMA.NAME.")
        names: list[Any] = [exp.to_identifier(part, quoted=True) for part in reversed(parts)]
        source = exp.table_(*names).as_(_ROW, table=True)
        own_columns = sql(f"* EXCLUDE ({', '.join(self._stage_of)})")
        if dialect == "postgres":  # It cannot exclude columns, so the row is carried whole.
            self._stages[1].append(exp.column(_ROW))
            own_columns = exp.Dot(this=exp.paren(_ROW), expression=exp.Star())
        query = exp.select(*(tree.as_(name) for name, tree in outputs.items()), own_columns)
        for number, stage in self._stages.items():
            select = exp.select("*", *stage).from_(source, copy=False)
            if dialect == "postgres":  # Or it would compute an expression again for each use.
                select.offset(0, copy=False)
            source = exp.table_(f"fairjudge_stage_{number}")
            query.with_(source.name, select, copy=False)
        query.from_(source, copy=False).transform(_for_dialect, dialect, copy=False)
        return query.sql(dialect, copy=False, pretty=True, max_text_width=10**9)


def _for_dialect(node: Sql, dialect: str) -> Sql:
    """Mend what SQLGlot does not translate, and refuse a text that would not stay as it is."""
    if dialect == "postgres" and isinstance(node, exp.RegexpExtract):
        return exp.Substring(this=node.this, start=node.expression)
    if isinstance(node, exp.Literal) and node.is_number and node.name.replace(".", "").isdigit():
        return exp.Literal.number(f"{node.name}e0") if "." in node.name else node  # Not a DECIMAL.
    # Spark puts a variable in place of ${name} before it parses a query.
    if "\0" in node.name or (dialect == "spark" and "${" in node.name):
        raise InputError(
            f"A query for {dialect} cannot hold the text {node.name!r}. Change it in the table."
        )
    return node
