"""Runs in MLflow."""

import logging
import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from fairjudge.addresses import Place
from fairjudge.connectors.loopback import bypass_proxy
from fairjudge.connectors.orchestration.faults import causes
from fairjudge.connectors.sources.snapshots import local_copy
from fairjudge.connectors.store.activity import abandoned, holding
from fairjudge.connectors.store.files import copy_tree
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.store.privacy import close_like_new
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError

EXPERIMENT = "fairjudge"
_OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}
_LONGEST_PARAM = 6000
_USUAL_UI = "http://127.0.0.1:5000"
_LOGIN = re.compile(r"://[^/\s]*@")


def _users_store(kind: str) -> str | None:
    return os.environ.get(f"MLFLOW_{kind}_URI")


def tracking_uri(workspace: Workspace) -> str:
    if not (isinstance(workspace.root, Path) or _users_store("TRACKING")):
        raise InputError(
            f"The workspace {workspace.root} is in a bucket, which cannot hold MLflow's store. Set "
            "MLFLOW_TRACKING_URI to an MLflow server."
        )
    return _users_store("TRACKING") or _sqlite_uri(workspace.mlflow_store)


def _sqlite_uri(store: Path) -> str:
    # A percent sign or question mark in the path would be read as part of the URL's syntax.
    return "sqlite:///" + str(store).replace("%", "%25").replace("?", "%3F")


def open_client(workspace: Workspace) -> Any:
    from mlflow import MlflowClient

    bypass_proxy()
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # It would show a password.
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    uri = tracking_uri(workspace)
    if not _users_store("TRACKING"):
        # MLflow's pooled connections would outlive a store that is deleted or moved.
        os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        store = workspace.mlflow_store
        with lock_at(store.with_suffix(".db.lock")):
            if not store.exists():
                _create_store(store)
            if not _is_whole(store):
                raise InputError(
                    f"MLflow's store {store} is damaged. Restore it from a backup, or move it away "
                    "to start with no runs and no champion."
                )
    return _WithoutPasswords(MlflowClient(uri, _users_store("REGISTRY") or uri))


class _WithoutPasswords:
    """An MLflow client whose errors leave out the login in a server's address."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                return getattr(self._client, name)(*arguments, **options)
            except Exception as error:
                for cause in causes(error):
                    if _LOGIN.search(str(cause)):
                        cause.args = (_LOGIN.sub("://", str(cause)),)
                raise

        return call


def _create_store(store: Path) -> None:
    """Copy a blank store, which appears whole. A machine runs MLflow's slow migrations only once."""
    from mlflow import MlflowClient, __version__

    blank = user_cache_path("fairjudge") / f"mlflow-{__version__}.db"
    if blank.is_file() and _is_whole(blank):
        copy_tree(blank, store)
        return
    with tempfile.TemporaryDirectory() as folder:
        migrated = Path(folder, "mlflow.db")
        MlflowClient(_sqlite_uri(migrated)).search_experiments()
        copy_tree(migrated, store)
        with suppress(OSError):  # A home folder may be read-only.
            copy_tree(migrated, blank)


def _is_whole(store: Path) -> bool:
    try:
        with closing(sqlite3.connect(store, timeout=60)) as connection:
            connection.execute("SELECT count(*) FROM experiments")
    except sqlite3.DatabaseError as error:
        if "locked" in str(error):
            raise
        return False
    return True


def experiment_page(workspace: Workspace, experiment_id: str) -> str:
    """Return its address in MLflow's UI, without any password that the tracking URI holds."""
    address = _LOGIN.sub("://", os.environ.get("FAIRJUDGE_MLFLOW_UI") or tracking_uri(workspace))
    root = address.partition("?")[0].rstrip("/") if address.startswith("http") else _USUAL_UI
    return f"{root}/#/experiments/{experiment_id}"


def run_page(workspace: Workspace, run_id: str) -> str:
    experiment_id = open_client(workspace).get_run(run_id).info.experiment_id
    return f"{experiment_page(workspace, experiment_id)}/runs/{run_id}"


@contextmanager
def tracked_run(workspace: Workspace, name: str, tags: Mapping[str, str]) -> Iterator[str]:
    """Yield a new run's id, and end the run as finished, failed or killed.

    A run whose process died without a word is ended by the next one to start.
    """
    client, experiment_id = open_experiment(workspace)
    if not _users_store("TRACKING"):  # It will hold the prompt, and may be older than this job.
        close_like_new(workspace.mlflow_store)
    for dead in abandoned(workspace):
        with suppress(Exception):  # It was no run, or one of another store.
            if client.get_run(dead).info.status == "RUNNING":
                client.set_terminated(dead, "KILLED")
    run_id: str = client.create_run(experiment_id, run_name=name, tags=dict(tags)).info.run_id
    with holding(workspace, run_id):
        try:
            yield run_id
        except BaseException as error:
            with suppress(Exception):  # The first error is the one to report.
                client.set_terminated(
                    run_id, "FAILED" if isinstance(error, Exception) else "KILLED"
                )
            raise
        client.set_terminated(run_id)


def open_experiment(workspace: Workspace) -> tuple[Any, str]:
    """Return a client, and the id of the experiment that holds all runs."""
    own_store = not _users_store("TRACKING")
    for kind in ("TRACKING", "REGISTRY"):
        if (_users_store(kind) or "").startswith("databricks"):
            raise InputError(
                f"$MLFLOW_{kind}_URI names Databricks, whose experiments and registry need other names "
                "than fairjudge gives them. Name an MLflow server, or unset the variable."
            )
    with lock_at(workspace.lock_file("mlflow")):
        try:
            client = open_client(workspace)
            experiment = client.get_experiment_by_name(EXPERIMENT)
            if experiment is None:
                served = tracking_uri(workspace).startswith("http")
                location = None if served else workspace.mlflow_artifacts.as_uri()
                return client, client.create_experiment(EXPERIMENT, location, _OPENS_ON_RUNS)
        except Exception as error:  # Each kind of store raises its own.
            if own_store:
                raise
            # The error's text is left out, because it repeats the URI and any password in it.
            raise InputError(
                f"Cannot use the MLflow store in $MLFLOW_TRACKING_URI ({type(error).__name__}). "
                "Start its server, or unset the variable to use the workspace's own store."
            ) from error
    if experiment.lifecycle_stage == "deleted":
        raise InputError(
            f"The MLflow experiment {EXPERIMENT} was deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or use another --workspace."
        )
    return client, experiment.experiment_id


def log_run(
    workspace: Workspace,
    run_id: str,
    *,
    params: Mapping[str, Any] = {},
    tags: Mapping[str, str] = {},
    metrics: Iterable[tuple[str, float | None, int]] = (),
    data: Mapping[str, Any] | None = None,
    files: Iterable[Place] = (),
) -> None:
    """Add to a run. `metrics` holds (name, value, step); undefined values are left out."""
    from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

    client = open_client(workspace)
    now = int(time.time() * 1000)
    client.log_batch(
        run_id,
        params=[Param(name, str(value)[:_LONGEST_PARAM]) for name, value in params.items()],
        tags=[RunTag(name, value) for name, value in tags.items()],
        metrics=[Metric(name, v, now, step) for name, v, step in metrics if v is not None],
    )
    if data:
        dataset = Dataset(data["name"], data["digest"], source_type="code", source="{}")
        client.log_inputs(run_id, [DatasetInput(dataset)])
    for file in files:
        client.log_artifact(run_id, str(local_copy(file)))


def metric_part(text: str, taken: Iterable[str] = ()) -> str:
    """Make a user's text one part of a metric's name, which allows few characters."""
    part = re.sub(r"[^\w-]", "_", text)[:100] or "_"
    while part in taken:
        part += "_"
    return part
