"""What a study will cost, and which of its cells cannot run. No weights are loaded."""

from collections import Counter
from typing import Any, Final

from fairjudge.connectors.config.study_file import Study
from fairjudge.connectors.models.local import LocalModel
from fairjudge.documents import Estimate, Record
from fairjudge.errors import FairjudgeError
from fairjudge.pipeline.ingest.stage import store_rows
from fairjudge.pipeline.plan.stage import make_plan
from fairjudge.pipeline.plan.timing import scoring_seconds
from fairjudge.pipeline.serialize.stage import store_texts
from fairjudge.progress import progress
from fairjudge.settings import Settings
from fairjudge.tasks.job import Job

_SUMMED: Final = ("prompts", "prompts_at_most", "tokens", "plain_loop_tokens")


def study_cost(job: Job, study: Study, *, timed: bool) -> Record:
    """Cells are counted as if they shared nothing. With `timed`, for this machine's device."""
    estimates: dict[str, Estimate | str] = {}
    unreadable: dict[tuple[Any, ...], str] = {}
    models: dict[str, Counter[str]] = {cell.model: Counter() for cell in study.cells}
    problems: Counter[str] = Counter()

    def estimate(own: Settings) -> Estimate | str:
        """Or why the cell cannot run."""
        cell_job = job.with_settings(own)
        source = own.source, own.table, own.query, own.data, own.label, own.group
        try:
            rows = unreadable.get(source) or store_rows(cell_job)
        except FairjudgeError as error:
            rows = unreadable[source] = str(error)
        if isinstance(rows, str):
            return rows
        try:
            return make_plan(cell_job, store_texts(cell_job, rows), with_model=False).estimate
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
        rows.append(
            {
                "model": name,
                **figures,
                **_on_this_machine(job.with_settings(own), total, timed),
            }
        )
    return {
        "name": study.name,
        "cells": len(study.cells),
        **{name: sum(total[name] for total in models.values()) for name in _SUMMED},
        "models": rows,
        "problems": [{"cells": count, "error": error} for error, count in problems.items()],
    }


def _on_this_machine(job: Job, total: Counter[str], timed: bool) -> Record:
    found: Record = {"device": None, "seconds": None, "error": None}
    try:
        if timed and not job.settings.base_url and isinstance(model := job.model, LocalModel):
            found |= {"device": model.device, "seconds": round(scoring_seconds(model, total))}
    except FairjudgeError as error:
        found["error"] = str(error)
    return found
