"""The stages that a refresh puts after a run."""

import json

from fairjudge.addresses import place_of
from fairjudge.connectors.orchestration.artifacts import emit_task_event, show_table
from fairjudge.connectors.store.run_folder import write_into
from fairjudge.documents import Record
from fairjudge.fitting.job import Job
from fairjudge.refreshing.contest import Contest, contest_between
from fairjudge.refreshing.gate import pass_gate
from fairjudge.refreshing.state import Ungated
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage
from fairjudge.verdicts.judging import breaks_limit

GAP_EVENT = "fairjudge.champion.gap-exceeded"


@stage
def contest(job: Job, data: Data, run: Ungated) -> Contest:
    """Judge the run's challenger and the champion on the same rows."""
    table, setup = load(job, data)
    return contest_between(job, table, setup, run.challenger, run.champion)


@stage
def gate(job: Job, run: Ungated, contest: Contest) -> Record:
    """Decide between the two, and return the content of `gate.json`."""
    result_file = place_of(run.result_file)
    outcome = pass_gate(job, run, contest, json.loads(result_file.read_bytes()))
    outcome = {"name": job.name, **outcome, "out": str(result_file.parent)}
    write_into(result_file.parent, "gate.json", json.dumps(outcome, indent=2, ensure_ascii=False))
    sides = [
        outcome[role] | {"role": role, "live": outcome[role]["version"] == outcome["live_version"]}
        for role in ("challenger", "champion")
        if outcome[role]
    ]
    show_table("gate", sides, ("role", "live", "version", "balanced_accuracy", "gap", "verdict"))
    if outcome["champion"] and breaks_limit(outcome["champion"]):
        emit_task_event(GAP_EVENT, job.name, outcome["champion"] | {"replaced": sides[0]["live"]})
    return outcome
