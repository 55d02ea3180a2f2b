"""`--deployed`: hand a run, a study or a prediction to the work pools, and fetch what they made."""

import json
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairjudge.addresses import Place
from fairjudge.connectors.config.study_file import Study
from fairjudge.connectors.orchestration import pools
from fairjudge.connectors.store.files import copy_tree, remove, write_json
from fairjudge.connectors.store.run_folder import LABEL_NEXT_FILE, RUN_FILES, STUDY_FILES, move_into
from fairjudge.errors import InputError
from fairjudge.fitting.job import Job
from fairjudge.progress import say
from fairjudge.tasks.sending import parcel_for_one_job, workers_out


def run_deployed(job: Job) -> Place:
    """Return the place of `result.json`."""
    settings = job.settings
    out = workers_out(job.workspace, settings.out, job.workspace.runs / uuid.uuid4().hex)
    given = settings.model_dump(mode="json", exclude_unset=True) | {"out": str(out)}
    with parcel_for_one_job(job.workspace) as parcel:
        parcel.add_sources(settings, with_addresses=True)
        parcel.add_files(settings, job.models.module_folders)
        _run_flow(job, pools.SELECT, job.title, settings=given, **parcel.parameter)
    if settings.out and settings.out != out:
        with tempfile.TemporaryDirectory() as folder:
            _fetch(out, Path(folder), "result.json", settings.out)
            move_into(settings.out, Path(folder), RUN_FILES)
    return (settings.out or out) / "result.json"


def study_deployed(job: Job, file: Path, study: Study, overrides: dict[str, Any]) -> Place:
    """Return the place of `study.json`."""
    out = workers_out(job.workspace, study.out, job.workspace.studies / study.name)
    with parcel_for_one_job(job.workspace) as parcel:
        # Worked out, because workers cannot see the task files that it names.
        parcel.add_text(file, study.model_copy(update={"out": out}).model_dump_json())
        for cell in study.cells:
            with suppress(InputError):  # That cell fails, and says why.
                parcel.add_sources(cell.settings, with_addresses=True)
            parcel.add_files(cell.settings, job.models.module_folders)
        parameters = {"study_file": str(file), "overrides": overrides, **parcel.parameter}
        _run_flow(job, pools.STUDY, f"study {study.name}", **parameters)
    if out != study.out:
        with tempfile.TemporaryDirectory() as folder:
            _fetch(out, Path(folder), "study.json", study.out)
            for made in Path(folder).glob("cells/*"):
                move_into(study.out / "cells" / made.name, made, RUN_FILES)
            move_into(study.out, Path(folder), STUDY_FILES)
    return study.out / "study.json"


def _run_flow(job: Job, deployment: str, name: str, **parameters: Any) -> None:
    say("Handed to the work pools. Prefect's UI shows the progress; Ctrl-C cancels it.")
    parameters["module_folders"] = job.models.module_folders
    [fault] = pools.run_on_pool(deployment, {name: parameters}, job.settings.worker_wait)
    if fault:
        raise fault


def _fetch(made: Place, folder: Path, document: str, out: Place) -> None:
    """Copy the workers' files into `folder`. Their `document` then names `out` as its place."""
    copy_tree(made, folder)
    for request in folder.rglob(LABEL_NEXT_FILE):  # It has the columns that were not read.
        remove(made.joinpath(*request.relative_to(folder).parts))
    write_json(folder / document, json.loads((made / document).read_bytes()) | {"out": str(out)})
