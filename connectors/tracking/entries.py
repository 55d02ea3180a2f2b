"""A run's result as the catalog and MLflow hold it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from fairjudge.connectors.tracking.runs import metric_part
from fairjudge.documents import Audit, Record, Result
from fairjudge.verdicts.judging import as_judged

Metric = tuple[str, float | None, int]
"""Its name, its value and its step."""


@dataclass(frozen=True)
class CellOfStudy:
    """What a run is, within its study."""

    study: str
    study_run_id: str
    title: str


def catalog_entry(result: Result, cell: CellOfStudy | None) -> Record:
    registered = result["registry"] or {}
    return {
        **common_entry(result),
        "task": registered.get("name"),
        "version": registered.get("version"),
        "gate_decision": None,
        "is_champion": False,
        "study": cell and cell.study,
        "study_run_id": cell and cell.study_run_id,
        "title": cell and cell.title,
        "method": result["settings"]["method"],
        "model": result["model"]["name"],
        "model_revision": result["model"]["revision"],
        "prompts_scored": result["cost"]["prompts_scored"],
        "tokens_computed": result["cost"]["tokens_computed"],
        "seconds": result["cost"]["seconds"],
    }


def common_entry(result: Result | Audit) -> Record:
    return {
        "run_id": result["mlflow_run_id"],
        "source": result["settings"]["source"],
        "data_digest": result["data"]["digest"],
        "settings": json.dumps(result["settings"]),
        "out": result["out"],
        **verdicts(result),
    }


def verdicts(result: Result | Audit) -> Record:
    limit = result["confirmation"] and result["confirmation"]["verdict"]
    return {"verdict": result["verdict"]["level"], "gap_verdict": limit}


def common_params(result: Result | Audit) -> Record:
    return result["settings"] | {"data_digest": result["data"]["digest"], **verdicts(result)}


def mlflow_params(result: Result) -> Record:
    params = common_params(result)
    params["compare"] = ",".join(params["compare"]) or "none"
    for role, facts in (
        ("model", result["model"]),
        ("embedder", result["embedder"] or {}),
        ("entailment_model", result["entailment_model"] or {}),
    ):
        params |= {f"{role}_{key}": value for key, value in facts.items() if key != "name"}
    return params


def mlflow_metrics(result: Result) -> Iterator[Metric]:
    for step in result["steps"]:
        for name in ("score", "accuracy", "gap", "positive_rate"):
            yield f"jury_{name}", step[name], step["step"]
    yield "threshold", result["threshold"], 0
    for name, amount in result["cost"].items():
        if isinstance(amount, int | float):
            yield name, amount, 0
    yield from _figures(as_judged(result))
    if result["held_out"]:
        yield from ((f"test/{name}", value, 0) for name, value in result["metrics"].items())


def audit_metrics(audit: Audit) -> Iterator[Metric]:
    for step, segment in enumerate(audit["segments"]):
        yield from ((f"segment/{name}", value, step) for name, value in segment["metrics"].items())
    yield from _figures(audit)


def _figures(result: Result | Audit) -> Iterator[Metric]:
    for name, value in result["metrics"].items():
        yield name, value, 0
        for end, bound in zip(("low", "high"), result["intervals"].get(name) or (), strict=False):
            yield f"interval/{name}_{end}", bound, 0
    if flips := result["flips"]:
        yield "flip_rate", flips["rate"], 0
    for method, other in result["comparisons"].items():
        part = metric_part(method)
        yield from ((f"{part}/{name}", value, 0) for name, value in other["metrics"].items())
    parts: dict[str, str] = {}
    for rates in result["groups"]:
        part = parts.setdefault(rates["group"], metric_part(rates["group"], parts.values()))
        for name in rates.keys() - {"group", "label"}:
            label = f"label_{rates['label']}/" if len(result["data"]["labels"]) > 2 else ""
            yield f"group/{part}/{label}{name}", rates[name], 0
    if confirmation := result["confirmation"]:
        yield "validation/gap", confirmation["gap"], 0
        yield "validation/high", confirmation["high"], 0
        if ratio := confirmation["ratio"]:
            yield "validation/ratio", ratio["value"], 0
            yield "validation/ratio_low", ratio["low"], 0
        yield "validation/balanced_accuracy", confirmation["balanced_accuracy"], 0
