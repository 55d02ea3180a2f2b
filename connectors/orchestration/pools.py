"""Start runs of a deployment, wait for them, and take them down if the caller stops."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, StateType, WorkerStatus
from prefect.context import FlowRunContext
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling

from fairjudge.errors import FairjudgeError, InputError, ModelError
from fairjudge.progress import say

SELECT = "fairjudge-select/deployed"
STUDY = "fairjudge-study/deployed"
GPU_STAGE = "fairjudge-gpu-stage/deployed"

_POLL_SECONDS = 1.0
_ERRORS = {kind.__name__: kind for kind in (InputError, ModelError, FairjudgeError)}


def run_name(text: str) -> str:
    """Prefect refuses names that hold some characters, and takes braces for a template."""
    return re.sub(r"[/%&><{}]", "_", text)


def run_on_pool(
    deployment: str, runs: Mapping[str, dict[str, Any]], wait: float
) -> list[FairjudgeError | None]:
    """Start a run for each name and its parameters, and return each one's error or None.

    A worker is awaited for `wait` seconds.
    """
    start: Any = run_deployment
    started: list[UUID] = []
    with get_client(sync_client=True) as client:
        pool = _pool_of(client, deployment)
        try:
            for name, given in runs.items():
                run = start(deployment, parameters=given, flow_run_name=run_name(name), timeout=0)
                started.append(run.id)
            _wait(client, pool, started, wait)
        except BaseException:
            for run_id in started:
                with suppress(Exception):  # The first error is the one to report.
                    _cancel(client, run_id)
            raise
        return [_fault(client.read_flow_run(run_id)) for run_id in started]


def capacity_of(deployment: str) -> int:
    """How many of its runs can work at once: its pool's limit, or else its workers."""
    with get_client(sync_client=True) as client:
        pool = _pool_of(client, deployment)
        return client.read_work_pool(pool).concurrency_limit or _workers_online(client, pool) or 1


def _pool_of(client: SyncPrefectClient, deployment: str) -> str:
    try:
        return str(client.read_deployment_by_name(deployment).work_pool_name)
    except ObjectNotFound:
        raise InputError(
            f"Prefect has no deployment {deployment}. Run `fairjudge deploy`."
        ) from None


def _workers_online(client: SyncPrefectClient, pool: str) -> int:
    return sum(w.status == WorkerStatus.ONLINE for w in client.read_workers_for_work_pool(pool))


def _wait(client: SyncPrefectClient, pool: str, waiting: list[UUID], wait: float) -> None:
    unattended_since = None
    while True:
        runs = [client.read_flow_run(run_id) for run_id in waiting]
        waiting = [run.id for run in runs if not (run.state and run.state.is_final())]
        if not waiting:
            return
        is_running = any(run.state_type == StateType.RUNNING for run in runs)
        if is_running or _workers_online(client, pool):
            unattended_since = None
        elif unattended_since is None:
            unattended_since = time.monotonic()
            _warn(f"No worker of the pool {pool} is online. Waiting up to {wait:.0f} s for one.")
        elif time.monotonic() - unattended_since > wait:
            raise FairjudgeError(
                f"No worker of the pool {pool} came online within {wait:.0f} s. Start one with "
                f"`fairjudge up` or `prefect worker start --pool {pool}`, or raise --worker-wait."
            )
        time.sleep(_POLL_SECONDS + len(waiting) / 10)


def _warn(text: str) -> None:
    if FlowRunContext.get():
        get_run_logger().warning(text)
    else:
        say(text)


def _cancel(client: SyncPrefectClient, run_id: UUID) -> None:
    state = client.read_flow_run(run_id).state
    if state and not state.is_final():
        # Only a worker can finish cancelling a run, and one that is still queued has none.
        wanted: Any = Cancelled if state.is_scheduled() else Cancelling
        client.set_flow_run_state(run_id, wanted(message="Its parent stopped."), force=True)


def _fault(run: FlowRun) -> FairjudgeError | None:
    """Rebuild the error of a run that failed. A deliberate one keeps its kind."""
    assert run.state
    if run.state.is_completed():
        return None
    message = run.state.message or ""
    if match := re.search(rf"\b({'|'.join(_ERRORS)}): (.*)", message, re.DOTALL):
        return _ERRORS[match[1]](match[2])
    return FairjudgeError(
        f"The flow run '{run.name}' ended as {run.state.name}. {message} Its finished work is "
        "stored, so the same job continues from there."
    )
