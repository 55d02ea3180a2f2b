"""`predict` in parts. The blocks and parts are made small, so that a short table has many."""

import gzip
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest
from upath import UPath

import fairjudge
from fairjudge import prediction_parts as parts
from fairjudge.cli import main
from fairjudge.connectors.tables import blocks, layout, text
from tests.support import loans, saved

ROWS = loans.table(1200)
MORTAL = "python:tests.support.loans:mortal"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return str(saved.with_prompt(tmp_path_factory.mktemp("large")))


@pytest.fixture
def expected(run, monkeypatch):
    """From the whole table at once, which is then over the limit."""
    whole = fairjudge.load(run).predict(loans.arrow(ROWS))
    monkeypatch.setattr("fairjudge.connectors.tables.grid.MAX_CELLS", 5000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 8000)
    monkeypatch.setattr(layout, "_CHUNK_ROWS", 50)
    monkeypatch.setattr(text, "_STRETCH_CHARACTERS", 2000)
    monkeypatch.setattr(parts, "PART_ROWS", 100)
    return whole


def same(answers, expected):
    found = pd.read_csv(answers, converters={"probability": float})
    return all(list(found[name]) == list(expected[name]) for name in ("row_id", "probability"))


@pytest.mark.parametrize(
    "form", ["decimal commas", "typed around", "gzip", "utf-16", "cp1252", "utf-8-sig"]
)
def test_a_table_over_the_limit_gets_the_answers_that_it_would_get_whole(
    run, expected, tmp_path, form
):
    loans.FORMS[form](tmp_path / "rows", ROWS)
    assert main(["predict", run, str(tmp_path / "rows"), "--out", str(tmp_path / "a.csv")]) == 0
    assert same(tmp_path / "a.csv", expected)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.csv", "rows"]


def test_from_a_buckets_folder_to_a_bucket_and_to_json(run, expected, bucket, capsys):
    for start in range(0, 1200, 400):
        with UPath(f"{bucket}/new/{start}.parquet").open("wb") as file:
            pq.write_table(loans.arrow(ROWS).slice(start, 400), file)
    assert main(["predict", run, f"{bucket}/new", "--out", f"{bucket}/a.csv", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)["predictions"]
    assert [row["probability"] for row in printed] == list(expected["probability"])
    assert same(UPath(f"{bucket}/a.csv").open("rb"), expected)
    assert sorted(file.name for file in UPath(bucket).iterdir()) == ["a.csv", "new"]


def test_a_stopped_prediction_asks_nothing_twice(run, expected, tmp_path, monkeypatch):
    rows, out = loans.write_csv(tmp_path / "rows.csv", ROWS), tmp_path / "a.csv"
    command = ["predict", run, str(rows), "--out", str(out), "--model", MORTAL]
    loans.asked.clear()
    assert main(["predict", run, str(rows), "--model", MORTAL]) == 0
    uninterrupted = len(loans.asked)
    loans.asked.clear()
    monkeypatch.setenv("LIFE", "750")
    assert main(command) == 1
    assert not out.exists()
    monkeypatch.delenv("LIFE")
    assert main(command) == 0
    assert len(loans.asked) == uninterrupted
    assert same(out, expected)


def test_a_fault_in_the_last_line_shows_before_any_model_is_asked(run, expected, tmp_path, capsys):
    (rows := tmp_path / "rows.gz").write_bytes(
        gzip.compress(loans.delimited([*ROWS, ROWS[1] * 2]).encode())
    )
    loans.asked.clear()
    assert main(["predict", run, str(rows), "--model", MORTAL]) == 2
    assert "line 1202" in capsys.readouterr().err
    assert loans.asked == []
