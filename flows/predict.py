"""A task's scheduled scoring: answer its rows with the champion, check them, and write them."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from fairjudge.connectors.orchestration.faults import AlarmError
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.tasks.score import score
from fairjudge.verdicts.drift import BROKEN_FEED, LIMIT_BROKEN


@flow(
    name="fairjudge-predict",
    flow_run_name=lambda: run_name(f"predict {Path(flow_run.parameters['task_file']).stem}"),
    persist_result=False,
)
def predict_flow(
    task_file: Path, overrides: dict[str, Any], pooled: bool = False, sent: str | None = None
) -> Any:
    """End in a state that names the batch's outcome, and holds it. The task file is read each time."""
    with opening_once(sent):
        batch = score(task_file, overrides, pooled)
    name = batch["outcome"].capitalize()
    reason = batch["reason"]
    if batch["outcome"] in (BROKEN_FEED, LIMIT_BROKEN):
        return Failed(name=name, message=reason, data=AlarmError(reason, batch))
    return Completed(name=name, message=reason, data=batch)
