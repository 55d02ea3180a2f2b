"""What a run shows in Prefect's UI. Outside a flow, these do nothing."""

import base64
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from prefect.artifacts import (
    create_image_artifact,
    create_link_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.context import FlowRunContext, TaskRunContext
from prefect.events import emit_event
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from fairjudge.progress import watcher

_UPDATE_SECONDS = 5.0

started_tasks: list[UUID] = []


@contextmanager
def showing_progress() -> Iterator[None]:
    """Mirror any progress bar that lasts more than a few seconds."""
    if task := TaskRunContext.get():
        started_tasks.append(task.task_run.id)
    shown: dict[str, Any] = {}
    last = time.monotonic()

    def watch(title: str, share: float) -> None:
        nonlocal last
        is_due = title in shown if share == 1 else time.monotonic() - last > _UPDATE_SECONDS
        if is_due:
            last = time.monotonic()
            with suppress(Exception):  # A server that is briefly away must not stop the work.
                if title in shown:
                    update_progress_artifact(shown[title], 100 * share)
                else:
                    shown[title] = create_progress_artifact(100 * share, description=title)

    token = watcher.set(watch if FlowRunContext.get() else None)
    try:
        yield
    finally:
        watcher.reset(token)


def show_table(key: str, rows: list[dict[str, Any]], columns: Sequence[str] = ()) -> None:
    """Show the `columns` of the rows, or else all that they have."""
    if rows and FlowRunContext.get():
        table = [{name: _rounded(row.get(name)) for name in columns or row} for row in rows]
        create_table_artifact(table, key=key)


def _rounded(value: Any) -> Any:
    return round(value, 3) if isinstance(value, float) else value


def show_image(key: str, png: bytes) -> None:
    if FlowRunContext.get():
        create_image_artifact(f"data:image/png;base64,{base64.b64encode(png).decode()}", key=key)


def show_link(key: str, text: str, url: str) -> None:
    if FlowRunContext.get():
        create_link_artifact(url, text, key=key)


def flow_run_tags() -> dict[str, str]:
    """MLflow tags that lead back to this flow run."""
    page = urlsplit(get_current_settings().ui_url or "")
    root = f"{page.scheme}://{page.netloc.rpartition('@')[2]}{page.path.rstrip('/')}"
    link = f"[Open this run in Prefect]({root}/runs/flow-run/{flow_run.id})"
    return {"prefect_flow_run_id": str(flow_run.id), "mlflow.note.content": link}


def emit_task_event(event: str, task: str, payload: dict[str, Any]) -> None:
    """Tell users' automations of an event of the task with this name."""
    resource = {"prefect.resource.id": f"fairjudge.task.{task}", "prefect.resource.name": task}
    if FlowRunContext.get():
        emit_event(event, resource, payload=payload)
