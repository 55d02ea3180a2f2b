"""Look at what a finished run left, and stand in for the GPU pool."""

from pathlib import Path

import duckdb
import pandas as pd
import pytest


def own_predictions(result):
    return pd.read_parquet(Path(result["out"]) / "predictions.parquet")


def assert_own(result, found):
    own = own_predictions(result)
    found = pd.DataFrame(found).iloc[own["row_id"]]
    assert found["prediction"].tolist() == own["prediction"].tolist()
    assert found["probability"].tolist() == pytest.approx(own["probability"].tolist(), abs=1e-5)


def query(workspace, sql, *parameters):
    with duckdb.connect(workspace / "fairjudge.duckdb", read_only=True) as catalog:
        return catalog.execute(sql, parameters).fetchall()


def tracking(workspace):
    from mlflow import MlflowClient

    address = f"sqlite:///{workspace}/mlflow.db".replace("%", "%25")
    return MlflowClient(address, address)


def gpu_pool_in_this_process(monkeypatch):
    """Answer each hand-off from its file, as a worker would. Return the list of stages so far."""
    from fairjudge.flows.gpu_stage import gpu_stage_flow

    stages = []

    def run_on_pool(deployment, runs, wait):
        for parameters in runs.values():
            stages.append(parameters["stage"])
            gpu_stage_flow.fn(**parameters)
        return [None] * len(runs)

    monkeypatch.setattr("fairjudge.tasks.handoff.run_on_pool", run_on_pool)
    return stages
