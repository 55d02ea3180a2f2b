"""Runs in MLflow."""

import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import requires
from pathlib import Path
from typing import Any

from filelock import FileLock

from fairjudge.connectors._workspace import Workspace
from fairjudge.errors import InputError

_EXPERIMENT = "fairjudge"
_LONGEST_PARAM = 6000


def _client(workspace: Workspace) -> Any:
    from mlflow import MlflowClient

    logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
    # A percent sign or question mark in the path would be read as part of the URL's syntax.
    path = str(workspace.root / "mlflow.db").replace("%", "%25").replace("?", "%3F")
    return MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{path}")


@contextmanager
def tracked_run(workspace: Workspace, name: str, tags: Mapping[str, str]) -> Iterator[str]:
    """Yield a new run's id, and end the run as finished, failed or killed."""
    client, experiment_id = _open_experiment(workspace)
    run_id: str = client.create_run(experiment_id, run_name=name, tags=dict(tags)).info.run_id
    try:
        yield run_id
    except BaseException as error:
        with suppress(Exception):  # The first error is the one to report.
            client.set_terminated(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    client.set_terminated(run_id)


def _open_experiment(workspace: Workspace) -> tuple[Any, str]:
    own_store = not os.environ.get("MLFLOW_TRACKING_URI")
    try:
        # Two processes that create the store at once corrupt each other's migrations.
        with FileLock(workspace.root / "mlflow.lock"):
            client = _client(workspace)
            experiment = client.get_experiment_by_name(_EXPERIMENT)
            if experiment is None:
                served = client.tracking_uri.startswith(("http", "databricks"))
                location = None if served else (workspace.root / "mlartifacts").as_uri()
                return client, client.create_experiment(_EXPERIMENT, artifact_location=location)
    except Exception as error:  # Each kind of store raises its own.
        if own_store:
            raise
        # The error's text is left out, because it repeats the URI and any password in it.
        raise InputError(
            f"Cannot use the MLflow store in $MLFLOW_TRACKING_URI ({type(error).__name__}). Start "
            "its server, or unset the variable to use the workspace's own store."
        ) from error
    if experiment.lifecycle_stage == "deleted":
        raise InputError(
            f"The MLflow experiment {_EXPERIMENT} was deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or use another --workspace."
        )
    return client, experiment.experiment_id


def log_run(
    workspace: Workspace,
    run_id: str,
    *,
    params: Mapping[str, Any],
    metrics: Iterable[tuple[str, float | None, int]],
    data: Mapping[str, str],
    files: Iterable[Path],
) -> None:
    """`metrics` holds (name, value, step); undefined values are left out."""
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    client, now = _client(workspace), int(time.time() * 1000)
    client.log_batch(
        run_id,
        params=[Param(name, str(value)[:_LONGEST_PARAM]) for name, value in params.items()],
        metrics=[Metric(name, v, now, step) for name, v, step in metrics if v is not None],
    )
    dataset = Dataset(data["name"], data["digest"], source_type="code", source="{}")
    client.log_inputs(run_id, [DatasetInput(dataset)])
    for file in files:
        client.log_artifact(run_id, str(file))


def log_model(workspace: Workspace, run_id: str, classifier: Path, settings: Iterable[str]) -> None:
    """Log the pyfunc model `runs:/RUN_ID/model`. `settings` are those that loading may replace."""
    import mlflow.pyfunc

    with tempfile.TemporaryDirectory() as temporary:
        data, model = Path(temporary, "classifier"), Path(temporary, "model")
        data.mkdir()
        shutil.copy(classifier, data)
        mlflow.pyfunc.save_model(
            str(model),
            loader_module="fairjudge.pyfunc",
            data_path=str(data),
            model_config=dict.fromkeys(settings),
            # fairjudge itself is not listed: on PyPI that name would fetch nothing, or a stranger's.
            pip_requirements=[line for line in requires("fairjudge") or [] if "extra" not in line],
        )
        _client(workspace).log_artifacts(run_id, str(model), "model")


def metric_part(text: str, taken: Iterable[str] = ()) -> str:
    """Users' text as one part of a metric's name, which allows few characters."""
    part = re.sub(r"[^A-Za-z0-9_-]", "_", text)[:100] or "_"
    while part in taken:
        part += "_"
    return part
