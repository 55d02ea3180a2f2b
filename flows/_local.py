"""Run a flow in this process, against the user's Prefect server or an embedded one."""

import atexit
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from filelock import FileLock
from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_UI_URL,
    get_current_settings,
    temporary_settings,
)

from fairjudge._progress import say
from fairjudge.connectors._processes import watchdog
from fairjudge.errors import InputError

R = TypeVar("R")

_STARTUP_SECONDS = 180
_SETTLE_SECONDS = 10
# Where `fairjudge up` later shows the runs of an embedded server.
_USUAL_UI = "http://127.0.0.1:4200"

_finished: list[UUID] = []
"""The last run on the embedded server."""


def run_here(flow: Flow[Any, R], *arguments: Any) -> R:
    with ExitStack() as stack:
        stack.enter_context(_quiet_console())
        embedded = not get_current_settings().api.url
        if embedded:
            stack.enter_context(
                temporary_settings({PREFECT_API_URL: _embedded_server(), PREFECT_UI_URL: _USUAL_UI})
            )
        else:
            require_server()
        call: Callable[..., Any] = flow
        state = call(*arguments, return_state=True)
        EventsWorker.drain_all(timeout=_SETTLE_SECONDS, at_exit=False)
        if embedded:
            _finished[:] = [state.state_details.flow_run_id]
        result: R = state.result()
        return result


@cache
def _embedded_server() -> str:
    """Started once, on loopback; it ends with this process."""
    from prefect.server.api.server import SubprocessASGIServer

    say("Starting an embedded Prefect server")
    server = SubprocessASGIServer()
    with startup_lock():
        server.start(timeout=_STARTUP_SECONDS)
    assert server.server_process is not None
    guard = watchdog(server.server_process.pid)

    @atexit.register
    def stop() -> None:
        with _quiet_console():
            with suppress(Exception):  # The server must stop, whatever becomes of the records.
                for flow_run_id in _finished:
                    _settle(server.api_url, flow_run_id)
            guard.kill()
            server.stop()

    return server.api_url


def startup_lock() -> FileLock:
    """Two servers that migrate a new database at once collide."""
    return FileLock(get_current_settings().home / "fairjudge-startup.lock")


def require_server() -> None:
    if not get_current_settings().api.url:
        raise InputError(
            "This needs a Prefect server. Start one with `fairjudge up`, and set PREFECT_API_URL to "
            "the address that it prints."
        )
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise InputError(
                "The Prefect server in PREFECT_API_URL does not answer. Start it, or unset the "
                "variable to run with an embedded one."
            )


def _settle(api_url: str, flow_run_id: UUID) -> None:
    """Task records reach the server as events, and are lost if it stops before storing them."""
    this_run = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run_id]))
    deadline, seen = time.monotonic() + _SETTLE_SECONDS, None
    with SyncPrefectClient(api_url) as client:
        while time.monotonic() < deadline:
            tasks = client.read_task_runs(flow_run_filter=this_run)
            final = all(task.state and task.state.is_final() for task in tasks)
            if tasks and final and len(tasks) == seen:
                return
            seen = len(tasks)
            time.sleep(1.1)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect's log still reaches its server. Here it would bury an error under tracebacks."""

    def keep(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    handlers = [h for h in logging.getLogger().handlers if isinstance(h, PrefectConsoleHandler)]
    for handler in handlers:
        handler.addFilter(keep)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(keep)
