"""The stages that a refresh puts after a run: the contest, and the gate that acts on it."""

import json
from dataclasses import asdict

from fairjudge.addresses import place_of
from fairjudge.connectors.orchestration.artifacts import emit_task_event, show_link, show_table
from fairjudge.connectors.store.run_folder import write_into
from fairjudge.connectors.tracking import registry
from fairjudge.connectors.tracking.comparing import mark_runs, task_pages
from fairjudge.connectors.tracking.runs import log_run
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.documents import Record
from fairjudge.fitting.job import Job
from fairjudge.refreshing.contest import Contest, contest_between
from fairjudge.refreshing.state import FAILED, TaskState, Ungated
from fairjudge.report.gate import reason_for
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage
from fairjudge.verdicts.drift import BROKEN_FEED, LIMIT_BROKEN
from fairjudge.verdicts.findings import GOOD
from fairjudge.verdicts.gate import decide
from fairjudge.verdicts.judging import breaks_limit, findings_of

GAP_EVENT = "fairjudge.champion.gap-exceeded"
_VERDICT_KEYS = ("verdict", "findings", "reason", "more_rows_needed")


@stage
def contest(job: Job, data: Data, run: Ungated) -> Contest:
    """Judge the run's challenger and the champion on the same rows."""
    table, setup = load(job, data)
    return contest_between(job, table, setup, run.challenger, run.champion)


@stage
def gate(job: Job, run: Ungated, contest: Contest, fault: str | None) -> Record:
    """Promote the challenger, let it wait, or refuse it. Return the content of `gate.json`.

    `fault` says how the source's new rows look broken, if they do.
    """
    result_file = place_of(run.result_file)
    result = json.loads(result_file.read_bytes())
    # Its own verdict stands, which also rests on rows that chose the champion.
    verdict = {k: v for k, v in (result["confirmation"] or {}).items() if k in _VERDICT_KEYS}
    challenger: Record = {**asdict(run.challenger), **contest.challenger, **verdict}
    champion: Record | None = None
    if run.champion and contest.champion:
        champion = {**asdict(run.champion), **contest.champion}
    settings = job.settings
    finding = decide(challenger, champion, settings.omega, settings.min_gain, findings_of(result))
    reason = reason_for(finding, result, champion, contest.is_within_noise)
    challenger |= {"gap_on_shared_rows": challenger["gap"], **_reported_gap(result)}
    changes = None
    if champion and (rows := challenger["rows"]):
        changes = {"rows": rows, "changed": contest.changed, "share": contest.changed / rows}
        reason += f" It would change {contest.changed:,} of {rows:,} decisions."
    broken_feed = _broken_feed(job, run, fault)
    with registry.release_lock(job.workspace):
        decision, reason = _release(job, run, finding["severity"] == GOOD, reason, broken_feed)
        live = registry.find_champion(job.workspace, job.name)
        mark_runs(job.workspace, job.name)
    is_over = champion and live == run.champion and breaks_limit(champion)
    alarm = LIMIT_BROKEN if is_over else None
    outcome = {
        "name": job.name,
        "decision": decision,
        "reason": reason,
        "alarm": BROKEN_FEED if fault else alarm,
        "decisions_changed": changes,
        "live_version": live and live.version,
        "champion": champion,
        "challenger": challenger,
        "out": str(result_file.parent),
    }
    write_into(result_file.parent, "gate.json", json.dumps(outcome, indent=2, ensure_ascii=False))
    _announce(job, run.challenger.run_id, outcome)
    return outcome


def _reported_gap(result: Record) -> Record:
    """Give the gap that the run's report shows, which may rest on other rows than the contest."""
    if confirmation := result["confirmation"]:
        return {key: confirmation[key] for key in ("gap", "low", "high", "ratio")}
    return {"gap": result["metrics"][GAP_OF[result["settings"]["fairness"]]]}


def _broken_feed(job: Job, run: Ungated, fault: str | None) -> str | None:
    """Word what is broken in the source, or in the last batch that the champion was given."""
    if fault:
        return f"The source's new rows look broken: {fault}."
    for batch in TaskState(job.workspace, job.name).batches()[-1:]:
        is_champions = run.champion and batch["version"] == run.champion.version
        if is_champions and batch["outcome"] in (BROKEN_FEED, FAILED):
            return f"The last batch, on {batch['when'][:10]}, was broken or failed."
    return None


def _release(
    job: Job, run: Ungated, passes: bool, reason: str, broken_feed: str | None
) -> tuple[str, str]:
    """Release a challenger that passes, if nothing is in its way. Return the decision and reason."""
    workspace = job.workspace
    registry.finish_release(workspace, job.name)
    live = registry.find_champion(workspace, job.name)
    history = registry.history_of(workspace, job.name)
    # It is, if an earlier start of this refresh was cut short.
    is_released = (registry.GATE, run.challenger.version) in [(r.by, r.version) for r in history]
    decision = "promoted" if passes or is_released else "refused"
    obstacle = _obstacle(history, job.settings.approval, live != run.champion)
    if broken_feed:
        reason += f" {broken_feed}"
        obstacle = obstacle or "So nothing is promoted."
    if passes and obstacle and not is_released:
        decision = "waiting"
        reason += f" {obstacle} `fairjudge promote` releases version {run.challenger.version}."
    # Before the release, so that no live version lacks its decision.
    tags = {registry.DECISION: decision, registry.REASON: reason}
    registry.annotate(workspace, run.challenger, tags)
    if decision == "promoted" and not is_released:
        registry.release(workspace, run.challenger, "promote", registry.GATE, reason)
    elif live:
        registry.set_champion(workspace, live)  # This mends a prompt's alias that has strayed.
    return decision, reason


def _obstacle(history: list[registry.Release], approval: str, has_changed: bool) -> str | None:
    if hold := registry.hold_in(history):
        return f"But the rollback by {hold.by} on {hold.when[:10]} holds."
    if has_changed:
        return "But the champion changed during this refresh."
    return "The task asks for manual approval." if approval == "manual" else None


def _announce(job: Job, run_id: str, outcome: Record) -> None:
    """Show the decision in the challenger's MLflow run and in Prefect."""
    sides = [
        outcome[role] | {"role": role, "live": outcome[role]["version"] == outcome["live_version"]}
        for role in ("challenger", "champion")
        if outcome[role]
    ]
    figures = [name for name in ("balanced_accuracy", "gap", "expected_cost") if name in sides[0]]
    metrics = [(f"gate/{side['role']}_{name}", side[name], 0) for side in sides for name in figures]
    tags = {registry.DECISION: outcome["decision"], registry.REASON: outcome["reason"]}
    log_run(job.workspace, run_id, tags=tags, metrics=metrics)
    if page := task_pages(job.workspace).get(job.name):
        show_link("mlflow-task", "Compare this task's runs in MLflow", page)
    show_table("gate", sides, ("role", "live", "version", *figures, "verdict"))
    if outcome["champion"] and breaks_limit(outcome["champion"]):
        emit_task_event(GAP_EVENT, job.name, outcome["champion"] | {"replaced": sides[0]["live"]})
