"""A task's refresh: rerun if its source has changed, and put the new prompt through the gate."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.store.run_folder import write_into
from fairjudge.connectors.tracking.registry import (
    DECISION,
    classifier_of,
    find_champion,
    versions_of,
)
from fairjudge.connectors.tracking.releases import finish_release, release_lock
from fairjudge.fitting.job import Job
from fairjudge.flows.select import select_and_record
from fairjudge.refreshing.source import require_quiet, require_whole, seen_in, stamps_of_inputs
from fairjudge.refreshing.state import TaskState, Ungated, refresh_settings
from fairjudge.refreshing.versions import (
    challenger_in,
    require_usable,
    resumed,
    with_own_verdict,
)
from fairjudge.table.storing import read_table
from fairjudge.tasks.handoff import ModelStages
from fairjudge.tasks.ingest import ingest, with_defaults_for
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.refresh import contest, gate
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
            outcome = _refresh(job, state, pooled)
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
    champion, versions = find_champion(workspace, job.name), versions_of(workspace, job.name)
    # From the registry, so that a lost one is noticed.
    gated = [version for version, tags in versions.items() if DECISION in tags]
    earlier_runs = [version.run_id for version in (champion, *gated[-1:]) if version]
    saved = classifier_of(workspace, champion) if champion else None

    stamps = stamps_of_inputs(job.settings)
    rows = ingest(job, earlier_runs, saved.needed_columns if saved else [])
    job, table = with_defaults_for(job, rows), read_table(workspace, rows)
    seen, last = seen_in(job, table), state.last_seen()
    require_quiet(stamps)
    require_whole(job.settings, seen, last)
    if gated and last and last.fingerprint == seen.fingerprint:
        reason = "Neither the content nor the settings have changed since the last refresh."
        reason += "" if champion else " There is still no champion."
        get_run_logger().info(reason)
        live = champion and champion.version
        return {"name": job.name, "decision": "unchanged", "reason": reason, "live_version": live}
    if saved:
        require_usable(saved, job.name, table.facts)

    path, champion = resumed(state.ungated(seen), list(versions), champion)
    data = serialize(job, rows)
    path = path or select_and_record(job, data, started, pooled=pooled)
    state.note_ungated(Ungated(seen.fingerprint, str(path), champion.version if champion else None))
    result = json.loads(path.read_bytes())
    sides = [challenger_in(result), *filter(None, [champion])]
    needs_model = data.needs_model or bool(saved and saved.roles)
    contested = ModelStages(pooled and needs_model)(contest, job, data, sides)
    contested.figures[0] = with_own_verdict(contested.figures[0], result)
    outcome = gate(job, sides, contested, result)
    decision = {"name": job.name, **outcome, "out": str(path.parent)}
    write_into(path.parent, "gate.json", json.dumps(decision, indent=2, ensure_ascii=False))
    state.remember(seen)
    return decision
