"""Stages that need the model: run here, or handed to the GPU pool through the workspace."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from prefect import flow
from pydantic import TypeAdapter

from fairjudge.connectors.models.sources import look_in
from fairjudge.connectors.orchestration.pools import GPU_STAGE, PoolRun, run_on_pool
from fairjudge.connectors.store.files import write_json
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.tasks.stage import working_in

P = ParamSpec("P")
R = TypeVar("R")

# A worker runs nothing but these: the name in Prefect's UI, and where the function is.
_STAGES = {
    "embed": ("embed", "tasks.embed"),
    "tune": ("tune", "tasks.tune"),
    "select_each": ("select", "tasks.select"),
    "evaluate": ("evaluate", "tasks.evaluate"),
    "contest": ("contest", "tasks.gate"),
    "run_cells": ("cells", "flows.study"),
}


@flow(name="fairjudge-gpu-stage", persist_result=False)
def gpu_stage_flow(stage: str, handoff: Path) -> None:
    """Run one stage. Its arguments and its result are references to tables, kept in two files."""
    if not handoff.exists():
        raise InputError(
            f"This worker cannot see {handoff}. Mount the workspace at the same path on every host."
        )
    function = getattr(import_module(f"fairjudge.{_STAGES[stage][1]}"), stage)
    given = json.loads(handoff.read_bytes())
    look_in(given["module_folders"])
    *kinds, returned = _adapters(function)
    arguments = [k.validate_python(v) for k, v in zip(kinds, given["arguments"], strict=True)]
    with working_in(arguments[0]):
        write_json(_reply(handoff), returned.dump_python(function(*arguments), mode="json"))


class Handoff:
    """One call of a stage, written where a worker can read it."""

    def __init__(self, function: Any, settings: Settings, arguments: Sequence[Any]) -> None:
        self._stage = getattr(function, "fn", function).__name__
        *kinds, self._returned = _adapters(function)
        values = zip(kinds, (settings, *arguments), strict=True)
        self._path = settings.workspace / "handoffs" / f"{uuid.uuid4().hex}.json"
        dumped = [kind.dump_python(value, mode="json") for kind, value in values]
        write_json(self._path, {"arguments": dumped, "module_folders": look_in([])})

    def job(self, subject: str) -> PoolRun:
        parameters = {"stage": self._stage, "handoff": str(self._path)}
        return PoolRun(f"{_STAGES[self._stage][0]} {subject}", parameters)

    def result(self) -> Any:
        return self._returned.validate_json(_reply(self._path).read_bytes())

    def discard(self) -> None:
        for path in (self._path, _reply(self._path)):
            path.unlink(missing_ok=True)


@contextmanager
def discarding(handoffs: Sequence[Handoff]) -> Iterator[None]:
    try:
        yield
    finally:
        for handoff in handoffs:
            handoff.discard()


class ModelStages:
    def __init__(self, pooled: bool) -> None:
        self._pooled = pooled

    def __call__(
        self,
        function: Callable[Concatenate[Settings, P], R],
        settings: Settings,
        /,
        *arguments: P.args,
        **options: P.kwargs,
    ) -> R:
        if not self._pooled:
            return function(settings, *arguments, **options)
        handoff = Handoff(function, settings, arguments)
        with discarding([handoff]):
            job = handoff.job(f"for {Path(settings.source).name}")
            [fault] = run_on_pool(GPU_STAGE, [job], settings.worker_wait)
            if fault:
                raise fault
            result: R = handoff.result()
            return result


def _reply(handoff: Path) -> Path:
    return handoff.with_suffix(".reply.json")


def _adapters(function: Any) -> list[TypeAdapter[Any]]:
    """For each argument, and last for the result."""
    plain = getattr(function, "fn", function)
    hints = get_type_hints(plain)
    return [TypeAdapter(hints[name]) for name in (*signature(plain).parameters, "return")]
