"""Stages that need the model: run here, or handed to the GPU pool through the workspace."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from inspect import signature, unwrap
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from pydantic import TypeAdapter

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.orchestration.pools import GPU_STAGE, PoolRun, run_on_pool
from fairjudge.connectors.sources.snapshots import sent_folder
from fairjudge.connectors.store.files import write_json
from fairjudge.fitting.job import Job
from fairjudge.settings import Settings
from fairjudge.tasks.opening import open_job

P = ParamSpec("P")
R = TypeVar("R")

GPU_STAGES = {
    "embed": ("embed", "tasks.embed"),
    "tune": ("tune", "tasks.select"),
    "select": ("select", "tasks.select"),
    "evaluate": ("evaluate", "tasks.evaluate"),
    "contest": ("contest", "tasks.refresh"),
    "answer_parts": ("predict", "tasks.predict"),
    "run_cells": ("cells", "flows.study"),
}
"""A worker runs no function but these. Each has its name in Prefect's UI, and its module."""


class Handoff:
    """One call of a stage, written where a worker can read it. The job goes as its settings."""

    def __init__(
        self, function: Any, job: Job, arguments: Sequence[Any], sent: str | None = None
    ) -> None:
        self._stage = function.__name__
        *kinds, self._returned = _adapters(function)
        values = zip(kinds, (job.settings, *arguments), strict=True)
        self._path = job.workspace.handoffs / f"{uuid.uuid4().hex}.json"
        dumped = [kind.dump_python(value, mode="json") for kind, value in values]
        given: dict[str, Any] = {"arguments": dumped, "module_folders": job.models.module_folders}
        given["sent"] = sent or sent_folder()
        calls = job.models.calls
        if not calls.file:
            calls.share_through(self._path.with_suffix(".calls"))
        write_json(self._path, given | {"calls": calls.file and str(calls.file)})

    def pool_run(self, subject: str) -> PoolRun:
        parameters = {"stage": self._stage, "handoff": str(self._path)}
        return PoolRun(f"{GPU_STAGES[self._stage][0]} {subject}", parameters)

    def result(self) -> Any:
        return self._returned.validate_json(_reply(self._path).read_bytes())

    def discard(self) -> None:
        for path in (self._path, _reply(self._path)):
            path.unlink(missing_ok=True)


def answer_handoff(function: Any, handoff: Place) -> None:
    """The worker's side: make the call that `handoff` holds, and write its result beside it."""
    given = json.loads(handoff.read_bytes())
    *kinds, returned = _adapters(function)
    settings, *arguments = (
        kind.validate_python(value) for kind, value in zip(kinds, given["arguments"], strict=True)
    )
    with open_job(settings, given["module_folders"], given.get("sent")) as job:
        if given.get("calls"):
            job.models.calls.file = place_of(given["calls"])
        write_json(_reply(handoff), returned.dump_python(function(job, *arguments), mode="json"))


@contextmanager
def discarding(handoffs: Sequence[Handoff]) -> Iterator[None]:
    """Remove the handoffs' files when the block ends."""
    try:
        yield
    finally:
        for handoff in handoffs:
            handoff.discard()


class ModelStages:
    """Calls a stage in this process or, if `pooled`, on the GPU pool."""

    def __init__(self, pooled: bool) -> None:
        self._pooled = pooled

    def __call__(
        self,
        function: Callable[Concatenate[Job, P], R],
        job: Job,
        /,
        *arguments: P.args,
        **options: P.kwargs,
    ) -> R:
        if not self._pooled:
            return function(job, *arguments, **options)
        handoff = Handoff(function, job, arguments)
        with discarding([handoff]):
            run = handoff.pool_run(f"for {job.settings.source_name}")
            [fault] = run_on_pool(GPU_STAGE, [run], job.settings.worker_wait)
            if fault:
                raise fault
            result: R = handoff.result()
            return result


def _reply(handoff: Place) -> Place:
    return handoff.with_suffix(".reply.json")


def _adapters(function: Any) -> list[TypeAdapter[Any]]:
    """For the settings, for each argument after the job, and last for the result."""
    plain = unwrap(function)
    hints, (_, *names) = get_type_hints(plain), signature(plain).parameters
    return [TypeAdapter(kind) for kind in (Settings, *(hints[n] for n in names), hints["return"])]
