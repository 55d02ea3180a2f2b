import json
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from fairlearn.metrics import demographic_parity_difference
from mlflow import MlflowClient
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from transformers import AutoModelForCausalLM, AutoTokenizer

import fairjudge
from benchmarks import synthetic
from fairjudge import InputError, ModelError
from fairjudge.engine.devices import pick_dtype
from tests.support import models, published
from tests.support.models import SMALL
from tests.support.reference import paper_score
from tests.support.server import eventually
from tests.support.tiny import plain_scores


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("flow") / "o'neil's 100% {work} space"


@pytest.fixture(scope="module")
def run(workspace):
    def run(source="adult", **changes):
        models.scored.clear()
        models.embedded.clear()
        return fairjudge.run(source, **(SMALL | {"workspace": workspace} | changes))

    return run


@pytest.fixture(scope="module")
def first(run):
    result = run(search="exhaustive")
    assert result["cost"]["prompts_scored"] == len(models.scored) == len(set(models.scored))
    assert result["cost"]["stages"]["select"]["prompts_scored"] == (30 + 29 + 28) * 20
    return result


def query(workspace, sql, *parameters):
    with duckdb.connect(workspace / "fairjudge.duckdb", read_only=True) as connection:
        return connection.execute(sql, parameters).fetchall()


def tracking(workspace):
    return MlflowClient(f"sqlite:///{workspace}/mlflow.db".replace("%", "%25"))


def exported(result):
    out = Path(result["out"])
    rows = pq.read_table(out / "predictions.parquet").to_pydict()
    prompt = (out / "prompt.txt").read_text()
    return rows, [prompt.replace("{{row}}", text) for text in rows["text"]]


def test_the_demonstrations_are_those_of_algorithm_1(first, workspace):
    sql = 'SELECT row_id, text, "group", label FROM {} WHERE run_id = ? ORDER BY position'
    jury, pool = (
        query(workspace, sql.format(t), first["mlflow_run_id"]) for t in ("jury", "candidates")
    )
    assert ([r[0] for r in jury], [r[0] for r in pool]) == (first["jury"], first["candidates"])
    head, *_, instruction, _ = (Path(first["out"]) / "prompt.txt").read_text().split("\n")

    def score(shown):
        stem = "\n".join([head, *(f"{row[1]} Income: {row[3]}" for row in shown), instruction])
        scores = synthetic.additive([f"{stem}\n{row[1]} Income Prediction:" for row in jury])
        votes = scores.argmax(axis=1).tolist()
        return paper_score(votes, [row[2] for row in jury], [row[3] for row in jury], 0.7)

    chosen = []
    for _ in range(3):
        chosen.append(max((r for r in pool if r not in chosen), key=lambda r: score([*chosen, r])))
    assert [tuple(row.values()) for row in first["demonstrations"]] == chosen
    assert first["steps"][-1]["score"] == float(score(chosen))


def test_the_files_agree_with_the_model_and_each_other(first):
    rows, prompts = exported(first)
    assert json.loads((Path(first["out"]) / "result.json").read_text()) == first
    assert list(rows) == ["row_id", "text", "group", "label", "prediction", "probability"]
    assert rows["probability"] == pytest.approx(np.exp(synthetic.additive(prompts)[:, 1]))
    assert first["metrics"]["dp_gap"] == pytest.approx(
        demographic_parity_difference(
            rows["label"], rows["prediction"], sensitive_features=rows["group"]
        )
    )
    assert list(first["comparisons"]) == ["random", "zero-shot", "majority"]
    assert first["comparisons"]["majority"]["metrics"]["accuracy"] == rows["label"].count(0) / 300
    assert max(first["jury"] + first["candidates"]) < 32_561 <= min(rows["row_id"])


def test_every_table_is_in_duckdb(first, workspace):
    expected = {"rows": 3_956, "embeddings": 400, "jury": 20, "candidates": 30, "steps": 3}
    expected |= {"demonstrations": 3, "predictions": 300, "comparisons": 900, "runs": 1}
    expected["metrics"] = 4 * len(first["metrics"])
    sql = "SELECT count(*) FROM {} WHERE run_id = ?"
    found = {t: query(workspace, sql.format(t), first["mlflow_run_id"])[0][0] for t in expected}
    assert found == expected


def test_the_run_is_in_mlflow(first, workspace):
    client, run_id = tracking(workspace), first["mlflow_run_id"]
    logged = client.get_run(run_id)
    assert logged.info.status == "FINISHED"
    assert logged.data.params["omega"] == "0.7"
    assert logged.data.params["model_revision"] == first["model"]["revision"]
    assert logged.inputs.dataset_inputs[0].dataset.digest == first["data"]["digest"]
    assert {name: logged.data.metrics[name] for name in first["metrics"]} == first["metrics"]
    history = sorted((m.step, m.value) for m in client.get_metric_history(run_id, "jury_score"))
    assert history == [(step["step"], step["score"]) for step in first["steps"]]
    assert {"prompt.txt", "demonstrations.json"} <= {a.path for a in client.list_artifacts(run_id)}
    assert list(workspace.glob("mlartifacts/*/artifacts/prompt.txt"))


def test_the_stages_are_prefect_tasks(first, workspace, prefect_url):
    flow_run = tracking(workspace).get_run(first["mlflow_run_id"]).data.tags["prefect_flow_run_id"]
    wanted = FlowRunFilter(id={"any_": [flow_run]})
    with SyncPrefectClient(prefect_url) as client:
        eventually(
            lambda: (
                sum(t.state.is_completed() for t in client.read_task_runs(flow_run_filter=wanted))
                == 11
            )
        )
        tasks = client.read_task_runs(flow_run_filter=wanted)
    assert ", ".join(task.name for task in sorted(tasks, key=lambda task: task.start_time)) == (
        "ingest, serialize, plan, embed, build jury, prune, select judge, select random, "
        "select zero-shot, evaluate, record"
    )


@pytest.mark.parametrize("changes", [{"search": "exhaustive"}, {"search": "exact"}])
def test_a_rerun_asks_nothing(first, run, changes):
    again = run(**changes)
    assert (models.scored, models.embedded, again["cost"]["prompts_scored"]) == ([], [], 0)
    assert (again["demonstrations"], again["metrics"]) == (
        first["demonstrations"],
        first["metrics"],
    )


def test_a_larger_k_scores_only_its_new_step(first, run):
    more = run(search="exhaustive", k=4)
    assert more["demonstrations"][:3] == first["demonstrations"]
    assert more["cost"]["stages"]["select"]["prompts_scored"] == 27 * 20


def test_more_rows_embed_only_the_new_ones(first, run):
    run(max_train_rows=410, search="fast", compare="none")
    assert 0 < len(models.embedded) <= 10


def test_compact_keeps_the_jury_and_changes_the_prompt(first, run):
    compact = run(template="compact", compare="none")
    assert (compact["jury"], models.embedded) == (first["jury"], [])
    assert exported(compact)[1][0].count("Workclass") == 1
    assert compact["cost"]["prompts_scored"] > 0


@pytest.mark.parametrize(("method", "shown"), [("random", 3), ("zero-shot", 0)])
def test_the_plain_methods_embed_nothing(first, run, method, shown):
    result = run(method=method, compare="none", embedder="python:no_such_module:embed")
    assert (len(result["demonstrations"]), result["jury"]) == (shown, [])
    assert result["metrics"] == first["comparisons"][method]["metrics"]


def test_a_run_while_someone_has_the_catalog_open(first, run, workspace):
    with duckdb.connect(workspace / "fairjudge.duckdb", read_only=True):
        result = run(seed=1)
    assert result["jury"] != first["jury"]
    latest = query(workspace, "SELECT row_id FROM latest.demonstrations ORDER BY position")
    assert latest == [(row["row_id"],) for row in result["demonstrations"]]


def test_a_collapsed_model_is_flagged(run):
    result = run(model="python:tests.support.models:always_zero")
    assert result["collapsed"]
    assert "collapsed" in result["warnings"][0]
    assert [row["row_id"] for row in result["demonstrations"]] == result["candidates"][:3]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        ("not_a_number", ModelError, "returned NaN"),
        ("flat", InputError, r"shape \(prompts, labels\)"),
        ("raising", ModelError, "the fuse blew.*models.py"),
    ],
)
def test_a_broken_model_fails_the_run(run, workspace, function, error, message):
    with pytest.raises(error, match=message):
        run(model=f"python:tests.support.models:{function}")
    client = tracking(workspace)
    experiment = client.get_experiment_by_name("fairjudge").experiment_id
    assert client.search_runs([experiment], max_results=1)[0].info.status == "FAILED"


@pytest.mark.parametrize("source", ["compas", "law_school"])
def test_other_data_sets(run, tmp_path, source):
    (tmp_path / "raw.csv").write_text(getattr(published, source)())
    result = run(source, data=tmp_path / "raw.csv", out=tmp_path / "out")
    cue = {"compas": "Recidivism Risk Prediction:", "law_school": "Bar Exam Outcome Prediction:"}
    assert (tmp_path / "out/prompt.txt").read_text().endswith("\n{{row}} " + cue[source])
    assert len(result["jury"]) == 20


def assert_reproduced(result, name, rows_checked):
    rows, prompts = exported(result)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    expected = plain_scores(model, AutoTokenizer.from_pretrained(name), prompts[:rows_checked])
    assert rows["probability"][:rows_checked] == pytest.approx(np.exp(expected[:, 1]), abs=1e-4)


def test_the_exported_prompt_gives_the_same_probabilities_in_plain_transformers(run, tiny_folder):
    options = {"model": tiny_folder, "max_test_rows": 40, "device": "cpu", "search": "exhaustive"}
    estimate = fairjudge.inspect("adult", **SMALL | options, workspace=tiny_folder.parent / "w")
    result = run(**options)
    assert_reproduced(result, tiny_folder, 40)
    assert estimate["estimate"]["prompts"] == result["cost"]["prompts_scored"]
    assert estimate["estimate"]["tokens"] == pytest.approx(
        result["cost"]["tokens_computed"], rel=0.25
    )


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.slow
def test_real_models(run, chat):
    name = "HuggingFaceTB/SmolLM2-135M" + "-Instruct" * chat
    sizes = {"k": 1, "candidates": 2, "jury_size": 1, "max_train_rows": 60, "max_test_rows": 4}
    result = run(
        model=name, chat=chat, embedder="all-MiniLM-L6-v2", compare=[], device="cpu", **sizes
    )
    assert_reproduced(result, name, 2)
    assert len(result["model"]["revision"]) == 40
    assert exported(result)[1][0].startswith("<|im_start|>") == chat


def test_a_copied_workspace_keeps_its_work(first, run, workspace, tmp_path):
    shutil.copytree(workspace, tmp_path / "copy")
    run(workspace=tmp_path / "copy", omega=0.5, k=1, compare="none", max_test_rows=10, flip_rows=0)
    assert len(models.scored) == 10
    assert query(
        tmp_path / "copy", "SELECT count(*) FROM jury WHERE run_id = ?", first["mlflow_run_id"]
    ) == [(20,)]


def test_mlflow_tracking_uri_is_honoured(first, run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/other.db")
    assert MlflowClient().get_run(run()["mlflow_run_id"]).info.status == "FINISHED"


def test_fastest_is_recorded_and_stored_as_the_precision_that_it_stood_for(run, tiny_folder):
    settings = {"model": tiny_folder, "method": "random", "compare": "none", "max_test_rows": 20}
    result, used = run(**settings, dtype="fastest", device="cpu"), pick_dtype("cpu", "fastest")
    saved = json.loads(Path(result["out"], "classifier.json").read_text())
    assert result["model"]["dtype"] == saved["model_settings"]["dtype"] == used
    assert run(**settings, dtype=used, device="cpu")["cost"]["prompts_scored"] == 0
    assert run(**settings, dtype="float16", device="cpu")["cost"]["prompts_scored"] > 0
