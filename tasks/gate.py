"""After a refresh: score the champion and the challenger, and move the alias or leave it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.events import emit_event

from fairjudge.connectors.models.language_models import close_models, open_model
from fairjudge.connectors.models.stored_scores import stored_scorer
from fairjudge.connectors.orchestration.artifacts import show_table
from fairjudge.connectors.store.classifier_file import SavedClassifier
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.registry import Version, annotate, classifier_of, set_champion
from fairjudge.connectors.tracking.runs import log_run
from fairjudge.core.fairness.metrics import tally
from fairjudge.core.scoring import classify
from fairjudge.errors import InputError
from fairjudge.pipeline.problem import setup_for
from fairjudge.progress import progress
from fairjudge.report.confirmation import confirm, measure
from fairjudge.report.gate import breaks_limit, decide
from fairjudge.settings import Settings
from fairjudge.tasks.evaluate import is_confirmed
from fairjudge.tasks.stage import Data, stage

GAP_EVENT = "fairjudge.champion.gap-exceeded"


def require_usable(saved: SavedClassifier, name: str, note: dict[str, Any]) -> None:
    """`note` is that of the current rows."""
    lost = [column for column in saved.row_format.columns if column not in note["columns"]]
    if lost or saved.labels != note["labels"]:
        change = f"the labels {', '.join(note['labels'])}, not {', '.join(saved.labels)}"
        raise InputError(
            f"{note['name']} now has {f'no column {lost[0]}' if lost else change}, so the champion "
            f"of {name} cannot be scored on it. Restore the file, or give the task a new name."
        )


@stage
def contest(settings: Settings, data: Data, versions: list[Version]) -> list[dict[str, Any]]:
    """Each version's figures on the current validation rows, under its own model and threshold."""
    workspace, setup = Workspace(settings.workspace), setup_for(settings, data)
    rows, found = setup.validation, []
    for version in versions:
        saved = classifier_of(workspace, version)
        texts = [saved.row_format.text(values) for values in rows.features()]
        own = settings.model_copy(update=saved.model_settings)
        if own != settings:
            close_models()  # Two large models may not fit on the device at once.
        words, answers = saved.row_format.template.labels, rows.labels
        with (
            stored_scorer(workspace, open_model(own), words) as score,
            progress(f"Scoring version {version.version}", len(texts)) as bar,
        ):
            score.on_asked = bar.advance
            if texts:
                answers, _ = classify(score, saved.prompt, texts, saved.offsets)
        counts = tally(rows.groups, rows.labels, answers, setup.shape)
        limited = is_confirmed(settings)
        found.append(
            confirm(counts, setup.gap, setup.limit, settings.confidence)
            if limited
            else measure(counts, setup.gap)
        )
    return found


def challenger_in(result: Path) -> Version:
    if not (entry := json.loads(result.read_bytes())["registry"]):
        raise InputError(
            "The prompt is too long for MLflow's registry. Lower -k, or show fewer columns."
        )
    return Version(**entry)


@stage
def gate(
    settings: Settings, versions: list[Version], figures: list[dict[str, Any]]
) -> dict[str, Any]:
    """The challenger comes first, then the champion if there is one."""
    workspace, challenger = Workspace(settings.workspace), versions[0]
    sides = {
        role: asdict(version) | found
        for role, version, found in zip(("challenger", "champion"), versions, figures, strict=False)
    }
    promoted, reason = decide(figures[0], sides.get("champion"), settings.omega)
    decision = "promoted" if promoted else "refused"
    if "champion" in sides and breaks_limit(sides["champion"]):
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
    live = challenger if promoted else versions[-1] if "champion" in sides else None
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
