"""Rows of `label-next.csv` that were escaped for a spreadsheet come back as themselves."""

import polars as pl
import pytest

from fairjudge import Settings
from fairjudge.connectors.tables.export import write_rows
from fairjudge.fitting.label_next import remember_request
from fairjudge.tasks.ingest import ingest_ahead, source_rows
from fairjudge.tasks.opening import open_job
from tests.support import loans
from tests.support.few_labels import FIT, with_few_labels
from tests.support.reviews import reviews


@pytest.mark.parametrize("start", ["@desk", "=", "+1", "-", "'@desk"])
def test_rows_that_look_like_formulas_are_known_again(tmp_path, start):
    rows = loans.with_column("text", lambda n, row: f"{start} {row[1]}", reviews(200))
    source = loans.write_csv(tmp_path / "t.csv", with_few_labels(rows, range(40)))
    settings = Settings(source=str(source), workspace=tmp_path / "w", defaults="fit", **FIT)
    asked = list(range(100, 120))
    with open_job(settings) as job, (tmp_path / "next.csv").open("w", newline="") as file:
        _, before = ingest_ahead(job)
        remember_request(job.workspace.label_requests, before, asked)
        write_rows(file, source_rows(settings), asked)
    lines = (tmp_path / "next.csv").read_text().splitlines()[1:]
    assert all(",'" in line for line in lines)

    with source.open("a") as file:
        file.writelines(f"{line}{['yes', 'no'][n % 2]}\n" for n, line in enumerate(lines))
    with open_job(settings) as job:
        _, after = ingest_ahead(job)
    appended = after.where(pl.col("row_id") >= 200)
    assert appended.rows["is_requested"].to_list() == [True] * 20
    assert appended.rows["role"].to_list() == ["fold"] * 20
    assert set(appended.cells["text"]) <= set(before.cells["text"])
