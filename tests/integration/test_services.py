"""MLflow and Prefect as other people run them."""

from base64 import b64encode
from inspect import signature
from traceback import format_exception

import mlflow.pyfunc
import pytest
from mlflow.exceptions import MlflowException
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.settings import PREFECT_API_URL, temporary_settings

from fairjudge import InputError
from fairjudge.connectors.orchestration.embedded import require_server
from fairjudge.connectors.orchestration.faults import is_transient
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.runs import open_client, open_experiment, run_page
from fairjudge.operations.deploy import deploy
from tests.support.server import serve


def test_a_dropped_connection_to_mlflow_is_retried_and_a_refusal_is_not(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")

    def fault(answer):
        with serve(answer) as url, pytest.raises(MlflowException) as caught:
            mlflow.MlflowClient(url, url).get_experiment("0")
        return caught.value

    def hang_up(*request):
        raise ConnectionAbortedError

    assert is_transient(fault(hang_up))
    assert not is_transient(fault(lambda *request: (404, {}, b"{}")))


def test_databricks_is_refused_before_any_call(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
    monkeypatch.setattr(f"{open_experiment.__module__}.open_client", None)
    with pytest.raises(InputError, match="names Databricks"):
        open_experiment(Workspace(tmp_path))


def test_the_private_function_of_mlflow_that_we_replace_has_not_moved():
    assert len(signature(mlflow.pyfunc._enforce_schema).parameters) == 3
    assert "_enforce_schema" in mlflow.pyfunc._validate_prediction_input.__code__.co_names


def test_a_prefect_server_that_wants_a_password():
    def answer(path, body, headers):
        return 200 if path.endswith("/health") else 401, {}, b"{}"

    with (
        serve(answer) as url,
        temporary_settings({PREFECT_API_URL: f"{url}/api"}),
        pytest.raises(InputError, match="PREFECT_API_AUTH_STRING"),
    ):
        require_server()


def test_deploying_again_keeps_what_an_operator_set(prefect_url):
    with (
        temporary_settings({PREFECT_API_URL: prefect_url}),
        SyncPrefectClient(prefect_url) as client,
    ):
        names = deploy(None, {})["deployments"]
        first = client.read_deployment_by_name(names[0])
        own = {"working_dir": "/srv", "env": {"HF_HOME": "/srv/models"}}
        client.update_deployment(first.id, DeploymentUpdate(job_variables=own))
        deploy(None, {})
        found = client.read_deployment(first.id).job_variables
        for name in names:  # Other tests share this server.
            client.delete_deployment(client.read_deployment_by_name(name).id)
    assert found == own | {"env": first.job_variables["env"] | own["env"]}


def test_the_password_of_an_mlflow_server_is_used_and_never_shown(tmp_path, monkeypatch, capsys):
    logins = set()

    def answer(path, body, headers):
        logins.add(headers["Authorization"])
        if "runs/" not in path:
            raise ConnectionAbortedError
        return 200, {}, b'{"run": {"info": {"run_id": "a", "experiment_id": "1"}}}'

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with serve(answer) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url.replace("://", "://ann:hunter2@"))
        client = open_client(Workspace(tmp_path))
        client.set_terminated("a")
        with pytest.raises(MlflowException) as caught:
            client.get_experiment("0")
        assert run_page(Workspace(tmp_path), "a") == f"{url}/#/experiments/1/runs/a"
    assert logins == {f"Basic {b64encode(b'ann:hunter2').decode()}"}
    assert url in str(caught.value)
    assert "hunter2" not in "".join([*format_exception(caught.value), *capsys.readouterr()])
