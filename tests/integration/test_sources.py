"""The same rows read alike from a file, a folder, a bucket, the web and a database."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from sqlalchemy.dialects import oracle
from upath import UPath

from fairjudge import InputError, Settings
from fairjudge.connectors.sources import databases
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.sources.source import Source, source_of, unlabelled_of
from fairjudge.connectors.tables import layout
from tests.support import loans
from tests.support.server import eventually, serve
from tests.support.services import PASSWORD

# The file is the reference: every other source must give this text.
TEXT = [
    line.split(",")
    for line in (
        "id,price,tiny,day,seen,share,ok,50% note",
        "9007199254740993,12.50,0.00000001,2026-01-31,2026-01-31 23:30:00+00:00,0.1,true,it's",
        "9223372036854775807,,0.00000000,,,2.0,false,",
    )
]
DAY, LATE = date(2026, 1, 31), datetime(2026, 1, 31, 23, 30, tzinfo=UTC)
TYPED = [
    (2**53 + 1, Decimal("12.50"), Decimal("1E-8"), DAY, LATE, 0.1, True, "it's"),
    (2**63 - 1, None, Decimal("0E-8"), None, None, 2.0, False, None),
]


def grid_at(address, **options):
    return Source(Settings(source=address).source, **options).read([])


def text_of(address, **options):
    grid = grid_at(address, **options)
    columns = (cells.fill_null("").to_pylist() for cells in grid.cells)
    return [grid.names, *map(list, zip(*columns, strict=True))]


def sqlite_of(file, **tables):
    with closing(sqlite3.connect(file)) as connection, connection:
        for name, (header, *rows) in tables.items():
            connection.execute(f"CREATE TABLE {name} ({', '.join(header)})")
            marks = ", ".join("?" * len(header))
            connection.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
    return file


def test_decimals_dates_nulls_and_big_integers_read_as_in_a_file(postgres, bucket):
    postgres.execute(
        'CREATE SCHEMA "Risk"; CREATE TABLE "Risk"."ty%ped" (id bigint PRIMARY KEY, price numeric,'
        ' tiny numeric(9, 8), day date, seen timestamptz, share float8, ok bool, "50% note" text)'
    )
    postgres.execute(f'INSERT INTO "Risk"."ty%%ped" VALUES ({", ".join(["%s"] * 8)})', TYPED[::-1])
    for number, row in enumerate(TYPED):
        with UPath(f"{bucket}/typed/part-{number}.parquet").open("wb") as file:
            pq.write_table(pa.Table.from_pylist([dict(zip(TEXT[0], row, strict=True))]), file)
    query = "SELECT * FROM \"Risk\".\"ty%ped\" WHERE id::text LIKE '9%' AND ':a' > '' ORDER BY id;"
    assert text_of(postgres.address, table="Risk.ty%ped") == TEXT
    assert text_of(postgres.address, query=query) == TEXT
    assert text_of(f"{bucket}/typed") == text_of(f"{bucket}/typed/*.parquet") == TEXT


def test_a_file_a_query_and_a_bucket_have_the_same_digest(tmp_path, bucket):
    rows = loans.table(50)
    file = loans.write_csv(tmp_path / "loans.csv", rows)
    UPath(f"{bucket}/loans.csv").write_bytes(file.read_bytes())
    database = f"sqlite:///{sqlite_of(tmp_path / 'l.db', loans=rows)}"
    digest = grid_at(file).digest()
    assert grid_at(database, query="SELECT * FROM loans").digest() == digest
    assert grid_at(f"{bucket}/loans.csv").digest() == digest
    assert grid_at(f"{bucket}/loans.csv".replace("s3:", "s3a:")).digest() == digest


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partitions_are_columns_and_the_digest_can_ignore_the_order(tmp_path, kind):
    header, *rows = loans.table()
    order = [*(name for name in header if name != "region"), "region"]
    table = loans.arrow([header, *rows]).select(order)
    ds.write_dataset(
        table, tmp_path / "loans", format=kind, partitioning=["region"], partitioning_flavor="hive"
    )
    for litter in ("_SUCCESS", ".part.csv", "README.md", "_temporary/part.csv"):
        (tmp_path / "loans" / litter).parent.mkdir(exist_ok=True)
        (tmp_path / "loans" / litter).write_text("x")
    pq.write_table(table, tmp_path / "whole.parquet")
    whole = grid_at(tmp_path / "whole.parquet")
    for name in ("loans", f"loans/*/*.{kind}"):
        assert grid_at(tmp_path / name).digest() != whole.digest()
        assert grid_at(tmp_path / name).digest_in_any_order() == whole.digest_in_any_order()


def test_numbers_are_spelled_by_the_whole_column_and_empty_parts_are_passed_over(tmp_path):
    for name, lines in {"2": "a;b\n1,250;x\n", "10": "B;A\ny;2,5\n", "3": "a;b\n"}.items():
        (tmp_path / f"{name}.csv").write_text(lines)
    assert text_of(tmp_path) == [["a", "b"], ["1.250", "x"], ["2.5", "y"]]
    (tmp_path / "4.csv").write_text("a;c\n1;2\n")
    with pytest.raises(InputError, match=r"4\.csv has no column b, unlike the first"):
        text_of(tmp_path)


def test_every_file_of_a_folder_is_read_once_or_refused_by_name(tmp_path):
    folder = tmp_path / "loans"
    (folder / "2026").mkdir(parents=True)
    (tmp_path / "archive").mkdir()
    loans.write_csv(folder / "2026" / "jan.csv", [["a", "b"], ["csv", "1"]])
    loans.write_csv(tmp_path / "archive" / "dec.csv", [["a", "b"], ["linked", "1"]])
    pq.write_table(pa.table({"a": ["parquet"], "b": [1]}), folder / "000000_0")
    loans.FORMS["xlsx"](folder / "mar.xlsx", [["a", "b"], ["xlsx", "1"]])
    (folder / "~$mar.xlsx").write_bytes(b"\x05Ann\0")
    (folder / "old").symlink_to(tmp_path / "archive")
    (folder / "latest").symlink_to(folder / "2026")
    assert [a for a, _ in text_of(folder)[1:]] == ["parquet", "csv", "xlsx", "linked"]
    assert text_of(folder / "**/*.csv")[1:] == [["csv", "1"], ["linked", "1"]]
    (folder / "other.dat").write_text("c\n1\n")
    with pytest.raises(InputError, match=r"other\.dat has no column a"):
        text_of(folder)


@pytest.mark.parametrize(
    ("log", "is_local"),
    [
        ("_delta_log/0.json", True),
        ("_delta_log/0.json", False),
        (".hoodie/a", True),
        ("metadata/v1.metadata.json", True),
    ],
)
def test_files_below_a_tables_log_are_refused(tmp_path, bucket, log, is_local):
    lake = tmp_path if is_local else UPath(bucket)
    for name in (log, "year=2026/0.csv"):
        if is_local:
            (lake / "t" / name).parent.mkdir(parents=True)
        (lake / "t" / name).write_text("a\n1\n")
    for address in ("t", "t/**/*.csv", "t/year=2026", "*/*/*.csv"):
        with pytest.raises(InputError, match="Delta, Hudi or Iceberg"):
            text_of(f"{lake}".rstrip("/") + f"/{address}")


def test_a_job_parses_and_hashes_its_source_once(tmp_path):
    file = loans.write_csv(tmp_path / "l.csv", [["a", "y"], ["1", "no"]])
    source = Source(str(file))
    with opening_once() as opened:
        grid = source.read(["a", "y"])
        digest = source.snapshot(opened).content_digest()
        loans.write_csv(file, [["a", "y"], ["2", "no"]])
        assert source.read(["Y"]) is grid
        assert source.snapshot(opened).content_digest() == digest
    with opening_once() as opened:
        assert source.snapshot(opened).content_digest() != digest


def test_a_worker_reads_the_copy_that_came_with_its_job(tmp_path):
    file = sqlite_of(tmp_path / "l.db", t=[["a"], [1.5], [2]])
    source = Source(str(file), table="t")
    with opening_once() as opened:
        source.send(opened, tmp_path / "sent")
    file.unlink()
    with opening_once(str(tmp_path / "sent")):
        assert source.read([]).columns["a"].to_pylist() == ["1.5", "2.0"]


def test_table_names_the_rows_of_whichever_source_is_a_database(tmp_path):
    file = sqlite_of(tmp_path / "l.db", old=[["a"], ["1"]], new=[["a"], ["2"]])
    both = Settings(source=file, table="old", unlabelled=f"sqlite:///{file}?table=new")
    assert source_of(both).read([]).columns["a"].to_pylist() == ["1"]
    assert unlabelled_of(both).read([]).columns["a"].to_pylist() == ["2"]
    one = Settings(source=tmp_path / "l.csv", table="new", unlabelled=file)
    assert source_of(one).table is None
    assert unlabelled_of(one).table == "new"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 1, 2.5], ["1.0", "2.0", "1.0", "2.5"]),
        ([1.0, 2.0, 1.0, "n/a"], ["1.0", "2.0", "1.0", "n/a"]),
        ([1, None, 1.0, 2.0], ["1", "", "1", "2"]),
    ],
)
def test_a_number_is_spelled_alike_in_every_batch(tmp_path, monkeypatch, values, expected):
    monkeypatch.setattr(layout, "_CHUNK_ROWS", 2)
    file = sqlite_of(tmp_path / "l.db", t=[["a"], *([value] for value in values)])
    assert [cell for [cell] in text_of(file)[1:]] == expected


def test_postgresql_gets_a_query_as_it_was_written(postgres):
    query = f"SELECT 6 # 3 AS a, '\\' AS b WHERE 5 IN {tuple(range(12_000))} -- all"
    assert text_of(postgres.address, query=query) == [["a", "b"], ["5", "\\"]]


def test_foreign_tables_and_endless_dates(postgres):
    postgres.execute(
        "CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw; CREATE "
        "FOREIGN TABLE leases (ends date, seen timestamptz) SERVER files "
        "OPTIONS (program 'echo infinity,-infinity; echo 2026-01-31,', format 'csv')"
    )
    rows = text_of(postgres.address, table="PUBLIC.LEASES")[1:]
    assert rows == [["infinity", "-infinity"], ["2026-01-31", ""]]


def test_oracles_upper_case_names_are_not_quoted(monkeypatch):
    catalog = Mock()  # SQLAlchemy gives Oracle's names in lower case.
    catalog.get_schema_names.return_value = ["risk"]
    catalog.get_table_names.return_value = ["loans"]
    catalog.get_view_names.return_value = []
    catalog.get_pk_constraint.return_value = {"constrained_columns": ["id"]}
    monkeypatch.setattr(databases.sa, "inspect", lambda connection: catalog)
    statement = databases._whole_table(Mock(), "oracle://db", "RISK.LOANS")
    sent = str(statement.compile(dialect=oracle.dialect()))
    assert " ".join(sent.split()) == "SELECT * FROM risk.loans ORDER BY id"


def test_a_password_in_a_variable_needs_no_escaping(postgres, monkeypatch):
    postgres.execute("CREATE ROLE bob LOGIN PASSWORD 'p%41@ss/w'")
    monkeypatch.setenv("PW", "p%41@ss/w")
    address = postgres.address.replace(f"ann:{PASSWORD}", "bob:${PW}")
    assert text_of(address, query="SELECT current_user AS who") == [["who"], ["bob"]]


def test_a_query_with_huge_cells_is_refused_from_its_first_rows(tmp_path):
    endless = "WITH RECURSIVE n(a) AS (VALUES (1) UNION ALL SELECT a + 1 FROM n)"
    file = sqlite_of(tmp_path / "l.db", t=[["a"]])
    source = Source(str(file), query=f"{endless} SELECT hex(zeroblob(500000)) AS b FROM n")
    with pytest.raises(InputError, match="limit of 100,000 characters"):
        list(source.blocks([]))


def test_a_query_can_only_read(postgres, tmp_path):
    postgres.execute(
        "CREATE TABLE kept AS SELECT 1 AS a; CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS "
        "'DELETE FROM kept RETURNING a'"
    )
    with pytest.raises(InputError, match="read-only transaction"):
        text_of(postgres.address, query="SELECT wipe()")
    assert postgres.execute("SELECT a FROM kept") == [(1,)]
    with duckdb.connect(tmp_path / "l.duckdb") as connection:
        connection.execute("CREATE TABLE t AS SELECT 1.50 AS a")
    assert text_of(tmp_path / "l.duckdb", query="SELECT a FROM t") == [["a"], ["1.50"]]
    with pytest.raises(InputError, match="does not exist"):
        text_of(f"sqlite:///{tmp_path}/typo.db")
    assert not (tmp_path / "typo.db").exists()


def test_the_limits_hold_before_all_is_fetched(postgres, bucket, monkeypatch):
    monkeypatch.setattr("fairjudge.connectors.tables.grid.MAX_BYTES", 10**5)
    UPath(f"{bucket}/big.csv").write_bytes(b"a\n" * 10**5)
    endless = "WITH RECURSIVE n(a) AS (VALUES (1) UNION ALL SELECT a + 1 FROM n) SELECT a FROM n"
    with serve(lambda *_: (200, {}, b"a\n" * 10**5)) as url:
        for address, query in {
            postgres.address: endless,
            f"{bucket}/big.csv": None,
            url: None,
        }.items():
            with pytest.raises(InputError, match="which is the limit"):
                text_of(address, query=query)


def test_a_signed_address_is_used_and_never_shown():
    def answer(path, *_):
        is_signed = path == f"/loans.csv?sig={PASSWORD}"
        return (200, {}, b"a\n1\n") if is_signed else (403, {}, b"")

    with serve(answer) as url:
        grid = grid_at(f"{url}/loans.csv?sig={PASSWORD}")
        with pytest.raises(InputError, match="403") as caught:
            grid_at(f"{url}/loans.csv?old={PASSWORD}")
    assert grid.columns["a"].to_pylist() == ["1"]
    assert PASSWORD not in f"{grid.source} {caught.value}"


def test_each_fault_names_its_cause_and_no_password(postgres, bucket, tmp_path):
    file = sqlite_of(tmp_path / "l.db", a=[["x"], ["1"]], b=[["x"]])
    with serve(lambda *_: (200, {}, b"<!DOCTYPE html><p>Sign in")) as url:
        cases = [
            (postgres.address.replace("@", "x@"), {"table": "t"}, "authentication failed"),
            (postgres.address.replace("@", "@x@"), {"table": "t"}, "%40"),
            (postgres.address, {"query": "SELECT nothing"}, '"nothing" does not exist'),
            (postgres.address, {"query": "SELECT 1 a, 2 a"}, "two columns named a"),
            (postgres.address.replace("postgresql", "mysql"), {}, "pip install mysqlclient"),
            (postgres.address.replace("postgresql", "gopher"), {}, "unknown kind"),
            (file, {}, "Name one with --table: a, b"),
            (file, {"table": "b"}, "gives no rows"),
            (file, {"table": "a", "query": "SELECT 1"}, "either --table or --query"),
            (loans.write_csv(tmp_path / "l.csv", TEXT), {"query": "SELECT 1"}, "not a database"),
            (f"{bucket}/none.csv", {}, "does not exist"),
            (url, {}, "gives a web page"),
        ]
        for address, options, cause in cases:
            with pytest.raises(InputError, match=cause) as caught:
                text_of(address, **options)
            assert PASSWORD not in f"{caught.value} {caught.value.__cause__}"


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(InputError, match=r"\[gcs\]"):
        text_of("gs://team/loans.csv")


def test_duckdb_refuses_huge_cells_from_its_first_rows(tmp_path):
    duckdb.connect(tmp_path / "l.duckdb").close()
    query = "SELECT repeat(range::text, 1000000) AS b FROM range(5000)"
    with pytest.raises(InputError, match="longer than the limit of 100,000 characters"):
        list(Source(str(tmp_path / "l.duckdb"), query=query).blocks([]))


def test_an_endless_query_is_refused_even_in_blocks(tmp_path):
    columns = ", ".join(f"a AS a{number}" for number in range(8))
    query = f"WITH RECURSIVE n(a) AS (VALUES (1) UNION ALL SELECT a + 1 FROM n) SELECT {columns}"
    source = Source(str(sqlite_of(tmp_path / "l.db", t=[["a"]])), query=f"{query} FROM n -- all")
    with pytest.raises(InputError, match="more than 30,000,000 cells"):
        list(source.blocks([]))


def test_a_killed_jobs_rows_are_private_and_are_removed():
    code = """
import os
from fairjudge.connectors.sources.snapshots import opening_once
with opening_once() as opened:
    print(opened.folder.stat().st_mode & 0o077, opened.new_folder(), flush=True)
    os.kill(os.getpid(), 9)
"""
    killed = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    open_to_others, folder = killed.stdout.split()
    assert open_to_others == "0"
    assert eventually(lambda: not Path(folder).parent.exists())
