"""After the contest: make the challenger the champion, let it wait, or leave things as they are."""

from dataclasses import asdict

from fairjudge.connectors.tracking.registry import (
    DECISION,
    REASON,
    Version,
    annotate,
    find_champion,
    set_champion,
)
from fairjudge.connectors.tracking.releases import (
    GATE,
    Release,
    finish_release,
    history_of,
    hold_in,
    release,
    release_lock,
)
from fairjudge.connectors.tracking.runs import log_run, rename_run
from fairjudge.documents import Record, Result
from fairjudge.fitting.job import Job
from fairjudge.refreshing.contest import Contest
from fairjudge.report.gate import reason_for
from fairjudge.verdicts.findings import GOOD
from fairjudge.verdicts.gate import decide
from fairjudge.verdicts.judging import findings_of

_SHOWN = ("balanced_accuracy", "gap")


def pass_gate(job: Job, versions: list[Version], contest: Contest, result: Result) -> Record:
    """The challenger comes first, then the champion if there is one. `result` is its run's."""
    settings, workspace, figures = job.settings, job.workspace, contest.figures
    challenger, champion = versions[0], versions[1] if len(versions) > 1 else None
    reigning = figures[1] if champion else None
    found = decide(figures[0], reigning, settings.omega, settings.min_gain, findings_of(result))
    passes = found["severity"] == GOOD
    reason = reason_for(found, result, reigning, contest.is_within_noise)
    changes = None
    if contest.changed is not None and (rows := figures[0]["rows"]):
        changes = {"rows": rows, "changed": contest.changed, "share": contest.changed / rows}
        reason += f" It would change {contest.changed:,} of {rows:,} decisions."
    with release_lock(workspace):
        finish_release(workspace, job.name)
        live, history = find_champion(workspace, job.name), history_of(workspace, job.name)
        # It was, if an earlier start of this refresh was cut short.
        is_released = any((one.by, one.version) == (GATE, challenger.version) for one in history)
        decision = "promoted" if passes or is_released else "refused"
        obstacle = _obstacle(history, settings.approval, live != champion)
        if passes and obstacle and not is_released:
            decision = "waiting"
            reason += f" {obstacle} `fairjudge promote` releases version {challenger.version}."
        # Before the release, so that no live version lacks its decision.
        annotate(workspace, challenger, tags := {DECISION: decision, REASON: reason})
        if decision == "promoted" and not is_released:
            live = challenger
            release(workspace, challenger, "promote", GATE, reason)
        elif live:
            set_champion(workspace, live)  # Also mends a model's alias that has strayed.
    sides: dict[str, Record] = {
        role: {**asdict(version), **own}
        for role, version, own in zip(("challenger", "champion"), versions, figures, strict=False)
    }
    metrics = [(f"gate/{role}_{name}", sides[role][name], 0) for role in sides for name in _SHOWN]
    log_run(workspace, challenger.run_id, tags=tags, metrics=metrics)
    rename_run(workspace, challenger.run_id, f"{{}} ({decision})")
    outcome = {"decision": decision, "reason": reason, "decisions_changed": changes}
    return outcome | {"live_version": live and live.version, "champion": None, **sides}


def _obstacle(history: list[Release], approval: str, has_changed: bool) -> str | None:
    if hold := hold_in(history):
        return f"But the rollback by {hold.by} on {hold.when[:10]} holds."
    if has_changed:
        return "But the champion changed during this refresh."
    return "The task asks for manual approval." if approval == "manual" else None
