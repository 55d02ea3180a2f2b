"""After the contest: make the challenger the champion, let it wait, or leave things as they are."""

from dataclasses import asdict

from fairjudge.connectors.tracking import registry, releases
from fairjudge.connectors.tracking.runs import log_run, rename_run
from fairjudge.documents import Record, Result
from fairjudge.fitting.job import Job
from fairjudge.refreshing.contest import Contest
from fairjudge.refreshing.state import Ungated
from fairjudge.report.gate import reason_for
from fairjudge.verdicts.findings import GOOD
from fairjudge.verdicts.gate import decide
from fairjudge.verdicts.judging import findings_of

_VERDICT_KEYS = ("verdict", "findings", "reason", "more_rows_needed")


def pass_gate(job: Job, run: Ungated, contest: Contest, result: Result) -> Record:
    """Decide on the challenger, whose run gave `result`, and enter the decision in MLflow."""
    # Its own verdict stands, which also rests on rows that chose the champion.
    verdict = {k: v for k, v in (result["confirmation"] or {}).items() if k in _VERDICT_KEYS}
    challenger: Record = {**asdict(run.challenger), **contest.challenger, **verdict}
    champion: Record | None = None
    if run.champion and contest.champion:
        champion = {**asdict(run.champion), **contest.champion}
    settings = job.settings
    finding = decide(challenger, champion, settings.omega, settings.min_gain, findings_of(result))
    reason = reason_for(finding, result, champion, contest.is_within_noise)
    changes = None
    if champion and (rows := challenger["rows"]):
        changes = {"rows": rows, "changed": contest.changed, "share": contest.changed / rows}
        reason += f" It would change {contest.changed:,} of {rows:,} decisions."
    with releases.release_lock(job.workspace):
        decision, reason = _release(job, run, finding["severity"] == GOOD, reason)
        live = registry.find_champion(job.workspace, job.name)

    sides = {"challenger": challenger, "champion": champion}
    metrics = [
        (f"gate/{role}_{name}", side[name], 0)
        for role, side in sides.items()
        for name in ("balanced_accuracy", "gap")
        if side
    ]
    tags = {registry.DECISION: decision, registry.REASON: reason}
    log_run(job.workspace, run.challenger.run_id, tags=tags, metrics=metrics)
    rename_run(job.workspace, run.challenger.run_id, f"{{}} ({decision})")
    outcome = {"decision": decision, "reason": reason, "decisions_changed": changes}
    return {**outcome, "live_version": live and live.version, **sides}


def _release(job: Job, run: Ungated, passes: bool, reason: str) -> tuple[str, str]:
    """Release a challenger that passes, if nothing is in its way. Return the decision and reason."""
    workspace = job.workspace
    releases.finish_release(workspace, job.name)
    live = registry.find_champion(workspace, job.name)
    history = releases.history_of(workspace, job.name)
    # It is, if an earlier start of this refresh was cut short.
    is_released = (releases.GATE, run.challenger.version) in [(r.by, r.version) for r in history]
    decision = "promoted" if passes or is_released else "refused"
    obstacle = _obstacle(history, job.settings.approval, live != run.champion)
    if passes and obstacle and not is_released:
        decision = "waiting"
        reason += f" {obstacle} `fairjudge promote` releases version {run.challenger.version}."
    # Before the release, so that no live version lacks its decision.
    tags = {registry.DECISION: decision, registry.REASON: reason}
    registry.annotate(workspace, run.challenger, tags)
    if decision == "promoted" and not is_released:
        releases.release(workspace, run.challenger, "promote", releases.GATE, reason)
    elif live:
        registry.set_champion(workspace, live)  # This mends a prompt's alias that has strayed.
    return decision, reason


def _obstacle(history: list[releases.Release], approval: str, has_changed: bool) -> str | None:
    if hold := releases.hold_in(history):
        return f"But the rollback by {hold.by} on {hold.when[:10]} holds."
    if has_changed:
        return "But the champion changed during this refresh."
    return "The task asks for manual approval." if approval == "manual" else None
