from urllib.parse import quote

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from fairjudge import InputError, Settings
from fairjudge.addresses import in_full, is_bucket, masked, short_name
from fairjudge.connectors.config.task_file import read_task
from fairjudge.connectors.sources.statements import reading_statement
from fairjudge.settings.declaring import parse

FORMS = [
    "postgresql://ann:{}@db:5432/loans",
    "postgresql://ann:{}@db/loans?sslmode=require&table=a",
    "postgresql://db/loans?user=ann&password={}&sslmode=require",
    "mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3D{}",
    "https://ann:{}@example.org/loans.csv",
    "https://{}@example.org/loans.csv",
    "https://example.org/loans.csv?X-Amz-Expires=60&X-Amz-Signature={}",
    "https://example.org/loans.csv?{}",
]


@given(st.sampled_from(FORMS), st.text(min_size=1))
def test_settings_hold_no_secret_and_the_reader_still_has_it(form, text):
    address = form.format(f"Zq{quote(text, safe='')}Zq")
    settings = Settings(source=address, unlabelled=address)
    assert "Zq" not in settings.model_dump_json() + repr(settings) + settings.source_name
    assert in_full(settings.source) == address
    assert Settings.model_validate(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize("password", ["Zq@Zq", "Zq/Zq", "Zq#Zq", "Zq?Zq", "Zq:Zq", "Zq Zq"])
def test_a_password_that_was_not_escaped_is_hidden_too(password):
    assert masked(f"postgresql://ann:{password}@db/loans") == "postgresql://ann:***@db/loans"


def test_web_addresses_that_differ_only_in_their_hidden_part_stay_apart():
    first, second = (f"https://example.org/export?sheet={number}" for number in (1, 2))
    assert [in_full(shown) for shown in [masked(first), masked(second)]] == [first, second]


def test_a_variable_is_kept_by_name_and_filled_in_late(monkeypatch):
    address = Settings(source="postgresql://ann:${LOANS_PASSWORD}@db/loans").source
    with pytest.raises(InputError, match="variable LOANS_PASSWORD"):
        in_full(address)
    monkeypatch.setenv("LOANS_PASSWORD", "late")
    assert in_full(address) == "postgresql://ann:late@db/loans"


@pytest.mark.parametrize(
    "address", ["postgresql://ann:Zq@db/loans", "s3://key:Zq@team/w", "az://team/w?sig=Zq"]
)
def test_a_place_for_files_is_refused_without_quoting_its_secret(address):
    with pytest.raises(InputError, match=r"bucket") as caught:
        parse(Settings, {"source": "adult", "workspace": address})
    assert "Zq" not in str(caught.value)


def test_a_broken_task_file_does_not_quote_its_line(tmp_path):
    (file := tmp_path / "task.yaml").write_text("source: postgresql://ann:Zq@db/x: [\n")
    with pytest.raises(InputError, match="line 1") as caught:
        read_task(file)
    assert "Zq" not in str(caught.value)


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("s3://team/loans/", "loans"),
        ("s3://team/loans/year=*/*.parquet", "loans"),
        ("https://example.org/a/loans.csv?***", "loans.csv"),
        ("postgresql://ann:***@db/loans?sslmode=require", "loans"),
        ("${LOANS}", "LOANS"),
    ],
)
def test_short_names(address, name):
    assert short_name(address) == name


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t",
        "SELECT 1; DROP TABLE t",
        "SELECT 1; COMMIT; SELECT 2",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copy FROM t",
        "/* SELECT */ UPDATE t SET a = 1",
        "PRAGMA user_version = 1",
        "-- nothing",
        "SELECT flags # 1 FROM t; DROP TABLE t",
        "SELECT '\\'; DROP TABLE t; --'",
        "SELECT 1 /* /* */ ' */; DROP TABLE t; --'",
        "SELECT $a$'$a$; DROP TABLE t; --'",
        "COPY t TO 'rows.csv'",
    ],
)
def test_a_query_that_could_write_is_refused(query):
    with pytest.raises(InputError, match="may only read"):
        reading_statement(query)


@pytest.mark.parametrize(
    "query",
    [
        "select replace(a, 'x', ';') as \"update\" from t where b like '%delete%'",
        "WITH a AS (SELECT 1) SELECT * FROM a",
        "(SELECT 1) UNION (SELECT 2)",
        "SELECT flags # 1 FROM t",
        "SELECT /*+ FULL(t) */ t.update, [delete] FROM t WHERE a LIKE '%;' ESCAPE '\\' OR b = ';'",
        "SELECT E'it\\'s;', $$ ; $$",
        pytest.param(f"SELECT a FROM t WHERE a IN {tuple(range(20_000))}", id="long"),
    ],
)
def test_a_query_that_reads_is_kept(query):
    assert reading_statement(f"-- the rows\n{query}; -- all\n") == f"-- the rows\n{query}"


def test_mysql_has_its_own_quotes_and_comments():
    query = "SELECT 'it\\'s;' # don't update\nFROM t"
    assert reading_statement(query, "mysql") == query
    with pytest.raises(InputError, match="may only read"):
        reading_statement("SELECT 'a\\''; DROP TABLE t; -- '", "mysql")


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1) | st.just("p%41@a/b&c"))
def test_a_password_from_a_variable_reaches_the_driver_as_typed(password):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PW", password)
        patch.setenv("PLACE", "5433/loans")
        in_login = sa.make_url(in_full("postgresql://ann:${PW}@db:${PLACE}"))
        in_options = sa.make_url(in_full("postgresql://db/loans?password=${PW}&user=ann"))
    assert in_login.password == password
    assert in_login.database == "loans"
    assert in_options.query["password"] == password


@pytest.mark.parametrize("address", ["s3a://team/a", "abfss://team@bank.dfs.core.windows.net/a"])
def test_the_addresses_that_spark_uses_are_buckets(address):
    assert is_bucket(address)
    assert masked(address) == address
