import csv
import json
from pathlib import Path

import duckdb
import numpy as np
import pytest
import yaml
from mlflow import MlflowClient

import fairjudge
from fairjudge import InputError
from fairjudge.cli import main
from fairjudge.connectors.config.study_file import locate_study, read_study
from fairjudge.engine.checkpoint import Checkpoint
from fairjudge.methods import METHODS
from fairjudge.verdicts.paired import RunAnswers, paired_differences
from tests.support import loans, models
from tests.support.models import SMALL

COMMON = {name: value for name, value in SMALL.items() if name != "model"}


def write(folder, **study):
    study = {"datasets": ["adult"], "models": [SMALL["model"]], "settings": COMMON} | study
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def study(folder):
    hostile = {"method": "balanced", "title": "=a_b & <i>100%</i> | $x^$"}
    parts = [
        {"title": "Main", "methods": ["random", "judge", hostile], "seeds": [0, 1]},
        {
            "title": "Jury",
            "methods": ["judge"],
            "grid": {"jury_size": [1, 5, 100]},
            "plot": "lines",
        },
        {
            "title": "Weights",
            "methods": [{"method": "judge", "grid": {"omega": [0.4, 0.7]}}],
            "plot": "tradeoff",
        },
    ]
    models.scored.clear()
    models.embedded.clear()
    found = fairjudge.study(write(folder, parts=parts), workspace=folder / "w")
    assert len(models.scored) == len(set(models.scored)) == found["cost"]["prompts_scored"]
    assert len(models.embedded) == len(set(models.embedded))
    return found


def test_a_failed_cell_is_listed_and_the_rest_run_once(study):
    [failed] = study["failed"]
    assert "jury_size=100" in failed["cell"]
    assert "The jury needs 100" in failed["error"]
    assert len(study["cells"]) == 6 + 1 + 1


def test_the_tables_hold_what_single_runs_give(study, folder):
    runs = [
        fairjudge.run("adult", **SMALL, seed=seed, workspace=folder / "w", compare="random")
        for seed in (0, 1)
    ]
    gaps = [run["metrics"]["dp_gap"] for run in runs]
    less = [run["comparisons"]["random"]["metrics"]["dp_gap"] for run in runs]
    with (Path(study["out"]) / "tables.csv").open() as file:
        majority, _, judge, hostile = list(csv.DictReader(file))[:4]
    assert float(judge["dp_gap"]) == pytest.approx(np.mean(gaps))
    assert float(judge["dp_gap_sd"]) == pytest.approx(np.std(gaps, ddof=1))
    assert float(judge["dp_gap_difference"]) == pytest.approx(np.mean(gaps) - np.mean(less))
    assert int(judge["search_prompts"]) == round(
        np.mean([sum(s["prompts"] for s in r["steps"]) for r in runs])
    )
    assert (majority["method"], majority["balanced_accuracy"]) == ("majority class", "0.5")
    assert hostile["method"].startswith("'=a_b")
    markdown, latex = (
        (Path(study["out"]) / f"tables.{kind}").read_text() for kind in ("md", "tex")
    )
    assert f"| {np.mean(gaps):.3f} ± {np.std(gaps, ddof=1):.3f} |" in markdown
    assert r"=a_b \& \<i\>100%\</i\> \| " in markdown
    assert r"=a\_b \& $<$i$>$100\%" in latex
    assert [(Path(study["out"]) / plot).read_bytes()[1:4] for plot in study["plots"]] == [
        b"PNG"
    ] * 3


def test_cells_are_nested_runs_with_the_same_names(study, folder):
    client = MlflowClient(f"sqlite:///{folder}/w/mlflow.db")
    runs = [client.get_run(cell["mlflow_run_id"]).data for cell in study["cells"]]
    assert {run.tags["mlflow.parentRunId"] for run in runs} == {study["mlflow_run_id"]}
    for run in runs:
        assert {"method", "seed", "omega", "k", "model"} <= run.params.keys()
        assert {"accuracy", "dp_gap", "search_prompts"} <= run.metrics.keys()
    assert "tables.md" in [file.path for file in client.list_artifacts(study["mlflow_run_id"])]


def test_a_study_resumes_without_asking_again(study, folder, capsys):
    models.scored.clear()
    assert (
        main(["study", str(folder / "study.yaml"), "--workspace", str(folder / "w"), "--json"]) == 1
    )
    out, error = capsys.readouterr()
    assert (json.loads(out)["rows"], models.scored) == (study["rows"], [])
    assert error.index("1 cells will fail") < error.index("Cell 1 of 9")
    with duckdb.connect(folder / "w" / "fairjudge.duckdb", read_only=True) as catalog:
        cells = catalog.sql(
            "SELECT seed, k, dp_gap FROM study_cells WHERE study = 'study'"
        ).fetchall()
    expected = [(cell["seed"], cell["k"], cell["metrics"]["dp_gap"]) for cell in study["cells"]]
    assert sorted(cells) == sorted(expected)


@pytest.mark.slow
def test_every_method_runs_on_a_model_that_is_loaded_once(
    folder, tiny_folder, tmp_path, monkeypatch
):
    loads, load = [], Checkpoint.load
    monkeypatch.setattr(Checkpoint, "load", lambda *given: loads.append(1) or load(*given))
    source = loans.write_csv(tmp_path / "loans.csv", loans.table(200))
    sizes = {"embedder": SMALL["embedder"], "k": 2, "jury_size": 1, "candidates": 4, "budget": 400}
    sizes |= {"fcg_rounds": 1, "fairicl_rows": 12, "fairicl_epochs": 1, "fit_rows": 30}
    fixed = {"method": "fairicl", "fairicl_fixed": True, "title": "fixed"}
    plan = {"datasets": [{"source": source.name, **loans.TASK}], "models": [str(tiny_folder)]}
    found = fairjudge.study(
        write(tmp_path, **plan, methods=[*METHODS, fixed], settings=sizes, plot="none"),
        workspace=folder / "w",
    )
    assert (found["failed"], loads) == ([], [1])
    cells = {cell["method"]: cell for cell in found["cells"]}
    without = {name for name, cell in cells.items() if not Path(cell["out"], "prompt.txt").exists()}
    need_no_model = {
        "logistic",
        "fair-logistic",
        "blend",
    }  # A random model teaches a blend nothing.
    assert without == {"fairicl", "fads", "threshold-optimizer", *need_no_model}
    assert (
        cells["fairicl"]["cost"]["search_prompts"] == cells["fixed"]["cost"]["search_prompts"] == 36
    )
    assert cells["fixed"]["cost"]["stages"]["select"]["prompts_scored"] == 0


@pytest.mark.parametrize("model", [{}, {"model": "m", "base_url": "http://127.0.0.1:9"}])
def test_fairicl_says_that_it_needs_weights(folder, model):
    with pytest.raises(InputError, match=r"weights.*--fairicl-model"):
        fairjudge.run("adult", **SMALL | model, method="fairicl", workspace=folder / "w")


def test_tuning_uses_the_validation_rows_alone(folder):
    options = SMALL | {
        "jury_size": None,
        "tune_jury_sizes": "3,5,500",
        "tune_omegas": "0.1,0.7,0.9",
    }
    options |= {"max_validation_rows": 200, "compare": "none", "workspace": folder / "w"}
    result, other = (
        fairjudge.run("adult", **options | {"max_test_rows": n}, tune=True) for n in (300, 20)
    )
    assert result["tuning"] == other["tuning"]
    assert other["cost"]["stages"]["tune"]["prompts_scored"] == 0
    size, omega = result["settings"]["jury_size"], result["settings"]["omega"]
    trials = [trial for trial in result["tuning"] if trial["jury_size"] == size]
    near_best = [t for t in trials if t["accuracy"] >= max(t["accuracy"] for t in trials) - 0.03]
    assert len(trials) == 3
    assert next(t["gap"] for t in near_best if t["omega"] == omega) == min(
        t["gap"] for t in near_best
    )
    plain = fairjudge.run("adult", **options | {"jury_size": size, "omega": omega})
    assert plain["demonstrations"] == result["demonstrations"]


def test_the_papers_study_has_the_papers_grid():
    assert len(read_study(locate_study("paper"), {}).parts[0].cells) == 4 * 4 * 8 * 2 * 3


def test_the_small_studies_cover_every_method():
    shipped = [read_study(locate_study(name), {}) for name in ("small", "rivals")]
    assert {cell.settings.method for study in shipped for cell in study.cells} == set(METHODS)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({}, "lists no methods"),
        ({"methods": []}, "methods is empty"),
        ({"method": ["judge"]}, "Did you mean methods"),
        ({"methods": ["judge"], "omega": 1}, "go under `settings`"),
        ({"methods": ["jduge"]}, "--method is jduge"),
        ({"methods": ["judge"], "grid": {"omega": [0.5, 2]}}, "--omega is 2"),
        ({"methods": ["judge"], "grid": {"seed": [1]}}, "List it under seeds"),
        ({"methods": ["judge", {"method": "judge", "k": 2}]}, "its own `title`"),
        ({"methods": ["judge"], "plot": "lines"}, "exactly one setting"),
        ({"methods": ["judge"], "datasets": ["adlut"]}, "Did you mean adult"),
        ({"methods": ["judge"], "models": ["python:nowhere:f"]}, "cannot be imported"),
    ],
)
def test_a_study_that_makes_no_sense(tmp_path, folder, study, message):
    with pytest.raises(InputError, match=message):
        fairjudge.study(write(tmp_path, **study), workspace=folder / "w")


def test_a_paired_interval_on_accuracy_matches_the_textbooks():
    rng = np.random.default_rng(0)
    labels, groups = rng.integers(2, size=(2, 2000))
    first = labels ^ (rng.random(2000) < 0.3)
    second = first ^ (rng.random(2000) < 0.1)
    runs = [RunAnswers(np.arange(2000), groups, labels, votes) for votes in (first, second)]
    gains = (first == labels).astype(int) - (second == labels)
    reach = 1.96 * gains.std() / np.sqrt(2000)
    mean, low, high = paired_differences([tuple(runs)])["accuracy"]
    assert (mean, (high - low) / 2) == (pytest.approx(gains.mean()), pytest.approx(reach, rel=0.1))
    _, low, high = paired_differences([tuple(runs), (runs[0], runs[0]), tuple(runs)])["accuracy"]
    assert high - low > 3 * reach
