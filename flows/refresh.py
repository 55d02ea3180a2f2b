"""A task's refresh: rerun if its source has changed, and put the new prompt through the gate."""

import time
from pathlib import Path
from typing import Any

from filelock import FileLock
from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from fairjudge.connectors.config.task_file import read_task
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.store.files import write_json
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.registry import classifier_of, find_champion
from fairjudge.errors import InputError
from fairjudge.flows.gpu_stage import ModelStages
from fairjudge.flows.select import chain
from fairjudge.methods.registry import METHODS
from fairjudge.settings import Settings
from fairjudge.settings.parsing import parse
from fairjudge.tasks.check_source import check_source, last_seen, remember, state_file
from fairjudge.tasks.gate import challenger_in, contest, gate, require_usable
from fairjudge.tasks.record import registry_name
from fairjudge.tasks.serialize import serialize
from fairjudge.tasks.stage import working_in


def refresh_settings(task_file: Path, overrides: dict[str, Any]) -> Settings:
    settings = parse(Settings, read_task(task_file) | overrides)
    if settings.split == "stratified":
        raise InputError(
            "A refresh needs rows to keep their split as the file changes. Remove `split: stratified`."
        )
    if not METHODS[settings.method].has_prompt(settings):
        raise InputError(
            f"{settings.method} gives no single prompt to promote. Choose another method."
        )
    if not settings.model:
        raise InputError(f"The task file {task_file} names no model. Add a line `model: ...`.")
    # A refused challenger must not overwrite the files of the live prompt.
    return settings.model_copy(update={"split": "stable", "out": None})


@flow(
    name="fairjudge-refresh",
    flow_run_name=lambda: run_name(f"refresh {Path(flow_run.parameters['task_file']).stem}"),
    persist_result=False,
)
def refresh_flow(
    task_file: Path, overrides: dict[str, Any], pooled: bool = False
) -> dict[str, Any]:
    """Returns the decision: `unchanged`, `promoted` or `refused`. The task file is read each time."""
    settings, started = refresh_settings(task_file, overrides), time.time()
    workspace, name = Workspace(settings.workspace), registry_name(settings)
    with working_in(settings), FileLock(state_file(settings).with_suffix(".lock")):
        rows, seen = check_source(settings)
        if (last := last_seen(settings)) and last.fingerprint == seen.fingerprint:
            reason = "Neither the content nor the settings have changed since the last refresh."
            get_run_logger().info(reason)
            return {"name": name, "decision": "unchanged", "reason": reason}

        if champion := find_champion(workspace, name):
            saved = classifier_of(workspace, champion)
            require_usable(saved, name, workspace.read_note(rows))
        data = serialize(settings, rows)
        result = chain(settings, data, started, pooled=pooled)
        versions = [challenger_in(result), *filter(None, [champion])]
        figures = ModelStages(pooled)(contest, settings, data, versions)
        decision = {"name": name, **gate(settings, versions, figures), "out": str(result.parent)}
        write_json(result.with_name("gate.json"), decision)
        remember(settings, seen)
        return decision
