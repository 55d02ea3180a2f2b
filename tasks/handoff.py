"""Hand a stage to the GPU pool. Its arguments and its result go as JSON files in the workspace."""

import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from inspect import unwrap
from types import GenericAlias
from typing import Any, Concatenate, ParamSpec, TypeVar, cast, get_type_hints

from pydantic import BaseModel, TypeAdapter

from fairjudge.connectors.orchestration.pools import GPU_STAGE, run_on_pool
from fairjudge.connectors.sources.snapshots import sent_folder
from fairjudge.connectors.store.files import write_text
from fairjudge.errors import FairjudgeError
from fairjudge.fitting.job import Job
from fairjudge.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")

REPLY_SUFFIX = ".reply.json"


class Handoff(BaseModel):
    """One call of a stage, with all that a worker needs to open the same job."""

    settings: Settings
    module_folders: list[str]
    sent: str | None
    call_count: str
    """The folder in which all of the job's processes count towards `--max-calls`."""
    arguments: list[Any]


class GpuStages:
    """Calls the stages with these names on the GPU pool, and any other in this process."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def __call__(
        self, stage: Callable[Concatenate[Job, P], R], job: Job, /, *args: P.args, **kw: P.kwargs
    ) -> R:
        if stage.__name__ not in self._names:
            return stage(job, *args, **kw)
        name = f"{stage.__name__} for {job.settings.source_name}"
        [result] = call_on_pool(stage, job, {name: args})
        if isinstance(result, FairjudgeError):
            raise result
        return cast(R, result)


def call_on_pool(
    stage: Any, job: Job, calls: Mapping[str, tuple[Any, ...]], sent: str | None = None
) -> list[Any]:
    """Make all `calls` at once, and return each one's result or error.

    They map the name of a flow run to the arguments that `stage` takes after the job.
    """
    of_arguments, of_result = adapters_of(stage)
    files = [job.workspace.handoffs / f"{uuid.uuid4().hex}.json" for _ in calls]
    if not job.models.calls.folder:
        job.models.calls.share_through(files[0].with_suffix(".calls"))
    with ExitStack() as cleanup:
        runs = {}
        for file, (name, arguments) in zip(files, calls.items(), strict=True):
            cleanup.callback(file.unlink, missing_ok=True)
            cleanup.callback(file.with_suffix(REPLY_SUFFIX).unlink, missing_ok=True)
            handoff = Handoff(
                settings=job.settings,
                module_folders=list(job.models.module_folders),
                sent=sent or sent_folder(),
                call_count=str(job.models.calls.folder),
                arguments=of_arguments.dump_python(arguments, mode="json"),
            )
            # A worker must know whether the user chose the gap: only a default can stop a `fit`.
            unnamed = {"fairness"} - job.settings.model_fields_set
            write_text(file, handoff.model_dump_json(exclude={"settings": unnamed}))
            runs[name] = {"stage": stage.__name__, "handoff": str(file)}
        faults = run_on_pool(GPU_STAGE, runs, job.settings.worker_wait)
        return [
            fault or of_result.validate_json(file.with_suffix(REPLY_SUFFIX).read_bytes())
            for file, fault in zip(files, faults, strict=True)
        ]


def adapters_of(stage: Any) -> tuple[TypeAdapter[Any], TypeAdapter[Any]]:
    """Convert between JSON and, by its annotations, a stage's arguments and its result."""
    _, *arguments, result = get_type_hints(unwrap(stage)).values()
    in_one_tuple: Any = GenericAlias(tuple, tuple(arguments))
    return TypeAdapter(in_one_tuple), TypeAdapter(result)
