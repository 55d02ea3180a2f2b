"""Stage 8: write the run's files, and enter it in the catalog, in MLflow and in Prefect."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairjudge.connectors.config.names import plain_name
from fairjudge.connectors.orchestration.artifacts import show_table
from fairjudge.connectors.store.catalog import publish
from fairjudge.connectors.store.classifier_file import FILE as CLASSIFIER_FILE
from fairjudge.connectors.store.classifier_file import OVERRIDES, SavedClassifier
from fairjudge.connectors.store.files import replacing, write_json, write_text
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tracking.registry import LONGEST_PROMPT
from fairjudge.connectors.tracking.runs import log_model, log_run, metric_part
from fairjudge.core.prompts import ROW_SLOT, Prompt
from fairjudge.pipeline.result import Outcome, result_of
from fairjudge.pipeline.wording import row_format
from fairjudge.report.page import render
from fairjudge.settings import Settings
from fairjudge.tasks.stage import stage

_FILES = (
    *("prompt.txt", CLASSIFIER_FILE, "demonstrations.json"),
    *("predictions.parquet", "report.html", "result.json"),
)


def registry_name(settings: Settings) -> str:
    return settings.name or plain_name(Path(settings.source).stem)


@stage
def record(settings: Settings, outcome: Outcome, *, register: bool = True) -> Path:
    """Returns the path of `result.json`, which is written after the other files."""
    workspace, run_id = Workspace(settings.workspace), outcome.run_id
    out = settings.out or workspace.runs / run_id
    demonstrations = outcome.chosen[settings.method].demonstrations
    result = result_of(settings, outcome, out)
    classifier = _classifier(settings, outcome, result)
    prompt = classifier.prompt.fill(ROW_SLOT)

    if result["has_prompt"]:
        classifier.write(out)
        write_text(out / "prompt.txt", prompt)
        log_model(workspace, run_id, out / CLASSIFIER_FILE, OVERRIDES)
        if register and len(prompt) > LONGEST_PROMPT:
            result["warnings"].append(
                "The prompt is too long for MLflow's registry, so it is not there."
            )
        elif register:
            version = register(workspace, registry_name(settings), prompt, run_id)
            result["registry"] = asdict(version)
    else:
        for stale in _FILES[:2]:  # An earlier run's prompt must not pass for this one's.
            (out / stale).unlink(missing_ok=True)
    write_text(out / "report.html", render(result, prompt, classifier.row_format.template.labels))
    write_json(out / "demonstrations.json", result["demonstrations"])
    with replacing(out / "predictions.parquet") as partial:
        predictions = outcome.measured.metrics.sibling("predictions")
        shutil.copyfile(workspace.root / predictions.file, partial)
    write_json(out / "result.json", result)

    publish(workspace, _catalog_entry(result), _tables(outcome, demonstrations))
    log_run(
        workspace,
        run_id,
        params=_params(result),
        metrics=_metrics(result),
        data=result["data"],
        files=[out / name for name in _FILES if (out / name).exists()],
    )
    _show(result)
    return out / "result.json"


def _classifier(settings: Settings, outcome: Outcome, result: dict[str, Any]) -> SavedClassifier:
    workspace = Workspace(settings.workspace)
    note = workspace.read_note(outcome.data.rows)
    chosen = workspace.read_note(outcome.chosen[settings.method].demonstrations)
    return SavedClassifier(
        source=settings.source if "reading" not in note else f"./{note['name']}",
        prompt=Prompt(**chosen["prompt"]),
        row_format=row_format(settings, outcome.data.rows),
        labels=note["labels"],
        offsets=result["offsets"],
        reading=note.get("reading", {}),
        model_settings=result["model_settings"],
        model_revision=result["model"]["revision"],
    )


def _show(result: dict[str, Any]) -> None:
    show_table("demonstrations", result["demonstrations"])
    names = ("accuracy", "balanced_accuracy", "dp_gap", "eo_gap", "mutual_information")
    methods = {result["settings"]["method"]: result, **result["comparisons"]}
    rows = [
        {
            "method": method,
            **{n: found["metrics"][n] and round(found["metrics"][n], 3) for n in names},
        }
        for method, found in methods.items()
    ]
    show_table("metrics", rows)


def _tables(outcome: Outcome, demonstrations: TableRef) -> list[TableRef]:
    metrics, pools = outcome.measured.metrics, outcome.pools
    return [
        outcome.data.rows,
        outcome.data.texts,
        *([pools.embeddings, pools.candidates] if pools else []),
        demonstrations.sibling("jury"),
        demonstrations.sibling("steps"),
        demonstrations,
        metrics.sibling("predictions"),
        metrics.sibling("comparisons"),
        metrics,
    ]


def _catalog_entry(result: dict[str, Any]) -> dict[str, Any]:
    return {
        "run_id": result["mlflow_run_id"],
        "source": result["settings"]["source"],
        "method": result["settings"]["method"],
        "model": result["model"]["name"],
        "model_revision": result["model"]["revision"],
        "data_digest": result["data"]["digest"],
        "settings": json.dumps(result["settings"]),
        "out": result["out"],
        **{name: result["cost"][name] for name in ("prompts_scored", "tokens_computed", "seconds")},
    }


def _params(result: dict[str, Any]) -> dict[str, Any]:
    params: dict[str, Any] = result["settings"] | {"data_digest": result["data"]["digest"]}
    params["verdict"] = result["verdict"]["level"]
    params["gap_verdict"] = result["confirmation"] and result["confirmation"]["verdict"]
    params["compare"] = ",".join(params["compare"]) or "none"
    for role in ("model", "embedder"):
        params |= {f"{role}_{k}": v for k, v in (result[role] or {}).items() if k != "name"}
    return params


def _metrics(result: dict[str, Any]) -> Iterator[tuple[str, float | None, int]]:
    for step in result["steps"]:
        for name in ("score", "accuracy", "gap", "positive_rate"):
            yield f"jury_{name}", step[name], step["step"]
    for name, value in result["metrics"].items():
        yield name, value, 0
        for end, bound in zip(("low", "high"), result["intervals"].get(name) or (), strict=False):
            yield f"interval/{name}_{end}", bound, 0
    for method, other in result["comparisons"].items():
        yield from ((f"{method}/{name}", value, 0) for name, value in other["metrics"].items())
    parts: dict[str, str] = {}
    for rates in result["groups"]:
        part = parts.setdefault(rates["group"], metric_part(rates["group"], parts.values()))
        for name in rates.keys() - {"group", "label"}:
            label = f"label_{rates['label']}/" * (len(result["data"]["labels"]) > 2)
            yield f"group/{part}/{label}{name}", rates[name], 0
    yield "flip_rate", result["flips"] and result["flips"]["rate"], 0
    yield "threshold", result["threshold"], 0
    for name in ("gap", "high", "balanced_accuracy") if result["confirmation"] else ():
        yield f"validation/{name}", result["confirmation"][name], 0
    for name in ("prompts_scored", "tokens_computed", "seconds", "search_prompts"):
        yield name, result["cost"][name], 0
