"""A task's refresh: rerun if its source has changed, and put the new prompt through the gate."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from fairjudge.connectors.config.task_file import asks_for_fit
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.store.files import write_json
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.tracking.registry import (
    DECISION,
    classifier_of,
    find_champion,
    versions_of,
)
from fairjudge.connectors.tracking.releases import finish_release, release_lock
from fairjudge.flows.select import select_and_record
from fairjudge.pipeline.plan.fit_defaults import with_fit_defaults
from fairjudge.pipeline.records import RowsNote
from fairjudge.refreshing.source import keeping_splits
from fairjudge.refreshing.state import TaskState, Ungated, refresh_settings
from fairjudge.refreshing.versions import (
    challenger_in,
    require_usable,
    resumed,
    with_own_verdict,
)
from fairjudge.tasks.handoff import ModelStages
from fairjudge.tasks.job import Job, open_job
from fairjudge.tasks.refresh import check_source, contest, gate
from fairjudge.tasks.serialize import serialize


@flow(
    name="fairjudge-refresh",
    flow_run_name=lambda: run_name(f"refresh {Path(flow_run.parameters['task_file']).stem}"),
    persist_result=False,
)
def refresh_flow(
    task_file: Path, overrides: dict[str, Any], pooled: bool = False, sent: str | None = None
) -> Any:
    """Ends in a state that names the decision, and holds it. The task file is read each time."""
    with (
        opening_once(sent),
        open_job(refresh_settings(task_file, overrides), [str(task_file.parent)]) as job,
        lock_at((state := TaskState(job.workspace, job.name)).seen_file.with_suffix(".lock")),
    ):
        try:
            own = with_fit_defaults(job)[0] if asks_for_fit(task_file) else job
            outcome = _refresh(own, state, pooled)
        except Exception as error:
            with suppress(Exception):  # The first error is the one to report.
                state.note_outcome("failed", str(error))
            raise
        state.note_outcome(outcome["decision"], outcome["reason"])
    name = outcome["decision"].capitalize()
    if outcome["live_version"] is None:  # Nothing can be served, which must not look like success.
        return Failed(name=f"{name}, no champion", message=outcome["reason"], data=outcome)
    return Completed(name=name, message=outcome["reason"], data=outcome)


def _refresh(job: Job, state: TaskState, pooled: bool) -> dict[str, Any]:
    started, workspace = time.time(), job.workspace
    with release_lock(workspace):
        finish_release(workspace, job.name)
    rows, seen = check_source(job)
    champion, versions = find_champion(workspace, job.name), versions_of(workspace, job.name)
    # From the registry, so that a lost one is noticed.
    gated = [version for version, tags in versions.items() if DECISION in tags]
    if gated and (last := state.last_seen()) and last.fingerprint == seen.fingerprint:
        reason = "Neither the content nor the settings have changed since the last refresh."
        reason += "" if champion else " There is still no champion."
        get_run_logger().info(reason)
        state.remember(seen)  # An earlier release remembered less.
        live = champion and champion.version
        return {"name": job.name, "decision": "unchanged", "reason": reason, "live_version": live}
    path, champion = resumed(state.ungated(seen), list(versions), champion)
    needed = []
    if champion:
        saved = classifier_of(workspace, champion)
        require_usable(saved, job.name, workspace.read_note(rows, RowsNote))
        needed = saved.needed_columns
    earlier = [version.run_id for version in (champion, *gated[-1:]) if version]
    data = serialize(job, keeping_splits(job, rows, earlier, needed))
    path = path or select_and_record(job, data, started, pooled=pooled)
    state.note_ungated(Ungated(seen.fingerprint, str(path), champion.version if champion else None))
    result = json.loads(path.read_bytes())
    sides = [challenger_in(result), *filter(None, [champion])]
    contested = ModelStages(pooled)(contest, job, data, sides)
    contested.figures[0] = with_own_verdict(contested.figures[0], result)
    outcome = gate(job, sides, contested, result)
    decision = {"name": job.name, **outcome, "out": str(path.parent)}
    write_json(path.with_name("gate.json"), decision)
    state.remember(seen)
    return decision
