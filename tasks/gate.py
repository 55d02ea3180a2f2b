"""After the contest: make the challenger the champion, or leave things as they are."""

from collections.abc import Sequence
from dataclasses import asdict

from prefect import get_run_logger
from prefect.events import emit_event

from fairjudge.connectors.orchestration.artifacts import show_table
from fairjudge.connectors.tracking.registry import Version, annotate, set_champion
from fairjudge.connectors.tracking.runs import log_run
from fairjudge.pipeline.job import Job
from fairjudge.report.documents import Figures, Record
from fairjudge.report.gate import breaks_limit, decide
from fairjudge.tasks.stage import stage

GAP_EVENT = "fairjudge.champion.gap-exceeded"


@stage
def gate(
    job: Job, versions: list[Version], figures: Sequence[Figures], objection: str | None
) -> Record:
    """The challenger comes first, then the champion if there is one. An `objection` is final."""
    workspace, challenger = job.workspace, versions[0]
    sides: dict[str, Record] = {
        role: {**asdict(version), **found}
        for role, version, found in zip(("challenger", "champion"), versions, figures, strict=False)
    }
    reigning = figures[1] if len(figures) > 1 else None
    promoted, reason = decide(figures[0], reigning, job.settings.omega)
    if promoted and objection:
        promoted, reason = False, objection
    decision = "promoted" if promoted else "refused"
    if reigning and breaks_limit(reigning):
        resource = {"prefect.resource.id": f"fairjudge.task.{challenger.name}"}
        resource["prefect.resource.name"] = challenger.name
        emit_event(GAP_EVENT, resource, payload=sides["champion"] | {"replaced": promoted})

    tags = {"gate.decision": decision, "gate.reason": reason}
    shown = ("balanced_accuracy", "gap")
    metrics = [
        (f"gate/{role}_{name}", side[name], 0) for role, side in sides.items() for name in shown
    ]
    log_run(workspace, challenger.run_id, tags=tags, metrics=metrics)
    annotate(workspace, challenger, tags)
    live = versions[1] if reigning else None
    if promoted:
        live = challenger
    if live:
        set_champion(workspace, live)
    get_run_logger().info("Version %s was %s. %s", challenger.version, decision, reason)
    show_table(
        "gate",
        [
            {"role": role, "live": bool(live and side["version"] == live.version)}
            | {name: side.get(name) for name in ("version", *shown, "verdict")}
            for role, side in sides.items()
        ],
    )
    return {"decision": decision, "reason": reason, "champion": None, **sides}
