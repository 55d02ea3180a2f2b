"""`predict --out` to Parquet, a folder, a bucket and a database."""

import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from upath import UPath

from fairjudge.cli import main
from fairjudge.connectors.outputs import database
from fairjudge.connectors.outputs.batches import are_new
from tests.support import loans, saved
from tests.support.services import PASSWORD

ROWS = loans.with_column("Loan %(id)s :n", lambda n, row: f"A{n}", loans.table(90))
SQLITE = "sqlite:///bank.sqlite?table=decisions"


@pytest.fixture(autouse=True)
def _run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved.with_prompt(Path("run"))


def predict(rows, out, *flags):
    loans.write_csv(Path("rows.csv"), rows)
    return main(["predict", "run", "rows.csv", "--out", out, *flags])


def in_sqlite(statement):
    with closing(sqlite3.connect("bank.sqlite")) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture(params=["sqlite", "postgres", "folder", "bucket"])
def growing(request, tmp_path):
    """An output that keeps earlier days, and a function that reads it without fairjudge."""
    if request.param == "sqlite":
        return SQLITE, lambda: pd.read_sql_table("decisions", "sqlite:///bank.sqlite")
    if request.param == "postgres":
        address = request.getfixturevalue("postgres").address
        table = f"Decisions; {tmp_path.name[-20:]}"
        driver = address.replace("://", "+psycopg://")
        return f"{address}?table=public.{table}", lambda: pd.read_sql_table(table, driver)
    out = "decisions" if request.param == "folder" else f"{request.getfixturevalue('bucket')}/d/"
    return out, lambda: pd.concat(pd.read_parquet(f.open("rb")) for f in UPath(out).iterdir())


def test_each_day_is_added_once_with_the_columns_and_answers_of_the_csv(growing, capsys):
    out, read = growing
    header, *rows = ROWS
    for day in (rows[:40], rows[:40], rows[39::-1], rows[30:60], rows):
        assert predict([header, *day], out) == 0
    assert predict(ROWS, "all.csv") == 0
    expected = pd.read_csv("all.csv", dtype=str, encoding="utf-8-sig").set_index(
        header[-1], drop=False
    )
    found = read()
    assert list(found) == list(expected)
    assert Counter(found[header[-1]]) == Counter(expected.index)
    expected = expected.loc[found[header[-1]]]
    assert list(found["score"]) == list(expected["score"].map(float))
    assert list(found["zip"]) == list(expected["zip"])
    assert "=1+1" in list(found["note"])
    assert PASSWORD not in capsys.readouterr().err


def test_rows_with_another_column_are_refused_and_nothing_changes(growing, capsys):
    out, read = growing
    assert predict(ROWS[:41], out) == 0
    assert predict(loans.with_column("branch", lambda n, row: "x", ROWS), out) == 2
    assert "has no column branch" in capsys.readouterr().err
    assert len(read()) == 40


def test_a_write_that_fails_half_way_leaves_nothing(monkeypatch):
    as_table = database.as_table
    calls = []

    def failing(batch):
        calls.append(batch)
        if len(calls) == 3:
            raise OSError("power cut")
        return as_table(batch)

    monkeypatch.setattr("fairjudge.prediction_parts.PART_ROWS", 20)
    monkeypatch.setattr(database, "as_table", failing)
    assert predict(ROWS, SQLITE) == 1
    assert in_sqlite("SELECT name FROM sqlite_master") == []
    assert predict(ROWS, SQLITE) == 0
    assert in_sqlite("SELECT count(*) FROM decisions") == [(90,)]


@pytest.mark.parametrize("name", ["copy", "COPY", "shown"])
def test_a_table_of_the_users_is_left_alone_even_with_our_columns(name, capsys):
    assert predict(ROWS[:41], SQLITE) == 0
    in_sqlite("CREATE TABLE copy AS SELECT * FROM decisions")
    in_sqlite("CREATE VIEW shown AS SELECT * FROM decisions")
    assert predict(ROWS, f"sqlite:///bank.sqlite?table={name}") == 2
    assert "was not made by fairjudge" in capsys.readouterr().err
    assert in_sqlite("SELECT count(*) FROM copy") == [(40,)]


def test_a_parquet_file_is_replaced_only_if_predict_wrote_it(capsys):
    assert predict(ROWS, "answers.parquet") == 0
    assert predict(ROWS[:11], "answers.parquet") == 0
    assert pq.read_table("answers.parquet")["row_id"].to_pylist() == list(range(10))
    pq.write_table(loans.arrow(ROWS), "own.parquet")
    assert predict(ROWS, "own.parquet") == 2
    assert "predict did not write" in capsys.readouterr().err
    assert pq.read_table("own.parquet") == loans.arrow(ROWS)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("sqlite:///bank.sqlite", "names no table"),
        ("sqlite:///rows.csv?table=t", "not a database"),
        ("bank.sqlite", "must name a .csv or .parquet file"),
        (f"postgresql://ann:{PASSWORD}@127.0.0.1/db", "names no table"),
    ],
)
def test_an_output_that_cannot_be_used_is_refused_without_its_password(out, message, capsys):
    assert predict(ROWS, out) == 2
    said = capsys.readouterr().err
    assert message in said
    assert PASSWORD not in said


def test_a_wrong_password_is_not_shown(postgres, capsys):
    assert predict(ROWS, f"{postgres.address.replace(PASSWORD, 'wrong-Pw')}?table=t") == 2
    said = capsys.readouterr().err
    assert "Cannot write to" in said
    assert "wrong-Pw" not in said


def test_without_an_id_equal_rows_of_another_day_are_other_people():
    rng = np.random.default_rng(0)
    monday, tuesday = (pl.DataFrame(rng.integers(0, 9, (200, 3))) for _ in range(2))
    assert are_new(tuesday, [monday]).all()
    assert not are_new(tuesday.reverse(), [monday, tuesday]).any()
    assert list(are_new(pl.concat([monday, tuesday]), [monday])) == [False] * 200 + [True] * 200


def test_a_row_is_known_again_when_its_column_has_gained_fractions():
    rows = pl.DataFrame({"rate": ["3.0", "30.0", "2.5"]})
    assert list(are_new(rows, [pl.DataFrame({"rate": ["3", "2.50"]})])) == [False, True, False]
