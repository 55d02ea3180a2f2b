"""The decorator that makes a stage a Prefect task."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

from fairjudge.connectors.orchestration.artifacts import showing_progress
from fairjudge.connectors.orchestration.faults import is_transient

P = ParamSpec("P")
R = TypeVar("R")

RETRY_SECONDS = [2.0, 20.0]


def stage(function: Callable[P, R]) -> Callable[P, R]:
    """Prefect's cache stays off: tables are named by their inputs, which does that job safely."""

    @wraps(function)
    def watched(*arguments: P.args, **options: P.kwargs) -> R:
        with showing_progress():
            return function(*arguments, **options)

    name = function.__name__.replace("_", " ")
    return Task(
        watched,
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )


def _may_pass(task: Any, run: Any, state: Any) -> bool:
    return isinstance(state.data, BaseException) and is_transient(state.data)
