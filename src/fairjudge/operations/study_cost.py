"""What a study will cost, and which of its cells cannot run. No weights are loaded."""

from collections import Counter
from typing import Any, Final

from fairjudge.connectors.config.study_file import Study
from fairjudge.documents import Estimate, Record
from fairjudge.errors import FairjudgeError
from fairjudge.fitting.inspection import inspect_job
from fairjudge.fitting.job import Job
from fairjudge.progress import progress
from fairjudge.settings import Settings
from fairjudge.tasks.ingest import ingest_ahead

_SUMMED: Final = ("prompts", "prompts_at_most", "tokens", "plain_loop_tokens")


def study_cost(job: Job, study: Study, *, opens_models: bool) -> Record:
    """Cells are counted as if they shared nothing. With `opens_models`, their names are checked."""
    estimates: dict[str, Estimate | str] = {}
    unreadable: dict[tuple[Any, ...], str] = {}
    models: dict[str, Counter[str]] = {cell.model: Counter() for cell in study.cells}
    problems: Counter[str] = Counter()

    def estimate(own: Settings) -> Estimate | str:
        """Or why the cell cannot run."""
        source = own.source, own.table, own.query, own.data, own.label, own.group
        if source in unreadable:
            return unreadable[source]
        try:
            cell_job, table = ingest_ahead(job.with_settings(own))
        except FairjudgeError as error:
            return unreadable.setdefault(source, str(error))
        try:
            return inspect_job(cell_job, table, with_model=False)["estimate"]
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
        error = _fault_of_model(job.with_settings(own)) if opens_models else None
        rows.append({"model": name, **figures, "error": error})
    return {
        "name": study.name,
        "cells": len(study.cells),
        **{name: sum(total[name] for total in models.values()) for name in _SUMMED},
        "models": rows,
        "problems": [{"cells": count, "error": error} for error, count in problems.items()],
    }


def _fault_of_model(job: Job) -> str | None:
    try:
        _ = job.local_model and job.local_model.checkpoint
    except FairjudgeError as error:
        return str(error)
    return None
