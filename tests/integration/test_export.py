"""The exported query, run in DuckDB and in PostgreSQL, against `predict` on the same table."""

import json
import re
import sys
import unicodedata
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from psycopg.sql import SQL, Identifier
from sqlglot import exp

from fairjudge import InputError
from fairjudge.classifier import Classifier
from fairjudge.cli import main
from fairjudge.export.cells import PLAIN_CHARACTERS
from fairjudge.export.query import scoring_query
from fairjudge.model.file import SavedClassifier
from tests.support import every_format, saved
from tests.support.every_format import AWKWARD, fitted
from tests.support.in_memory import fit

TABLE = 'New "rows"; --'
TYPES = {
    "age": "INTEGER",
    "pay": "DECIMAL(12, 2)",
    "rate": "FLOAT8",
    "balance": "FLOAT8",
    "weight": "FLOAT4",
    "joined": "DATE",
    "seen": "TIMESTAMP",
    "born": "TIMESTAMP",
    "hour": "TIME",
    "zip": "BIGINT",
    "plan": "FLOAT8",
    "code": "FLOAT8",
    "insured": "BOOLEAN",
}


class Warehouse:
    """It holds one table, whose columns are text unless `types` says otherwise."""

    def __init__(self, dialect, address):
        self.dialect = dialect
        self.address = address

    def _connect(self):
        return (duckdb if self.dialect == "duckdb" else psycopg).connect(self.address)

    def store(self, rows, types={}):  # noqa: B006
        rows = rows.astype(object).where(rows.notna(), None).assign(id=range(len(rows)))
        types = {"id": "INTEGER PRIMARY KEY", **types}
        table = Identifier(TABLE).as_string()
        columns = [f"{Identifier(name).as_string()} {types.get(name, 'TEXT')}" for name in rows]
        with self._connect() as connection:
            connection.execute(f"DROP TABLE IF EXISTS {table}")
            connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            if self.dialect == "duckdb":
                connection.execute(f"INSERT INTO {table} FROM rows")
                return
            with connection.cursor().copy(SQL(f"COPY {table} FROM STDIN")) as copy:
                for row in rows.itertuples(index=False):
                    copy.write_row(row)

    def run(self, query):
        with self._connect() as connection:
            cursor = connection.execute(query)
            found = pd.DataFrame(cursor.fetchall(), columns=[c[0] for c in cursor.description])
        return found.sort_values("id", ignore_index=True)

    def answers(self, classifier):
        """Give those of the exported query, and those of `predict`."""
        found = self.run(exported(classifier.model_dump_json(), self.dialect))
        return found, Classifier(classifier, table=TABLE).predict(self.address)


@cache
def exported(classifier_json, dialect):
    return scoring_query(SavedClassifier.model_validate_json(classifier_json), TABLE, dialect)


@pytest.fixture(params=["duckdb", "postgres"])
def warehouse(request, tmp_path):
    if request.param == "duckdb":
        return Warehouse("duckdb", str(tmp_path / "bank.duckdb"))
    return Warehouse("postgres", request.getfixturevalue("postgres").address)


def assert_same(found, expected):
    assert found["answer"].fillna("").tolist() == expected["answer"].fillna("").tolist()
    for name in ("score", "probability"):
        np.testing.assert_allclose(found[name].astype(float), expected[name], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "kind",
    ["blend", *(pytest.param(k, marks=pytest.mark.slow) for k in ("logistic", "three labels"))],
)
def test_text_columns_get_the_answers_of_predict(warehouse, kind):
    warehouse.store(every_format.new_rows())
    found, expected = warehouse.answers(fitted(kind))
    assert_same(found, expected)
    assert set(found["answer"].dropna()) == set(fitted(kind).labels)
    assert found["answer"].isna().sum() > 100
    assert found["answer_note"].notna().tolist() == found["answer"].isna().tolist()


def test_typed_columns_get_the_answers_of_predict(warehouse):
    rows = every_format.table(200, 2)
    for name in ("pay", "balance", "weight"):
        rows[name] = rows[name].str.replace("(", "-").str.replace(r"[^\d.-]", "", regex=True)
    rows["joined"] = pd.to_datetime(rows["joined"], dayfirst=True).astype(str)
    rows["born"] = pd.to_datetime(rows["born"], format="%d-%b-%y").astype(str)
    rows["rate"] = rows["rate"].where(rows.index != 3, "NaN")
    for row, name in enumerate(TYPES, 10):
        rows.loc[row, name] = None
    rows.loc[30:32, "balance"] = ["1e-7", "1e300", "Infinity"]
    warehouse.store(rows, TYPES)
    found, expected = warehouse.answers(fitted("blend"))
    assert_same(found, expected)
    assert found["answer"].notna().sum() > 150


def test_a_mistyped_value_gets_the_answer_of_predict_or_a_note_and_none(warehouse):
    warehouse.store(every_format.mistyped_rows(seed=0, count=80))
    found, expected = warehouse.answers(fitted("blend"))
    is_answered = found["answer"].notna()
    assert_same(found[is_answered], expected[is_answered])
    assert found["answer_note"][~is_answered].notna().all()
    assert is_answered.sum() > 0.7 * expected["answer"].notna().sum()


def test_a_list_that_the_database_spells_in_its_own_way_is_not_taken_for_unseen(warehouse):
    rows = every_format.table(5, 2)
    rows["tags"] = "[a]" if warehouse.dialect == "duckdb" else "{a}"
    warehouse.store(rows, {"tags": "TEXT[]"})
    found, _ = warehouse.answers(fitted("blend"))
    assert found["answer_note"].str.startswith("tags ").all()


def test_decimal_commas_of_the_runs_file_are_read(warehouse, tmp_path):
    rows = every_format.table(300, 0)[["rate", "age", "sex", "repaid"]]
    rows["rate"] = [f"{float(rate):.2f}".replace(".", ",") for rate in rows["rate"]]
    rows.to_csv(tmp_path / "rows.csv", sep=";", index=False)
    classifier = fit(
        tmp_path / "rows.csv", label="repaid", group="sex", positive="it's repaid"
    ).saved
    warehouse.store(rows[:6].assign(rate=["3,25", "3.25", "3,250", "3", "1.234,5", "3,2,5"]))
    found, expected = warehouse.answers(classifier)
    assert_same(found, expected)
    assert found["answer"].notna().tolist() == [True] * 4 + [False] * 2


def test_the_tables_own_columns_follow_the_answers(warehouse):
    rows = every_format.table(3, 2)
    warehouse.store(rows)
    found, _ = warehouse.answers(fitted("blend"))
    assert list(found) == ["answer", "score", "probability", "answer_note", *rows, "id"]
    assert found[AWKWARD].tolist() == rows[AWKWARD].tolist()


def test_users_texts_stay_text_for_spark():
    [tree] = sqlglot.parse(scoring_query(fitted("blend"), TABLE, "spark"), read="spark")
    texts = {literal.name for literal in tree.find_all(exp.Literal)}
    assert texts >= {*every_format.HOMES, *fitted("blend").labels}
    assert {name.name for name in tree.find_all(exp.Identifier)} >= {AWKWARD, TABLE}


def test_plain_characters_are_changed_by_nothing_but_their_own_lower_case():
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    plain = "".join(re.findall(f"[{PLAIN_CHARACTERS}]", everything))
    assert unicodedata.normalize("NFKC", plain) == plain
    assert [c for c in plain if f"a{c}".lower()[1:] != c and f"a{c}".lower()[1:].upper() != c] == []
    assert [c for c in plain if f"a{c}".lower()[1:] != c.lower()] == []


def small_fit(**columns):
    rows = every_format.table(300, 0)
    repaid = np.where(rows["age"].astype(int) + rows.index % 15 > 52, "yes", "no")
    return fit(
        rows[["age", "sex"]].assign(repaid=repaid, **columns), label="repaid", group="sex"
    ).saved


def test_the_command_prints_a_query_that_leaves_a_column_named_score_alone(tmp_path, capsys):
    small_fit(Score=np.arange(300) % 7).write(tmp_path)
    assert main(["export", str(tmp_path), "--sql", "duckdb", "--table", "main.t"]) == 0
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 60 AS age, 3 AS score")
        [row] = connection.sql(capsys.readouterr().out).to_arrow_table().to_pylist()
    assert row["predicted_answer"] == "yes"
    assert row["score"] == 3


def test_free_text_is_refused():
    notes = [f"clerk {n % 100}" for n in range(300)]
    with pytest.raises(InputError, match="note is free text"):
        scoring_query(small_fit(note=notes), "t", "duckdb")


def test_a_text_in_which_spark_would_put_a_variable_is_refused():
    with pytest.raises(InputError, match="A query for spark cannot"):
        scoring_query(small_fit(home=["${env:HOME}", "own"] * 150), "t", "spark")


@pytest.mark.parametrize("write", [saved.with_prompt, saved.with_head])
def test_a_classifier_that_needs_a_model_is_refused(write, tmp_path, capsys):
    assert main(["export", str(write(tmp_path)), "--sql", "duckdb", "--table", "t"]) == 2
    printed = capsys.readouterr()
    assert "needs its model for each row" in printed.err
    assert printed.out == ""


def test_an_unusable_classifier_is_exported_only_anyway(tmp_path, capsys):
    small_fit().model_copy(update={"fault": "is no better than a guess"}).write(tmp_path)
    command = ["export", str(tmp_path), "--sql", "postgres", "--table", "t", "--json"]
    assert main(command) == 2
    assert "is no better than a guess" in capsys.readouterr().err
    assert main([*command, "--anyway"]) == 0
    assert json.loads(capsys.readouterr().out)["sql"].startswith("WITH ")
