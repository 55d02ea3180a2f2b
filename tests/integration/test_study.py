"""A study's flow, and the files that it writes."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import yaml

import fairjudge
from fairjudge import InputError
from fairjudge.cli import main
from fairjudge.connectors.orchestration.embedded import run_here
from fairjudge.engine.checkpoint import Checkpoint
from fairjudge.flows.study import study_flow
from tests.support import in_memory, loans, models
from tests.support.models import SMALL
from tests.support.runs import gpu_pool_in_this_process, query, tracking

COMMON = {name: value for name, value in SMALL.items() if name != "model"}
HOSTILE = "=a_b & <i>100%</i> | $x^$"


def write(folder, **study):
    study = {"datasets": ["adult"], "models": [SMALL["model"]], "settings": COMMON} | study
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def study(folder):
    """Four cells that several parts show, and one that fails."""
    judge = {"method": "judge", "title": HOSTILE}
    parts = [
        {"title": "Main", "methods": ["random", judge], "seeds": [0, 1]},
        {"title": "Jury", "methods": ["judge"], "grid": {"jury_size": [5, 100]}, "plot": "lines"},
        {"methods": [{"method": "judge", "grid": {"omega": [0.7]}}], "plot": "tradeoff"},
    ]
    models.scored.clear()
    models.embedded.clear()
    document = fairjudge.study(write(folder, parts=parts), workspace=folder / "w")
    assert len(models.scored) == len(set(models.scored)) == document["cost"]["prompts_scored"]
    assert len(models.embedded) == len(set(models.embedded))
    return document


def test_a_failed_cell_is_listed_and_the_rest_run_once(study):
    [failed] = study["failed"]
    assert "jury_size=100" in failed["cell"]
    assert "The jury needs 100" in failed["error"]
    assert len(study["cells"]) == 4


def test_the_tables_hold_what_single_runs_give(study):
    runs = [in_memory.run("adult", **SMALL, seed=seed, compare="random").result for seed in (0, 1)]
    gaps = [run["metrics"]["dp_gap"] for run in runs]
    baseline = [run["comparisons"]["random"]["metrics"]["dp_gap"] for run in runs]
    prompts = [sum(step["prompts"] for step in run["steps"]) for run in runs]
    with Path(study["out"], "tables.csv").open() as file:
        majority, _, judge = list(csv.DictReader(file))[:3]
    assert float(judge["dp_gap"]) == pytest.approx(np.mean(gaps))
    assert float(judge["dp_gap_sd"]) == pytest.approx(np.std(gaps, ddof=1))
    assert float(judge["dp_gap_difference"]) == pytest.approx(np.mean(gaps) - np.mean(baseline))
    assert int(judge["search_prompts"]) == round(np.mean(prompts))
    assert majority["method"] == "majority class"
    assert majority["balanced_accuracy"] == "0.5"
    markdown = Path(study["out"], "tables.md").read_text()
    assert f"| {np.mean(gaps):.3f} ± {np.std(gaps, ddof=1):.3f} |" in markdown


def test_a_title_stays_text_in_every_file(study):
    out = Path(study["out"])
    assert "'=a_b" in (out / "tables.csv").read_text()
    assert r"=a_b \& \<i\>100%\</i\> \| " in (out / "tables.md").read_text()
    assert r"=a\_b \& $<$i$>$100\%" in (out / "tables.tex").read_text()
    assert [(out / plot).read_bytes()[1:4] for plot in study["plots"]] == [b"PNG"] * 3


def test_cells_are_nested_runs_with_the_same_names(study, folder):
    client = tracking(folder / "w")
    runs = [client.get_run(cell["mlflow_run_id"]).data for cell in study["cells"]]
    assert {run.tags["mlflow.parentRunId"] for run in runs} == {study["mlflow_run_id"]}
    for run in runs:
        assert {"method", "seed", "omega", "k", "model"} <= run.params.keys()
        assert {"accuracy", "dp_gap", "search_prompts"} <= run.metrics.keys()
    assert "tables.md" in [file.path for file in client.list_artifacts(study["mlflow_run_id"])]


def test_duckdb_shows_each_cell_once(study, folder):
    cells = query(folder / "w", "SELECT seed, k, dp_gap FROM study_cells WHERE study = 'study'")
    expected = [(cell["seed"], cell["k"], cell["metrics"]["dp_gap"]) for cell in study["cells"]]
    assert sorted(cells) == sorted(expected)


@pytest.mark.slow
def test_a_study_resumes_without_asking_again(study, folder, capsys):
    models.scored.clear()
    status = main(["study", str(folder / "study.yaml"), "--workspace", str(folder / "w"), "--json"])
    printed, said = capsys.readouterr()
    assert status == 1
    assert json.loads(printed)["rows"] == study["rows"]
    assert models.scored == []
    assert said.index("will fail") < said.index("Cell 1 of 5")
    assert query(folder / "w", "SELECT count(*) FROM study_cells WHERE study = 'study'") == [(4,)]


@pytest.mark.slow
def test_a_batch_of_cells_goes_to_one_worker_which_loads_the_model_once(
    tiny_folder, tmp_path, monkeypatch
):
    loads = []
    load = Checkpoint.load
    monkeypatch.setattr(Checkpoint, "load", lambda *given: loads.append(1) or load(*given))
    handed_off = gpu_pool_in_this_process(monkeypatch)
    source = loans.write_csv(tmp_path / "loans.csv", loans.table(60))
    file = write(
        tmp_path,
        datasets=[{"source": source.name, **loans.TASK}],
        models=[str(tiny_folder)],
        methods=["random", "zero-shot"],
        settings={"k": 1, "workspace": "w"},
        plot="none",
    )
    document = json.loads(
        run_here(study_flow, study_file=file, overrides={}, pooled=True).read_text()
    )
    assert document["failed"] == []
    assert len(document["cells"]) == 2
    assert handed_off == ["run_cells"]
    assert loads == [1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"datasets": "adlut"}, "Did you mean adult"),
        ({"models": "python:no:f"}, "cannot be imported"),
    ],
)
def test_a_study_in_which_no_cell_could_run_is_refused(folder, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        fairjudge.study(write(tmp_path, methods=["judge"], **changes), workspace=folder / "w")
