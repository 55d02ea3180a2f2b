"""What a study will cost, and which of its cells cannot run. No weights are loaded."""

from collections import Counter
from typing import Any

from fairjudge.connectors.config.study_file import Study
from fairjudge.connectors.models.language_models import LocalModel, open_model
from fairjudge.errors import FairjudgeError
from fairjudge.pipeline.cost import time_here
from fairjudge.progress import duration, progress
from fairjudge.settings import Settings
from fairjudge.tasks.ingest import ingest
from fairjudge.tasks.plan import plan
from fairjudge.tasks.serialize import serialize

_SUMMED = ("prompts", "prompts_at_most", "tokens", "plain_loop_tokens")


def study_cost(study: Study, *, timed: bool) -> dict[str, Any]:
    """Cells are counted as if they shared nothing. With `timed`, for this machine's device."""
    estimates: dict[str, dict[str, Any] | str] = {}
    unreadable: dict[tuple[Any, ...], str] = {}
    models: dict[str, Counter[str]] = {cell.model: Counter() for cell in study.cells}
    problems: Counter[str] = Counter()

    def estimate(own: Settings) -> dict[str, Any] | str:
        source = own.source, own.data, own.label, own.group
        try:
            rows = unreadable.get(source) or ingest.fn(own)
        except FairjudgeError as error:
            rows = unreadable[source] = str(error)
        if isinstance(rows, str):
            return rows
        try:
            return plan.fn(own, serialize.fn(own, rows), with_model=False).estimate
        except FairjudgeError as error:
            return str(error)

    with progress("Planning", len(study.cells)) as bar:
        for cell in study.cells:
            own = cell.settings
            # Of the model's name, only its kind changes a plan.
            alike = own.model_dump_json(exclude={"seed", "out", "omega", "model"})
            alike += str(own.model).partition(":")[1]
            found = estimates[alike] = estimates.get(alike) or estimate(own)
            if isinstance(found, str):
                problems[found] += 1
            else:
                models[cell.model].update({"cells": 1, **{name: found[name] for name in _SUMMED}})
            bar.advance(1)
    rows = []
    for name, total in models.items():
        own = next(cell.settings for cell in study.cells if cell.model == name)
        figures = {key: total[key] for key in ("cells", *_SUMMED)}
        rows.append({"model": name, **figures, **_on_this_machine(own, total["tokens"], timed)})
    return {
        "name": study.name,
        "cells": len(study.cells),
        **{name: sum(total[name] for total in models.values()) for name in _SUMMED},
        "models": rows,
        "problems": [{"cells": count, "error": error} for error, count in problems.items()],
    }


def _on_this_machine(settings: Settings, tokens: int, timed: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"device": None, "seconds": None, "error": None}
    try:
        model = open_model(settings) if timed and not settings.base_url else None
        return found | (time_here(model, tokens) if isinstance(model, LocalModel) else {})
    except FairjudgeError as error:
        return found | {"error": str(error)}


def describe_study_cost(cost: dict[str, Any]) -> list[str]:
    lines = [
        f"The study {cost['name']} has {cost['cells']:,} cells. They need about {cost['prompts']:,} "
        f"prompts and {cost['tokens']:,} tokens, less what they share and what is already stored."
    ]
    for model in cost["models"]:
        line = f"  {model['model']}: {model['cells']:,} cells, {model['prompts']:,} prompts"
        if model["seconds"] is not None:
            line += f", roughly {duration(model['seconds'])} on this {model['device'].upper()}"
        lines.append(line + (f". They will fail: {model['error']}" if model["error"] else "."))
    return lines + [f"  {p['cells']:,} cells will fail: {p['error']}" for p in cost["problems"]]
