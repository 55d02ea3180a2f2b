"""A user's `--query` may only read."""

import re

from fairjudge.errors import InputError

# Comments, strings and quoted names, whose words mean nothing to the database.
_QUOTED = re.compile(
    r"""--[^\r\n]* | /\*(?:(?!/\*).)*?\*/ | (?<![\w$])\$(\w*)\$.*?\$\1\$ | \[[\w ]*\]
    | (?<![\w$])[eE]'(?:\\.|''|[^'\\])*+' | '[^']*' | "[^"]*" | `[^`]*`""",
    re.S | re.X,
)
_QUOTED_IN_MYSQL = re.compile(
    r"""(?:--(?=\s)|\#)[^\n]* | /\*(?!M?!).*?\*/
    | '(?:\\.|[^'\\])*+' | "(?:\\.|[^"\\])*+" | `[^`]*`""",
    re.S | re.X,
)
_READING = re.compile(r"[\s(]*(SELECT|WITH|VALUES)\b", re.I)
# A comment within a comment is left over as /*, and databases disagree on where it ends.
_WRITING = re.compile(r"/\*|(?<![\w.])(INSERT|UPDATE|DELETE|MERGE|INTO)\b(?!\()", re.I)


def reading_statement(query: str, dialect: str = "") -> str:
    """Return the query as written, up to its semicolon, if it is one statement that reads."""
    quoted = _QUOTED_IN_MYSQL if dialect in ("mysql", "mariadb") else _QUOTED
    code = quoted.sub(lambda match: " " * len(match[0]), query)
    statement, _, rest = code.partition(";")
    if not _READING.match(statement) or _WRITING.search(statement) or rest.strip("; \t\r\n"):
        raise InputError("--query may only read. Give one SELECT statement.")
    return query[: len(statement)]
