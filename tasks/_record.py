"""Stage 8: write the run's files, and enter it in the catalog and in MLflow."""

import json
import shutil
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairjudge.connectors._catalog import publish
from fairjudge.connectors._files import replacing, write_json, write_text
from fairjudge.connectors._models import LocalModel, open_model
from fairjudge.connectors._saved import FILE as CLASSIFIER_FILE
from fairjudge.connectors._saved import OVERRIDES, SavedClassifier
from fairjudge.connectors._tracking import log_model, log_run, metric_part
from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.core._cost import Cost
from fairjudge.core._prompts import ROW_SLOT
from fairjudge.report._page import render
from fairjudge.settings import Settings
from fairjudge.tasks._evaluate import Measured
from fairjudge.tasks._ingest import summary_of
from fairjudge.tasks._jury import Pools
from fairjudge.tasks._plan import Plan
from fairjudge.tasks._select import Chosen, prompt_of
from fairjudge.tasks._stage import Data, stage
from fairjudge.tasks._wording import row_format, template_for

RESULT_FORMAT = 1


@dataclass(frozen=True)
class Outcome:
    """All that the earlier stages made."""

    run_id: str
    started: float
    data: Data
    plan: Plan
    pools: Pools | None
    chosen: dict[str, Chosen]
    measured: Measured


@stage
def record(settings: Settings, outcome: Outcome) -> Path:
    """Returns the path of `result.json`, which is written after the other files."""
    workspace = Workspace(settings.workspace)
    out = settings.out or workspace.root / "runs" / outcome.run_id
    demonstrations = outcome.chosen[settings.method].demonstrations
    predictions = outcome.measured.metrics.sibling("predictions")
    result = _result(settings, workspace, outcome, out)

    prompt = prompt_of(workspace, template_for(settings, outcome.data.rows), demonstrations)
    note = workspace.read_note(outcome.data.rows)
    shown = row_format(settings, note)
    classifier = SavedClassifier(
        source=settings.source if "reading" not in note else f"./{note['name']}",
        prompt=prompt,
        row_format=shown,
        labels=note["labels"],
        reading=note.get("reading", {}),
        model_settings=result["model_settings"],
        model_revision=result["model"]["revision"],
    )
    classifier.write(out)
    write_text(out / "report.html", render(result, prompt.fill(ROW_SLOT), shown.template.labels))
    write_text(out / "prompt.txt", prompt.fill(ROW_SLOT))
    write_json(out / "demonstrations.json", result["demonstrations"])
    with replacing(out / "predictions.parquet") as partial:
        shutil.copyfile(workspace.root / predictions.file, partial)
    write_json(out / "result.json", result)

    publish(workspace, _catalog_entry(result), _tables(outcome, demonstrations))
    files = (
        "prompt.txt",
        "demonstrations.json",
        "predictions.parquet",
        "report.html",
        "result.json",
    )
    log_run(
        workspace,
        outcome.run_id,
        params=_params(result),
        metrics=_metrics(result),
        data=result["data"],
        files=[out / name for name in files],
    )
    log_model(workspace, outcome.run_id, out / CLASSIFIER_FILE, OVERRIDES)
    return out / "result.json"


def _result(
    settings: Settings, workspace: Workspace, outcome: Outcome, out: Path
) -> dict[str, Any]:
    model, pools, sizes = open_model(settings), outcome.pools, outcome.plan.sizes
    measured = workspace.read_note(outcome.measured.metrics)
    own = measured["methods"].pop(settings.method)
    demonstrations = outcome.chosen[settings.method].demonstrations
    stages = {"evaluate": outcome.measured.cost}
    stages["select"] = sum((chosen.cost for chosen in outcome.chosen.values()), Cost())
    return {
        "format": RESULT_FORMAT,
        "version": version("fairjudge"),
        "settings": settings.model_dump(mode="json")
        | (
            {"jury_size": sizes.jury_size, "candidates": settings.candidates or sizes.candidates}
            if pools
            else {}
        ),
        "mlflow_run_id": outcome.run_id,
        "out": str(out),
        "verdict": measured["verdict"],
        "data": summary_of(workspace, outcome.data.rows),
        "model": model.description,
        "model_settings": _model_settings(settings),
        "embedder": pools and workspace.read_note(pools.embeddings),
        "jury": workspace.read(pools.jury)["row_id"].to_pylist() if pools else [],
        "candidates": workspace.read(pools.candidates)["row_id"].to_pylist() if pools else [],
        "steps": workspace.read(demonstrations.sibling("steps")).to_pylist(),
        "demonstrations": workspace.read(demonstrations).drop_columns("position").to_pylist(),
        **_shown(own),
        "flips": measured["flips"],
        "comparisons": {name: _shown(other) for name, other in measured["methods"].items()},
        "cost": {
            **asdict(stages["select"] + stages["evaluate"]),
            "seconds": round(time.time() - outcome.started, 1),
            "stages": {name: asdict(cost) for name, cost in stages.items()},
        },
        "warnings": [
            *measured["warnings"],
            *workspace.read_note(outcome.data.texts)["warnings"],
            *sizes.warnings,
            *workspace.read_note(demonstrations)["warnings"],
            *model.warnings,
        ],
    }


def _model_settings(settings: Settings) -> dict[str, Any]:
    """Settings that name this very model again, even after its hub name has moved on."""
    pinned = settings.model_dump(
        include={"model", "revision", "dtype", "chat", "base_url", "server"}
    )
    if isinstance(model := open_model(settings), LocalModel):
        pinned |= {"revision": model.checkpoint.revision, "dtype": model.dtype}
    return pinned


def _shown(evaluation: dict[str, Any]) -> dict[str, Any]:
    return {key: evaluation[key] for key in ("metrics", "intervals", "groups", "collapsed")}


def _tables(outcome: Outcome, demonstrations: TableRef) -> list[TableRef]:
    metrics, pools = outcome.measured.metrics, outcome.pools
    return [
        outcome.data.rows,
        outcome.data.texts,
        *([pools.embeddings, pools.jury, pools.candidates] if pools else []),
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
    for name in ("prompts_scored", "tokens_computed", "seconds"):
        yield name, result["cost"][name], 0
