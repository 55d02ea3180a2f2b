import json
import os
import subprocess
import sys

import psutil
import pytest
from huggingface_hub import constants

from fairjudge import Settings
from fairjudge.cli import main
from fairjudge.judge.search.greedy import SEARCHES
from fairjudge.methods import METHODS
from tests.support import ROOT, models
from tests.support.models import SMALL, flags
from tests.support.server import serve


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("cli")


def refusal(capsys, workspace, source="adult", **changes):
    models.scored.clear()
    models.embedded.clear()
    assert main(["run", source, *flags(SMALL | {"workspace": workspace} | changes)]) == 2
    out, error = capsys.readouterr()
    assert out == ""
    assert error.count("\n") == 1
    assert models.scored == []
    assert models.embedded == []
    return error


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": "adlut"}, "is not a built-in data set. Did you mean adult?"),
        ({"label": "sex"}, "--label is for your own table"),
        ({"max_calls": 5}, "Add --base-url"),
        ({"data": "nowhere.csv"}, "nowhere.csv does not exist"),
        ({"data": ROOT / "sql"}, "has no adult.data"),
        ({"omega": 1.5}, "--omega is 1.5, but should be a number between 0"),
        ({"omega": "nan"}, "--omega is nan"),
        ({"k": 0}, "-k is 0, but should be greater than or equal to 1"),
        ({"k": 31}, "-k is 31, but there are only 30 candidates"),
        ({"candidates": "0.03"}, "a share up to 100% such as 3%"),
        ({"candidates": 381}, "only 380 training rows lie outside the jury"),
        ({"jury_size": 25}, "Female with label 1 has 14. Lower --jury-size to 14, or use"),
        ({"method": "jduge"}, "--method is jduge, but should be 'judge'"),
        ({"model": "python:no_such_module:score"}, "cannot be imported"),
        ({"model": "python:tests.support.models:nothing"}, "has no function nothing"),
        ({"model": "python:tests.support.models"}, "python:module:function"),
        ({"model": "./no/such/folder"}, "neither a folder nor a hub name"),
        ({"model": ROOT / "sql"}, "Cannot load the configuration"),
        ({"embedder": "python:tests.support.models:nothing"}, "Check --embedder"),
        ({"out": ROOT / "LICENSE"}, "Choose another with --out"),
    ],
)
def test_bad_input_gets_one_message_before_any_model_runs(capsys, workspace, changes, message):
    assert message in refusal(capsys, workspace, **changes)


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(401, "RepoNotFound", "Check the spelling"), (403, "GatedRepo", "is gated. Accept its terms")],
)
def test_unknown_and_gated_models(capsys, workspace, monkeypatch, status, code, message):
    with serve(lambda *_: (status, {"X-Error-Code": code}, b"")) as url:
        address = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        assert message in refusal(capsys, workspace, model="some/model")


def test_prompts_past_the_context_window(capsys, workspace, tiny_folder):
    error = refusal(capsys, workspace, model=tiny_folder, k=20)
    assert "holds 1,024. The longest row, row " in error


def test_one_huge_row_is_named(capsys, workspace, tiny_folder, tmp_path):
    from tests.support import published

    (tmp_path / "raw.csv").write_text(published.compas().replace("7,Male", "7," + "x y " * 900, 1))
    error = refusal(capsys, workspace, "compas", model=tiny_folder, data=tmp_path / "raw.csv", k=1)
    assert "The longest row, row 7, has" in error


def test_inspect_counts_the_papers_job(capsys, workspace):
    command = ["inspect", "adult", "--workspace", str(workspace), "--search", "exhaustive"]
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["dropped"]) == (sum(c["rows"] for c in found["cells"]), 0)
    assert found["example"].startswith("Person: Age: 39,")
    assert found["estimate"]["search_prompts"] == 100 * (877 + 876 + 875 + 874 + 873)
    assert main(command) == 0
    shown = capsys.readouterr().out
    assert "The job needs 486,443 prompts" in shown
    assert "How each column was read" in shown


def test_the_demo_fits_its_own_table_on_one_screen(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text("mine")
    assert main(["demo", "--model", SMALL["model"], "--embedder", SMALL["embedder"]]) == 0
    out, error = capsys.readouterr()
    assert "120 rows with a label, and 11,880 without" in error
    assert "Leaving out person id (an identifier)" in error
    assert 'Who gets "high": Female' in out
    assert len((error + out).splitlines()) <= 30
    assert (tmp_path / "demo/results/classifier.json").exists()
    assert {path.name for path in tmp_path.iterdir()} == {"demo", "people.csv"}
    assert (tmp_path / "people.csv").read_text() == "mine"


def test_the_demo_replaces_no_file_of_the_users(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = tmp_path / "demo/new.csv"
    mine.parent.mkdir()
    mine.write_text("mine")
    assert main(["demo"]) == 2
    assert "new.csv exists, and differs" in capsys.readouterr().err
    assert mine.read_text() == "mine"
    assert list(mine.parent.iterdir()) == [mine]


def test_settings_offer_every_method_and_search():
    offered = {METHODS[Settings(source="adult", method=name).method] for name in METHODS}
    assert len(offered) == len(METHODS)
    assert set(Settings.model_fields["search"].annotation.__args__) == set(SEARCHES)


def test_the_short_help_fits_a_screen_or_two(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    shown = capsys.readouterr().out
    assert shown.count("\n") <= 65
    assert all(part in shown for part in ("example: fairjudge run", "--max-gap", "--help-all"))
    assert "--fcg-alpha" not in shown


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "fairjudge", "run", "--help-all"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--jury-size" in done.stdout
    assert not imported & {"numpy", "torch", "prefect", "mlflow", "duckdb", "pyarrow"}


@pytest.mark.parametrize(("signal", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
@pytest.mark.slow
def test_a_stopped_search_continues_where_it_was(tmp_path, prefect_url, workspace, signal, status):
    settings = SMALL | {"model": "python:tests.support.models:mortal", "search": "exhaustive"}
    settings |= {"workspace": workspace, "revision": signal}
    command = [sys.executable, "-m", "fairjudge", "run", "adult", "--json", *flags(settings)]
    environment = os.environ | {"CALLS": str(tmp_path / "calls")}
    options = {"capture_output": True, "text": True, "cwd": ROOT, "timeout": 400}

    before = {process.pid for process in servers()}
    # With no server given, this process starts its own, which must not outlive it.
    stopped = subprocess.run(
        command,
        env=environment | {"LIFE": "1000", "SIGNAL": signal},
        start_new_session=True,
        **options,
    )
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (status, False), stopped.stderr
    assert not psutil.wait_procs([p for p in servers() if p.pid not in before], timeout=10)[1]

    done = subprocess.run(command, env=environment | {"PREFECT_API_URL": prefect_url}, **options)
    assert "embedded" not in done.stderr
    result = json.loads(done.stdout)
    needed = (30 + 29 + 28) * 20 + 3 * 300 + 100
    assert result["cost"]["prompts_scored"] < needed - 850
    assert len((tmp_path / "calls").read_text()) <= needed + 128


def servers():
    """Prefect servers on this test session's own home."""
    home = os.environ["PREFECT_HOME"]
    return [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if "uvicorn" in (process.info["cmdline"] or [])
        and (process.info["environ"] or {}).get("PREFECT_HOME") == home
    ]
