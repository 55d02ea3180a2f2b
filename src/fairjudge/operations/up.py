"""`fairjudge up`: Prefect's server, MLflow's UI and the pools' workers, on loopback."""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from prefect import get_client
from prefect.client.schemas.objects import WorkerStatus
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from fairjudge.addresses import Place
from fairjudge.connectors.loopback import bypass_proxy
from fairjudge.connectors.orchestration.embedded import require_server
from fairjudge.connectors.orchestration.processes import Service, answers, stop_all, wait_until
from fairjudge.connectors.orchestration.server_start import startup_lock
from fairjudge.connectors.store.catalog import repair_paths
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.comparing import task_pages
from fairjudge.connectors.tracking.runs import open_experiment, tracking_uri
from fairjudge.errors import InputError
from fairjudge.operations.deploy import CPU_POOL, GPU_POOL, deploy
from fairjudge.progress import say

_HOST = "127.0.0.1"


def up(
    root: Place,
    port: int,
    mlflow_port: int,
    gpu_workers: int,
    ready: Callable[[dict[str, str]], None],
) -> None:
    """Run until interrupted. A server that the environment already names is used, not started."""
    bypass_proxy()
    workspace = Workspace(root)
    local_api = f"http://{_HOST}:{port}/api"
    api = (get_current_settings().api.url or local_api).rstrip("/")
    starts_mlflow = not tracking_uri(workspace).startswith(("http", "databricks"))
    environment = {"PREFECT_API_URL": api}
    mlflow = "$MLFLOW_TRACKING_URI"
    if api == local_api:
        _require_free(port, "--port")
    else:
        require_server()
    if starts_mlflow:
        _require_free(mlflow_port, "--mlflow-port")
        mlflow = os.environ["FAIRJUDGE_MLFLOW_UI"] = f"http://{_HOST}:{mlflow_port}"
    devices = _devices(gpu_workers)
    repair_paths(workspace)
    open_experiment(workspace)

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    servers: list[Service] = []
    workers: list[Service] = []
    logs = workspace.logs
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        stack.callback(_stop, servers)
        stack.callback(_stop, workers)  # First, so that their runs can still report how they ended.
        stack.enter_context(temporary_settings({PREFECT_API_URL: api}))
        say(f"Starting. Logs are in {logs}")
        if starts_mlflow:
            servers.append(_mlflow_server(workspace, mlflow_port))
        if api == local_api:
            command = f"prefect server start --host {_HOST} --port {port}".split()
            with startup_lock():
                servers.append(Service("prefect", command, environment, logs))
                wait_until(lambda: answers(f"{api}/health"), servers)
        deploy(None, {})
        workers.append(_worker("cpu", CPU_POOL, environment, logs))
        for number, device in enumerate(devices):
            workers.append(_worker(f"gpu-{number}", GPU_POOL, environment | device, logs))
        wait_until(lambda: {_known_as(w.name) for w in workers} <= _online(), servers + workers)
        wait_until(lambda: not starts_mlflow or answers(f"{mlflow}/health"), servers)
        for name, page in task_pages(workspace).items():
            say(f"The runs of {name}: {page}")
        ready({"prefect": api.removesuffix("/api"), "api": api, "mlflow": mlflow})
        wait_until(lambda: False, servers + workers, float("inf"))


def _mlflow_server(workspace: Workspace, port: int) -> Service:
    command = f"mlflow server --host {_HOST} --port {port} --workers 1 --no-serve-artifacts"
    environment = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(workspace),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return Service("mlflow", command.split(), environment, workspace.logs)


def _worker(role: str, pool: str, environment: dict[str, str], logs: Path) -> Service:
    """Start a worker. A CPU worker has no limit, because its runs mostly wait on the GPU pool."""
    name = f"worker-{role}"
    command = ["prefect", "worker", "start", "--pool", pool, "--name", _known_as(name)]
    limit = ["--limit", "1"] if pool == GPU_POOL else []
    return Service(name, command + limit, environment | {"PREFECT_WORKER_QUERY_SECONDS": "2"}, logs)


def _known_as(name: str) -> str:
    return f"{name}-{socket.gethostname()}-{os.getpid()}"


def _devices(workers: int) -> list[dict[str, str]]:
    """Each GPU worker's environment. A single worker sees every GPU, so that a large model fits."""
    import torch

    count = torch.cuda.device_count()
    if not count and not torch.backends.mps.is_available():
        say("No GPU was found, so the GPU pool's work will run on the CPU.")
    if workers == 1 or not count:
        return [{}] * workers
    if workers > count:
        raise InputError(f"--gpu-workers is {workers}, but there are {count} GPUs. Lower it.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    return [{"CUDA_VISIBLE_DEVICES": device} for device in visible[:workers]]


def _require_free(port: int, flag: str) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Port {port} is in use or not allowed. Choose another with {flag}."
        ) from error


def _online() -> set[str]:
    with get_client(sync_client=True) as client:
        workers = client.read_workers_for_work_pool(CPU_POOL)
        workers += client.read_workers_for_work_pool(GPU_POOL)
    return {worker.name for worker in workers if worker.status == WorkerStatus.ONLINE}


def _stop(services: list[Service]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    stop_all(services)
