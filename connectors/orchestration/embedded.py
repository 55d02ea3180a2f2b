"""Run a flow in this process, against the user's Prefect server or an embedded one."""

import atexit
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar, cast
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_UI_URL,
    get_current_settings,
    temporary_settings,
)
from prefect.utilities.asyncutils import run_coro_as_sync

from fairjudge.connectors.loopback import bypass_proxy
from fairjudge.connectors.orchestration.artifacts import started_tasks
from fairjudge.connectors.orchestration.faults import AlarmError, WithheldError
from fairjudge.connectors.orchestration.server_start import embedded_server
from fairjudge.errors import InputError
from fairjudge.progress import say

R = TypeVar("R")

_SETTLE_SECONDS = 10
# Where `fairjudge up` later shows the runs of an embedded server.
_USUAL_UI = "http://127.0.0.1:4200"

_last_task: list[UUID] = []
"""The last task run on the embedded server."""


def run_here(flow: Flow[Any, R], **parameters: Any) -> R:
    """Run `flow` in this process, and return what it returns."""
    bypass_proxy()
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
        try:
            state = call(**parameters, return_state=True)
        finally:
            for worker in (EventsWorker, APILogWorker):
                worker.drain_all(timeout=_SETTLE_SECONDS, at_exit=False)
        if embedded:
            _last_task[:] = started_tasks[-1:]
        started_tasks.clear()
        outcome = getattr(state.data, "result", state.data)
        if isinstance(outcome, AlarmError):
            return cast(R, outcome.result)
        if isinstance(outcome, WithheldError):
            raise outcome.refusal
        # In a notebook an event loop is running, where `state.result` would give a coroutine.
        return cast(R, run_coro_as_sync(state.aresult()))


@cache
def _embedded_server() -> str:
    say("Starting an embedded Prefect server")
    url = embedded_server().api_url()
    atexit.register(_settle, url)  # It runs before the server is stopped.
    return url


def require_server() -> None:
    bypass_proxy()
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
        try:
            client.hello()  # The health check is answered without asking who calls.
        except PrefectHTTPStatusError as error:
            if error.response.status_code in (401, 403):
                raise InputError(
                    "The Prefect server in PREFECT_API_URL refuses access. Set "
                    "PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Prefect Cloud."
                ) from None


def _settle(api_url: str) -> None:
    """Wait for the last task's record. Records arrive in order, and are lost if the server stops."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    with suppress(Exception), SyncPrefectClient(api_url) as client:
        while _last_task and time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                state = client.read_task_run(_last_task[0]).state
                if state and state.is_final():
                    return
            time.sleep(0.05)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Keep Prefect's log off the terminal, where it would bury an error under tracebacks."""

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
