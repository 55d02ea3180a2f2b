"""Only files that fairjudge wrote, and that are unchanged, are replaced: on a disk or in a bucket."""

import json
import random
import tempfile
from pathlib import Path

import pytest

from fairjudge import InputError
from fairjudge.addresses import place_of
from fairjudge.connectors.store.run_folder import (
    AUDIT_FILES,
    RECORD,
    RUN_FILES,
    STUDY_FILES,
    move_into,
    require_safe_to_write,
    write_into,
)

FIT = ("classifier.json", "label-next.csv", "report.html", "result.json")


@pytest.fixture(params=["disk", "bucket"])
def out(request, tmp_path):
    if request.param == "bucket":
        return place_of(f"{request.getfixturevalue('bucket')}/r")
    (tmp_path / "r").mkdir()
    return tmp_path / "r"


def write_run(out, text, files=FIT, names=RUN_FILES):
    with tempfile.TemporaryDirectory() as folder:
        for name in files:
            Path(folder, name).write_text(text)
        move_into(out, Path(folder), names)


def contents(out):
    files = [file for file in out.rglob("*") if file.is_file() and file.name != RECORD]
    return {"/".join(file.parts[len(out.parts) :]): file.read_text() for file in files}


def test_unchanged_files_are_replaced_or_deleted_and_others_are_left_alone(out):
    write_run(out, "old", [*FIT, "prompt.txt"])
    write_into(out, "gate.json", "old")
    (out / "notes.txt").write_text("mine")
    require_safe_to_write(out)
    write_run(out, "new")
    assert contents(out) == dict.fromkeys(FIT, "new") | {"notes.txt": "mine"}


def test_typed_labels_are_kept_each_time(out, capsys):
    write_run(out, "new")
    for labels in ("first labels", "second labels"):
        (out / "label-next.csv").write_text(labels)
        require_safe_to_write(out)
        write_run(out, "new")
    kept = {"kept-1/label-next.csv": "first labels", "kept-2/label-next.csv": "second labels"}
    assert contents(out) == dict.fromkeys(FIT, "new") | kept
    assert "kept-2" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["prompt.txt", "report.html", "result.json"])
@pytest.mark.parametrize("has_run", [False, True])
def test_a_users_file_in_the_way_is_refused(tmp_path, name, has_run):
    if has_run:
        write_run(tmp_path, "old")
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} is not as fairjudge wrote it"):
        require_safe_to_write(tmp_path)


@pytest.mark.parametrize("source", ["/label-next.csv", "/*.csv", "/**/*.csv", ""])
def test_an_input_that_would_be_replaced_is_refused(out, source):
    write_into(out, "label-next.csv", "old")
    with pytest.raises(InputError, match=r"label-next\.csv is an input"):
        require_safe_to_write(out, [None, "adult", f"{out}{source}"])


def test_an_input_is_known_through_a_link_and_its_neighbours_are_no_obstacle(tmp_path):
    out = tmp_path / "r"
    write_run(out, "old")
    neighbours = [out / "loans.csv", tmp_path / "*.csv", tmp_path / "r2", "postgresql://db/**x"]
    require_safe_to_write(out, neighbours)
    (tmp_path / "link.csv").symlink_to(out / "label-next.csv")
    with pytest.raises(InputError, match="is an input"):
        require_safe_to_write(out, [tmp_path / "link.csv"])


def test_a_folder_without_digests_is_written_again_and_nothing_in_it_is_lost(out):
    earlier = {"result.json": json.dumps({"mlflow_run_id": "a"}), "label-next.csv": "labels"}
    earlier["prompt.txt"] = "mine"
    for name, text in earlier.items():
        (out / name).write_text(text)
    write_into(out, "report.html", "old")
    require_safe_to_write(out)
    write_run(out, "new")
    kept = {f"kept-1/{name}": text for name, text in earlier.items()}
    assert contents(out) == dict.fromkeys(FIT, "new") | kept


def test_an_audit_leaves_the_prompt_that_it_tests(tmp_path):
    (tmp_path / "prompt.txt").write_text("mine")
    require_safe_to_write(tmp_path, [tmp_path / "prompt.txt"], AUDIT_FILES)
    write_run(tmp_path, "new", ["result.json"], AUDIT_FILES)
    assert contents(tmp_path) == {"prompt.txt": "mine", "result.json": "new"}


def test_a_study_deletes_its_stale_plots(tmp_path):
    write_run(tmp_path, "old", ["plot-1-a.png", "study.json"], STUDY_FILES)
    write_run(tmp_path, "new", ["plot-1-b.png", "study.json"], STUDY_FILES)
    assert contents(tmp_path) == {"plot-1-b.png": "new", "study.json": "new"}


@pytest.mark.parametrize("step", range(len(FIT) + 1))
def test_an_interrupted_write_mixes_no_runs_and_can_be_repeated(tmp_path, monkeypatch, step):
    write_run(tmp_path, "old")
    replace, steps = Path.replace, iter(range(99))

    def interrupted(source, target):
        if next(steps) == step:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_run(tmp_path, "new")
    left = contents(tmp_path)
    assert len(set(left.values())) <= 1
    assert "result.json" not in left or left == dict.fromkeys(FIT, "old")
    require_safe_to_write(tmp_path)
    write_run(tmp_path, "new")
    assert contents(tmp_path) == dict.fromkeys(FIT, "new")


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_edits_and_runs_loses_a_users_file(tmp_path, seed):
    rng, edited = random.Random(seed), set()
    for step in range(6):
        for name in rng.sample([*RUN_FILES, RECORD], 2):
            (tmp_path / name).write_text(text := f"edit {step} of {name}")
            edited |= set() if name == RECORD else {text}
        write_run(tmp_path, f"run {step}", rng.sample(RUN_FILES, 4))
        assert edited <= set(contents(tmp_path).values())
