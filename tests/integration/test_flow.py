"""The flow of `fit` and `run`, as Prefect, MLflow and DuckDB show it."""

import json
from inspect import unwrap
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from fairlearn.metrics import demographic_parity_difference
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter

import fairjudge
from benchmarks import synthetic
from fairjudge import FairjudgeError, ModelError, Settings
from fairjudge.connectors.orchestration.embedded import run_here
from fairjudge.connectors.sources import source
from fairjudge.flows.select import select_flow
from fairjudge.tasks.ingest import ingest
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.serialize import serialize
from tests.support import in_memory, loans, models
from tests.support.models import SMALL
from tests.support.reference import paper_score
from tests.support.runs import gpu_pool_in_this_process, query, tracking
from tests.support.server import eventually, serve

SEVEN_STAGES = ["ingest", "serialize", "embed", "jury", "prune", "select", "evaluate"]
SIGNATURE = "planted-Sig7-never-shown"
VIEWS = (
    *("runs", "rows", "unlabelled", "texts", "embeddings", "jury", "candidates", "steps"),
    *("demonstrations", "predictions", "held_out", "flipped_pairs", "comparisons", "metrics"),
)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("flow") / "o'neil's 100% {work} space"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return loans.write_csv(tmp_path_factory.mktemp("table") / "loans.csv", loans.table(200))


def run(workspace, **changes):
    models.scored.clear()
    models.embedded.clear()
    return fairjudge.run("adult", **SMALL | changes, workspace=workspace)


@pytest.fixture(scope="module")
def first(workspace):
    result = run(workspace, search="exhaustive")
    assert result["cost"]["prompts_scored"] == len(models.scored) == len(set(models.scored))
    assert result["cost"]["stages"]["select"]["prompts_scored"] == (30 + 29 + 28) * 20
    return result


@pytest.fixture(scope="module")
def biased(workspace, table):
    """A prompt that favours men, so that some of its answers flip."""
    return fairjudge.run(table, **loans.TASK | loans.SMALL, method="random", workspace=workspace)


@pytest.fixture(scope="module")
def prose(workspace):
    """A `fit` on a table with prose behind a signed address, and how often that was read."""
    rng = np.random.default_rng(0)
    words = ["she", "he", "pays", "rents", "owns", "the", "shop", "farm", "late", "and", "since"]
    rows = loans.with_column("note", lambda n, row: " ".join(rng.choice(words, 14)))
    rows = loans.with_column("approved", lambda n, row: row[-1] if n < 100 else "", rows)
    reads = []

    def answer(path, body, headers):
        reads.append("fetched")
        return (200 if path.endswith(SIGNATURE) else 403), {}, loans.delimited(rows).encode()

    whole = source.TableReader.whole
    with serve(answer) as url, pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            source.TableReader, "whole", lambda self: reads.append("parsed") or whole(self)
        )
        result = fairjudge.fit(
            f"{url}/loans.csv?sig={SIGNATURE}",
            **loans.TASK,
            model=loans.SMALL["model"],
            embedder=loans.SMALL["embedder"],
            workspace=workspace,
        )
    return result, reads


def stages_of(result, workspace, prefect_url):
    """Name the tasks that Prefect shows for a run, but for the last, which records it."""
    tags = tracking(workspace).get_run(result["mlflow_run_id"]).data.tags
    wanted = FlowRunFilter(id={"any_": [tags["prefect_flow_run_id"]]})

    def finished():
        tasks = client.read_task_runs(flow_run_filter=wanted)
        names = [task.name for task in sorted(tasks, key=lambda task: task.expected_start_time)]
        return "record" in names and all(task.state.is_completed() for task in tasks) and names

    with SyncPrefectClient(prefect_url) as client:
        return eventually(finished, 60)[:-1]


def pooled_run(table, workspace, **changes):
    settings = Settings(source=table, **loans.TASK | loans.SMALL | changes, workspace=workspace)
    return json.loads(run_here(select_flow, settings=settings, pooled=True).read_text())


def test_the_demonstrations_are_those_of_algorithm_1(first, workspace):
    sql = 'SELECT row_id, text, "group", label FROM {} WHERE run_id = ? ORDER BY position'
    jury = query(workspace, sql.format("jury"), first["mlflow_run_id"])
    pool = query(workspace, sql.format("candidates"), first["mlflow_run_id"])
    assert [row[0] for row in jury] == first["jury"]
    assert [row[0] for row in pool] == first["candidates"]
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
    out = Path(first["out"])
    rows = pq.read_table(out / "predictions.parquet").to_pydict()
    prompt = (out / "prompt.txt").read_text()
    scores = synthetic.additive([prompt.replace("{{row}}", text) for text in rows["text"]])
    assert json.loads((out / "result.json").read_text()) == first
    assert list(rows) == ["row_id", "text", "group", "label", "prediction", "probability", "score"]
    assert rows["probability"] == pytest.approx(np.exp(scores[:, 1]))
    assert first["metrics"]["dp_gap"] == pytest.approx(
        demographic_parity_difference(
            rows["label"], rows["prediction"], sensitive_features=rows["group"]
        )
    )
    assert list(first["comparisons"]) == ["random", "zero-shot", "majority"]
    assert first["comparisons"]["majority"]["metrics"]["accuracy"] == rows["label"].count(0) / 300
    assert max(first["jury"] + first["candidates"]) < 32_561 <= min(rows["row_id"])


def test_duckdb_has_all_rows_of_a_runs_tables(first, workspace):
    expected = {"rows": 3_956, "texts": 3_956, "embeddings": 400, "jury": 20, "candidates": 30}
    expected |= {"steps": 3, "demonstrations": 3, "predictions": 300, "comparisons": 900}
    expected |= {"runs": 1, "metrics": 4 * len(first["metrics"])}
    sql = "SELECT count(*) FROM {} WHERE run_id = ?"
    counts = {t: query(workspace, sql.format(t), first["mlflow_run_id"])[0][0] for t in expected}
    assert counts == expected


@pytest.mark.parametrize("view", VIEWS)
def test_every_documented_view_answers(first, prose, biased, workspace, view):
    assert query(workspace, f'SELECT * FROM "{view}"')


def test_the_run_is_in_mlflow(first, workspace):
    client = tracking(workspace)
    run_id = first["mlflow_run_id"]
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


def test_judge_has_all_seven_stages(first, workspace, prefect_url):
    assert stages_of(first, workspace, prefect_url) == SEVEN_STAGES


def test_a_blend_on_prose_embeds_and_prunes_nothing(prose, workspace, prefect_url):
    expected = [stage for stage in SEVEN_STAGES if stage not in ("jury", "prune")]
    assert stages_of(prose[0], workspace, prefect_url) == expected


def test_a_source_is_fetched_once_and_parsed_once(prose):
    result, reads = prose
    assert result["label_next"] > 0  # Writing those rows needs the source too.
    assert reads == ["fetched", "parsed"]


def test_the_signature_of_an_address_is_in_no_file_and_no_result(prose, workspace):
    files = [file for file in workspace.rglob("*") if file.is_file()]
    assert {"mlflow.db", "report.html", "fairjudge.duckdb"} <= {file.name for file in files}
    assert [file for file in files if SIGNATURE.encode() in file.read_bytes()] == []
    assert SIGNATURE not in json.dumps(prose[0])


def test_a_blend_without_a_model_has_four_stages_and_none_on_the_gpu_pool(
    table, workspace, prefect_url, monkeypatch
):
    handed_off = gpu_pool_in_this_process(monkeypatch)
    result = pooled_run(table, workspace, method="blend", model=None)
    assert stages_of(result, workspace, prefect_url) == [
        "ingest",
        "serialize",
        "select",
        "evaluate",
    ]
    assert handed_off == []


def test_a_run_through_the_gpu_pool_gives_what_it_gives_in_memory(table, workspace, monkeypatch):
    handed_off = gpu_pool_in_this_process(monkeypatch)
    settings = {"tune": True, "tune_omegas": "0.1,0.9", "validation_share": 0.3, "compare": "none"}
    result = pooled_run(table, workspace, **settings)
    expected = in_memory.run(table, **loans.TASK, **loans.SMALL, **settings).result
    assert handed_off == ["embed", "tune", "select", "evaluate"]
    for key in ("tuning", "jury", "candidates", "demonstrations", "metrics"):
        assert result[key] == expected[key]
    assert not list(workspace.glob("handoffs/*"))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"method": "logistic"}, []),
        ({"method": "fair-logistic"}, []),
        ({"method": "logistic", "compare": "zero-shot"}, ["evaluate"]),
        ({"method": "random"}, ["evaluate"]),
        ({"method": "random", "calibrate": True}, ["select", "evaluate"]),
        ({"method": "random-threshold"}, ["select", "evaluate"]),
        ({"method": "threshold-optimizer"}, ["select", "evaluate"]),
    ],
)
def test_only_stages_that_need_a_model_belong_on_the_gpu_pool(table, workspace, changes, expected):
    given = loans.TASK | loans.SMALL | {"compare": "none"} | changes
    with open_job(Settings(source=table, **given, workspace=workspace)) as job:
        data = unwrap(serialize)(job, unwrap(ingest)(job))
    assert [stage for stage in data.stages_with_model if stage not in ("embed", "tune")] == expected


def test_a_larger_k_reuses_scores_and_embeddings_while_the_catalog_is_open(first, workspace):
    with duckdb.connect(workspace / "fairjudge.duckdb", read_only=True):
        more = run(workspace, search="exhaustive", k=4, compare="none")
    assert more["demonstrations"][:3] == first["demonstrations"]
    assert more["cost"]["stages"]["select"]["prompts_scored"] == 27 * 20
    assert models.embedded == []
    latest = query(workspace, "SELECT row_id FROM latest.demonstrations ORDER BY position")
    assert latest == [(row["row_id"],) for row in more["demonstrations"]]


def test_random_has_four_stages_and_goes_to_the_mlflow_that_is_named(
    first, workspace, tmp_path, prefect_url, monkeypatch
):
    monkeypatch.setenv(
        "MLFLOW_TRACKING_URI", f"sqlite:///{workspace}/mlflow.db".replace("%", "%25")
    )
    result = run(tmp_path, method="random", compare="none", embedder="python:no_such_module:embed")
    assert stages_of(result, workspace, prefect_url) == [
        "ingest",
        "serialize",
        "select",
        "evaluate",
    ]
    assert result["metrics"] == first["comparisons"]["random"]["metrics"]
    assert not (tmp_path / "mlflow.db").exists()


def test_a_broken_model_fails_the_run_and_is_not_asked_again(workspace):
    with pytest.raises(ModelError, match=r"the fuse blew.*models.py"):
        run(workspace, model="python:tests.support.models:raising", method="zero-shot")
    assert models.scored == ["blew"]
    client = tracking(workspace)
    experiment = client.get_experiment_by_name("fairjudge").experiment_id
    assert client.search_runs([experiment], max_results=1)[0].info.status == "FAILED"


def test_a_server_that_refuses_stops_the_run_before_any_work(tmp_path):
    with (
        serve(lambda *request: (401, {}, b'{"error": "bad key"}')) as url,
        pytest.raises(FairjudgeError, match="FAIRJUDGE_API_KEY"),
    ):
        run(tmp_path, model="m", base_url=url, max_calls=10**6)
    assert models.embedded == []
    assert not (tmp_path / "mlflow.db").exists()
