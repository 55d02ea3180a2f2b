"""A task's refresh: rerun if its source has changed, and put the result through the gate."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.orchestration.faults import AlarmError, disclosed
from fairjudge.connectors.orchestration.pools import run_name
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.tracking import registry
from fairjudge.connectors.tracking.comparing import mark_runs
from fairjudge.connectors.tracking.registry import finish_release, release_lock
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.fitting.job import Job
from fairjudge.flows.select import select_and_record
from fairjudge.progress import say
from fairjudge.refreshing.reference import reference_of
from fairjudge.refreshing.source import require_usable, require_whole, requiring_quiet, seen_in
from fairjudge.refreshing.state import FAILED, TaskState, Ungated, refresh_settings
from fairjudge.report.survey import describe_notices
from fairjudge.table.storing import read_table
from fairjudge.tasks.handoff import GpuStages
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
    """End in a state that names the decision, and holds it. The task file is read each time."""
    with (
        opening_once(sent),
        open_job(refresh_settings(task_file, overrides), [str(task_file.parent)]) as job,
        lock_at((state := TaskState(job.workspace, job.name)).lock_file),
    ):
        try:
            outcome = _refresh(job, state, pooled)
        except Exception as error:
            with suppress(Exception):  # The first error is the one to report.
                state.note_outcome(FAILED, str(disclosed(error)))
            raise
        state.note_outcome(outcome["decision"], outcome["reason"])
    reason = outcome["reason"]
    get_run_logger().info("%s: %s", outcome["decision"], reason)
    name = outcome["decision"].capitalize()
    alarm = outcome["alarm"] if outcome["live_version"] else "no champion"
    if alarm:  # It must not look like success.
        return Failed(name=f"{name}, {alarm}", message=reason, data=AlarmError(reason, outcome))
    return Completed(name=name, message=reason, data=outcome)


def _refresh(job: Job, state: TaskState, pooled: bool) -> Record:
    started = time.time()
    workspace = job.workspace
    with release_lock(workspace):
        finish_release(workspace, job.name)
        mark_runs(workspace, job.name)
    champion = registry.find_champion(workspace, job.name)
    saved = registry.classifier_of(workspace, champion) if champion else None
    versions = registry.versions_of(workspace, job.name)
    gated = [version for version, tags in versions.items() if registry.DECISION in tags]
    earlier_runs = [version.run_id for version in (champion, *gated[-1:]) if version]

    with requiring_quiet(job.settings):
        rows = ingest(job, earlier_runs, saved.needed_columns if saved else [])
        job = with_defaults_for(job, rows, pooled=pooled)
        table = read_table(workspace, rows)
        seen = seen_in(job, table)
    if not table.facts.has_labels_to_judge:
        raise InputError(
            f"{table.facts.name} has too few labels to judge a new version by. Run `fairjudge fit`, "
            "label the rows of its label-next.csv, and refresh again."
        )
    for line in describe_notices(table.summary()):
        say(line)
    last = state.last_seen()
    run = None
    if last and last.fingerprint != seen.fingerprint:
        require_whole(job.settings, seen, last)
    elif last and last.ungated:
        run = last.ungated  # A refresh was cut short after its run.
    elif last and gated:  # Nothing is gated if the registry was lost.
        reason = "Neither the content nor the settings have changed since the last refresh."
        reason += "" if champion else " There is still no champion."
        live = champion and champion.version
        outcome: Record = {"name": job.name, "decision": "unchanged", "reason": reason}
        return outcome | {"live_version": live, "alarm": last.alarms.get(live or 0)}
    fault = None
    if champion and saved:
        require_usable(saved, job.name, table.facts)
        reference = reference_of(workspace, champion.run_id, saved)
        fault = reference.fault_in_source(table) if reference else None

    data = serialize(job, rows)
    if not (run and run.challenger in versions and place_of(run.result_file).is_file()):
        run = _challenge(select_and_record(job, data, started, pooled=pooled), champion)
    elif champion != run.challenger:  # Or else it got as far as promoting.
        run.champion = champion
    state.remember(seen, run)
    needs_model = data.stages_with_model or (saved and saved.roles)
    on_gpu = GpuStages(["contest"] if pooled and needs_model else [])
    outcome = gate(job, run, on_gpu(contest, job, data, run), fault)
    if outcome["alarm"]:
        seen.alarms[outcome["live_version"]] = outcome["alarm"]
    state.remember(seen)
    return outcome


def _challenge(result_file: Place, champion: registry.Version | None) -> Ungated:
    challenger = json.loads(result_file.read_bytes())["registry"]
    if not challenger:
        raise InputError(
            "The prompt is too long for MLflow's registry. Lower -k, or show fewer columns."
        )
    return Ungated(result_file=str(result_file), challenger=challenger, champion=champion)
