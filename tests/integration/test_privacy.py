"""Only what is read is stored, and never more openly than its source."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import fairjudge
from fairjudge.addresses import place_of
from fairjudge.cli import main
from fairjudge.connectors.store.privacy import as_closed_as
from fairjudge.operations.deployed import _fetch
from tests.support import loans
from tests.support.few_labels import FIT, with_few_labels
from tests.support.server import eventually

SECRET = "Pemphigus"
ROWS = with_few_labels(loans.table(300), range(80))
ROWS = loans.with_column("diagnosis", lambda n, row: f"{SECRET} {n % 3}", ROWS)
ROWS = loans.with_column("branch", lambda n, row: f"Zwickau{n % 2}", ROWS)
TASK = FIT | {"drop": "diagnosis", "model": "python:tests.support.messy:clueless", "budget": 100}


@pytest.fixture(scope="module", autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def holding(text, *folders):
    """The files that have `text` in them, packed or not."""
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    return [file for file in files if text.encode() in content_of(file)]


def content_of(file):
    if file.suffix == ".parquet":
        return pd.read_parquet(file).to_csv().encode()
    return file.read_bytes()


def open_to_others(*folders):
    paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return [path for path in paths if path.stat().st_mode & 0o077]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The folder of a fit, a prediction and an audit, on a source that only its owner may read."""
    folder = tmp_path_factory.mktemp("private")
    source = loans.write_csv(folder / "loans.csv", ROWS)
    source.chmod(0o600)
    (folder / "tmp").mkdir(0o700)
    places = {"workspace": folder / "w", "out": folder / "out"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(folder / "tmp"))
        fairjudge.fit(source, **TASK, **places)
        places["out"] = folder / "audit"
        fairjudge.audit(pd.read_csv(source), prediction="approved", group="sex", **places)
    assert main(["report", str(folder / "out"), "--redact"]) == 0
    assert main(["predict", str(folder / "out"), str(source), f"--out={folder}/new/a.csv"]) == 0
    return folder


def test_a_dropped_column_is_written_nowhere_but_into_the_rows_to_label(fitted):
    written = [fitted / name for name in ("w", "out", "audit", "tmp")]
    prefect = Path(os.environ["PREFECT_HOME"])
    assert holding(SECRET, *written, prefect) == [fitted / "out/label-next.csv"]


def test_all_that_is_made_from_a_private_source_is_private(fitted):
    assert open_to_others(*(fitted / name for name in ("w", "out", "audit", "new"))) == []
    assert os.umask(0o022) == 0o022


def test_no_row_reaches_prefect(fitted, tmp_path):
    os.utime(loans.write_csv(tmp_path / "loans.csv", ROWS), (0, 0))
    task = tmp_path / "task.yaml"
    task.write_text(
        json.dumps({"source": "loans.csv", "workspace": "w", "split_column": "diagnosis", **FIT})
    )
    with pytest.raises(fairjudge.InputError, match=SECRET) as refusal:
        fairjudge.refresh(task)
    assert fairjudge.status(task)["last_refresh"]["reason"] == str(refusal.value)

    assert holding("Zwickau", fitted / "out")
    with closing(sqlite3.connect(Path(os.environ["PREFECT_HOME"], "prefect.db"))) as database:
        stored = "\n".join(database.iterdump()).lower()
    assert "the source was refused" in stored
    assert "zwickau" not in stored
    assert SECRET.lower() not in stored


def test_inspect_stores_no_table(tmp_path):
    fairjudge.inspect(loans.write_csv(tmp_path / "t.csv", ROWS), **FIT, workspace=tmp_path / "w")
    assert list((tmp_path / "w").rglob("*.parquet")) == []


def test_a_killed_job_leaves_no_copy_of_a_frame(tmp_path):
    loans.write_csv(tmp_path / "t.csv", ROWS)
    code = """
import os, pandas, fairjudge.api
fairjudge.api.table_unstored = lambda job: open(job.settings.source) and os.kill(os.getpid(), 9)
fairjudge.inspect(pandas.read_csv("t.csv"), label="approved", group="sex", workspace="w")
"""
    (tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    killed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, check=False
    )
    assert killed.returncode == -9
    assert eventually(lambda: not list(tmp_path.rglob("*.parquet")))


def test_a_bucket_keeps_neither_the_rows_to_label_nor_a_killed_jobs_copies(bucket, tmp_path):
    made = place_of(bucket) / "runs/a"
    for name in ("result.json", "label-next.csv", "sent/rows.csv"):
        (made / name).write_text("{}")
    code = f"""
import os
from fairjudge.connectors.store.privacy import removed_if_killed
with removed_if_killed("{made}/sent"):
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", code], check=False)
    assert eventually(lambda: not (made / "sent/rows.csv").exists(), 60)
    _fetch(made, tmp_path, "result.json", tmp_path)
    assert (tmp_path / "label-next.csv").exists()
    assert [file.name for file in made.iterdir()] == ["result.json"]


@pytest.mark.parametrize(
    ("source", "closed", "mode", "expected"),
    [
        ("data/t.csv", "data/t.csv", 0o644, 0o644),
        ("data/t.csv", "data/t.csv", 0o640, 0o640),
        ("data/t.csv", "data/t.csv", 0o400, 0o600),
        ("data/t.csv", "data", 0o700, 0o600),
        ("data/t.csv", ".", 0o700, 0o644),
        ("data", "data/t.csv", 0o600, 0o600),
        ("data/*.csv", "data/t.csv", 0o600, 0o600),
        ("link.csv", "data/t.csv", 0o600, 0o600),
    ],
)
def test_a_new_file_is_as_closed_as_its_source(tmp_path, source, closed, mode, expected):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/t.csv").write_text("a\n1\n")
    (tmp_path / "link.csv").symlink_to("data/t.csv")
    (tmp_path / closed).chmod(mode)
    with as_closed_as([None, "adult", tmp_path / source], [tmp_path / "made"]):
        (tmp_path / "made").touch()
    assert (tmp_path / "made").stat().st_mode & 0o777 == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file to any group.")
def test_one_groups_source_is_not_opened_to_another_group(tmp_path):
    source = tmp_path / "t.db"
    source.touch(0o640)
    os.chown(source, -1, os.getegid() + 1)
    with as_closed_as([f"sqlite:///{source}?table=t"], [tmp_path / "made"]):
        (tmp_path / "made").touch()
    assert (tmp_path / "made").stat().st_mode & 0o777 == 0o600
