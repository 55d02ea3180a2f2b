"""Where `fairjudge predict` may write, and what it tells the user."""

from pathlib import Path

import pytest
from upath import UPath

from fairjudge.cli import main
from fairjudge.cli.predict import predict
from tests.support import loans, saved

ROWS = loans.table(20)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A run, a folder of rows, and links into and out of that folder."""
    monkeypatch.chdir(tmp_path)
    saved.with_prompt(Path("run"))
    for name in (
        "parts/jan.csv",
        "parts/2025/dec.csv",
        "archive/nov.csv",
        "far/oct.csv",
        "a[1]/x.csv",
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        loans.write_csv(Path(name), ROWS)
    Path("run/label-next.csv").write_text("typed by hand")
    Path("parts/nov.csv").symlink_to(tmp_path / "archive/nov.csv")
    Path("parts/old").symlink_to(tmp_path / "far")
    Path("shortcut").symlink_to("parts")
    Path("latest.csv").symlink_to("parts/jan.csv")
    Path("results").symlink_to("run")


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("parts/jan.csv", "parts/../parts/jan.csv"),
        ("parts/jan.csv", "latest.csv"),
        ("latest.csv", "parts/jan.csv"),
        ("parts", "parts/jan.csv"),
        ("parts", "parts/answers.csv"),
        ("parts", "parts/new/deep/answers.csv"),
        ("parts", "shortcut/answers.csv"),
        ("shortcut", "parts/answers.csv"),
        ("parts", "archive/nov.csv"),
        ("parts", "far/answers.csv"),
        (".", "answers.csv"),
        ("a[1]", "a[1]/answers.csv"),
        ("parts/*.csv", "parts/answers.csv"),
        ("parts/*.csv", "archive/nov.csv"),
        ("parts/20??/*.csv", "shortcut/2026/answers.csv"),
        ("p*/**/*.csv", "parts/2025/answers.csv"),
        ("parts/**/*.csv", "parts/answers.csv"),
        ("parts/jan.csv", "run/label-next.csv"),
        ("parts/jan.csv", "results/label-next.csv"),
    ],
)
def test_an_output_that_is_or_would_be_an_input_is_refused(source, out, capsys):
    before = contents()
    assert main(["predict", "run", source, "--out", out]) == 2
    assert f"--out {out} would overwrite" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("parts/jan.csv", "parts/answers.csv"),
        ("parts/j*.csv", "parts/answers.csv"),
        ("parts/*.csv", "parts/answers/all.csv"),
        ("parts/2025", "parts/2025.csv"),
        ("parts/2025", "run/answers.csv"),
    ],
)
def test_an_output_beside_the_inputs_can_be_written_again_and_again(source, out):
    command = ["predict", "run", source, "--out", out]
    assert main(command) == 0
    first = Path(out).read_bytes()
    assert main(command) == 0
    assert Path(out).read_bytes() == first


@pytest.mark.parametrize("source", ["new", "new/", "new/*.csv", "**/*.csv"])
def test_the_same_holds_in_a_bucket(bucket, source, capsys):
    UPath(f"{bucket}/new/jan.csv").write_text(loans.delimited(ROWS))
    for name in ("jan.csv", "answers.csv"):
        assert main(["predict", "run", f"{bucket}/{source}", "--out", f"{bucket}/new/{name}"]) == 2
        assert "would overwrite" in capsys.readouterr().err


def test_the_answers_begin_with_the_mark_by_which_a_spreadsheet_knows_utf_8():
    assert main(["predict", "run", "parts/jan.csv", "--out", "answers.csv"]) == 0
    header = b"\xef\xbb\xbfrow_id,prediction,probability,answer,score,"
    assert Path("answers.csv").read_bytes().startswith(header)


def test_a_second_command_for_one_output_is_refused_and_the_first_ends_well(capsys):
    statuses = []

    def model(prompts, labels):
        statuses.append(main(["predict", "run", "parts/jan.csv", "--out", "./answers.csv"]))
        return loans.model(prompts, labels)

    predict(
        False, run_dir="run", file="parts/jan.csv", out="answers.csv", deployed=False, model=model
    )
    assert statuses == [2]
    assert "Another predict is writing answers.csv" in capsys.readouterr().err
    assert len(Path("answers.csv").read_text().splitlines()) == len(ROWS)


def test_the_readers_notices_are_shown_once(capsys):
    Path("rows.csv").write_bytes(loans.delimited([*ROWS, [], ["Checked by Ann"]]).encode("cp1252"))
    assert main(["predict", "run", "rows.csv"]) == 0
    shown = capsys.readouterr().err
    assert shown.count("was read as cp1252") == 1
    assert shown.count("taken for closing notes") == 1
