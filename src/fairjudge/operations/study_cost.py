"""What a study will cost, and which of its cells cannot run. No weights are loaded."""

from collections import Counter
from typing import Final

from fairjudge.connectors.config.study_file import Study
from fairjudge.documents import Estimate, Record
from fairjudge.errors import FairjudgeError
from fairjudge.fitting.inspection import inspect_job
from fairjudge.fitting.job import Job
from fairjudge.progress import progress, say
from fairjudge.report.survey import describe_notices
from fairjudge.tasks.ingest import ingest_ahead

_SUMMED: Final = ("prompts", "prompts_at_most", "tokens", "plain_loop_tokens")


def study_cost(job: Job, study: Study, *, opens_models: bool) -> Record:
    """Count the cells as if they shared nothing. With `opens_models`, check the models' names."""
    estimates: dict[str, Estimate | str] = {}
    models: dict[str, Record] = {}
    problems: Counter[str] = Counter()
    notices: set[str] = set()
    with progress("Planning", len(study.cells)) as bar:
        for cell in study.cells:
            cell_job = job.with_settings(cell.settings)
            if cell.model not in models:
                error = _fault_of_model(cell_job) if opens_models else None
                models[cell.model] = {"model": cell.model, "cells": 0, "error": error}
                models[cell.model] |= dict.fromkeys(_SUMMED, 0)
            # Of the model's name, only its kind changes an estimate.
            key = cell.settings.model_dump_json(exclude={"seed", "omega", "model"})
            key += str(cell.settings.model).partition(":")[1]
            estimate = estimates.get(key) or _estimate_or_fault(cell_job, notices)
            estimates[key] = estimate
            if isinstance(estimate, str):
                problems[estimate] += 1
            else:
                models[cell.model]["cells"] += 1
                for name in _SUMMED:
                    models[cell.model][name] += estimate[name]
            bar.advance(1)
    for notice in sorted(notices):
        say(notice)
    return {
        "name": study.name,
        "cells": len(study.cells),
        **{name: sum(model[name] for model in models.values()) for name in _SUMMED},
        "models": list(models.values()),
        "problems": [{"cells": count, "error": error} for error, count in problems.items()],
    }


def _estimate_or_fault(job: Job, notices: set[str]) -> Estimate | str:
    try:
        inspection = inspect_job(*ingest_ahead(job), with_model=False)
        notices.update(describe_notices(inspection))
        return inspection["estimate"]
    except FairjudgeError as error:
        return str(error)


def _fault_of_model(job: Job) -> str | None:
    try:
        _ = job.local_model and job.local_model.checkpoint
    except FairjudgeError as error:
        return str(error)
    return None
