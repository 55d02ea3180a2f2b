"""`--deployed`: hand a run or a study to the work pools, and fetch what it made."""

import json
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairjudge.addresses import Place
from fairjudge.connectors.config.study_file import Study, as_sent
from fairjudge.connectors.orchestration.pools import SELECT, STUDY, PoolRun, run_on_pool
from fairjudge.connectors.store.files import copy_tree, write_json
from fairjudge.connectors.store.run_folder import RUN_FILES, STUDY_FILES, move_into
from fairjudge.errors import InputError
from fairjudge.fitting.job import Job
from fairjudge.operations.sending import parcel_for_one_job, workers_out
from fairjudge.progress import say


def run_deployed(job: Job) -> Place:
    """Returns the place of `result.json`."""
    own, folders = job.settings, job.models.module_folders
    out = workers_out(job.workspace, own.out, job.workspace.runs / uuid.uuid4().hex)
    given = own.model_dump(mode="json", exclude_unset=True) | {"out": str(out)}
    with parcel_for_one_job(job.workspace) as parcel:
        parcel.add_sources(own, with_addresses=True)
        parcel.add_files(own, folders)
        parameters = {"settings": given, "module_folders": folders, **parcel.parameter}
        _on_the_pools(SELECT, PoolRun(job.title, parameters), own.worker_wait)
    if own.out and own.out != out:
        with tempfile.TemporaryDirectory() as folder:
            _fetch(out, Path(folder), "result.json", own.out)
            move_into(own.out, Path(folder), RUN_FILES)
    return (own.out or out) / "result.json"


def study_deployed(job: Job, file: Path, study: Study, overrides: dict[str, Any]) -> Place:
    """Returns the place of `study.json`."""
    folders = job.models.module_folders
    out = workers_out(job.workspace, study.out, job.workspace.studies / study.name)
    with parcel_for_one_job(job.workspace) as parcel:
        parcel.add_text(file, as_sent(study, out))
        for cell in study.cells:
            with suppress(InputError):  # That cell fails, and says why.
                parcel.add_sources(cell.settings, with_addresses=True)
            parcel.add_files(cell.settings, folders)
        parameters = {"study_file": str(file), "overrides": overrides, "module_folders": folders}
        run = PoolRun(f"study {study.name}", parameters | parcel.parameter)
        _on_the_pools(STUDY, run, job.settings.worker_wait)
    if out != study.out:
        with tempfile.TemporaryDirectory() as folder:
            _fetch(out, Path(folder), "study.json", study.out)
            for made in Path(folder).glob("cells/*"):
                move_into(study.out / "cells" / made.name, made, RUN_FILES)
            move_into(study.out, Path(folder), STUDY_FILES)
    return study.out / "study.json"


def _on_the_pools(deployment: str, run: PoolRun, wait: float) -> None:
    say("Handed to the work pools. Prefect's UI shows the progress; Ctrl-C cancels it.")
    [fault] = run_on_pool(deployment, [run], wait)
    if fault:
        raise fault


def _fetch(made: Place, folder: Place, document: str, out: Place) -> None:
    """Copy the workers' files into `folder`. Their `document` then names `out` as its place."""
    copy_tree(made, folder)
    write_json(folder / document, json.loads((made / document).read_bytes()) | {"out": str(out)})
