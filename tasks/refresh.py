"""The stages that a refresh puts after a run."""

from prefect import get_run_logger

from fairjudge.connectors.orchestration.artifacts import emit_task_event, show_table
from fairjudge.connectors.tracking.registry import Version
from fairjudge.documents import Record, Result
from fairjudge.fitting.job import Job
from fairjudge.refreshing.contest import Contest, contest_between
from fairjudge.refreshing.gate import pass_gate
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage
from fairjudge.verdicts.judging import breaks_limit

GAP_EVENT = "fairjudge.champion.gap-exceeded"


@stage
def contest(job: Job, data: Data, versions: list[Version]) -> Contest:
    table, setup = load(job, data)
    return contest_between(job, table, setup, versions)


@stage
def gate(job: Job, versions: list[Version], contest: Contest, result: Result) -> Record:
    found = pass_gate(job, versions, contest, result)
    get_run_logger().info(
        "Version %s: %s. %s", versions[0].version, found["decision"], found["reason"]
    )
    sides = [
        found[role] | {"role": role, "live": found[role]["version"] == found["live_version"]}
        for role in ("challenger", "champion")
        if found[role]
    ]
    show_table("gate", sides, ("role", "live", "version", "balanced_accuracy", "gap", "verdict"))
    if found["champion"] and breaks_limit(found["champion"]):
        emit_task_event(GAP_EVENT, job.name, found["champion"] | {"replaced": sides[0]["live"]})
    return found
