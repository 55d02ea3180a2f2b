"""Every way to get a classifier's answers gives the same ones, for usual and for odd values."""

import sqlite3
from contextlib import closing

import duckdb
import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server

import fairjudge
from fairjudge.cli import main
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.packaging import log_model
from fairjudge.connectors.tracking.runs import open_client, tracked_run
from tests.support import every_format

pytestmark = pytest.mark.slow

ROWS = every_format.new_rows()
ROWS.insert(0, "id", range(len(ROWS)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("same")
    every_format.fitted("blend").write(folder)
    ROWS.to_csv(folder / "rows.csv", index=False)
    ROWS.to_parquet(folder / "rows.parquet")
    with closing(sqlite3.connect(folder / "rows.sqlite")) as connection:
        ROWS.to_sql("rows", connection, index=False)
    return folder


def from_csv(folder, capsys):
    assert main(["predict", str(folder), f"{folder}/rows.csv", "--out", f"{folder}/out.csv"]) == 0
    return pd.read_csv(folder / "out.csv")


def from_parquet(folder, capsys):
    out = f"{folder}/out.parquet"
    assert main(["predict", str(folder), f"{folder}/rows.parquet", "--out", out]) == 0
    return pd.read_parquet(out)


def from_database(folder, capsys):
    out = f"sqlite:///{folder}/out.sqlite?table=decisions"
    assert main(["predict", str(folder), f"sqlite:///{folder}/rows.sqlite", "--out", out]) == 0
    with closing(sqlite3.connect(folder / "out.sqlite")) as connection:
        return pd.read_sql("SELECT * FROM decisions ORDER BY row_id", connection)


def from_server(folder, capsys):
    """Post to the application that `mlflow models serve` runs."""
    workspace = Workspace(folder / "workspace")
    with tracked_run(workspace, "served", {}) as run_id:
        log_model(workspace, run_id, every_format.fitted("blend"))
    model = mlflow.pyfunc.load_model(open_client(workspace).download_artifacts(run_id, "model"))
    records = ROWS.astype(object).where(ROWS.notna(), None).to_dict("records")
    reply = TestClient(scoring_server.init(model)).post("/invocations", json={"inputs": records})
    return pd.DataFrame(reply.json()["predictions"])


def from_exported_sql(folder, capsys):
    assert main(["export", str(folder), "--sql", "duckdb", "--table", "rows"]) == 0
    with duckdb.connect() as connection:
        connection.read_parquet(f"{folder}/rows.parquet").create("rows")
        return connection.sql(capsys.readouterr().out).order("id").df()


@pytest.mark.parametrize(
    "answers", [from_csv, from_parquet, from_database, from_server, from_exported_sql]
)
def test_the_answers_are_those_of_python(answers, folder, capsys):
    expected = fairjudge.load(folder).predict(ROWS)
    found = answers(folder, capsys)
    assert expected["answer"].value_counts(dropna=False).gt(50).tolist() == [True] * 3
    assert found["answer"].fillna("").tolist() == expected["answer"].fillna("").tolist()
    for name in ("score", "probability"):
        np.testing.assert_allclose(found[name].astype(float), expected[name], rtol=0, atol=1e-9)
