"""Telling kinds of failure apart, whichever library raised them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from fairjudge.errors import FairjudgeError, InputError

_FULL = ("no space left on device", "disk is full", "disk quota exceeded")
# By name, because the drivers of buckets are extras.
_BUCKET_AWAY = ("EndpointConnectionError", "ConnectionClosedError", "ServiceRequestError")


class WithheldError(InputError):
    """Stands in for a refusal of the source, which may quote its cells, while Prefect looks on."""

    refusal: InputError


class AlarmError(FairjudgeError):
    """The data of a state that is failed so as to be noticed in the UI. Its flow has a `result`."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


@contextmanager
def withholding_refusals() -> Iterator[None]:
    try:
        yield
    except InputError as refusal:
        withheld = WithheldError(
            "The source was refused. The reason may quote its rows, so it is not kept here. To see "
            "it, run `fairjudge status` for a task, or else the same job from a terminal."
        )
        withheld.refusal = refusal
        raise withheld from None


def disclosed(error: Exception) -> Exception:
    return error.refusal if isinstance(error, WithheldError) else error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        # MLflow raises its own error while it handles another, and names no cause.
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def is_disk_full(error: BaseException) -> bool:
    return any(phrase in str(cause).lower() for cause in causes(error) for phrase in _FULL)


def is_transient(error: BaseException) -> bool:
    """Tell whether it is a dropped connection, a timeout, a busy database or a stale network mount."""
    import requests  # Late, because every command imports this module first.

    return not isinstance(error, InputError) and any(
        isinstance(
            cause, ConnectionError | TimeoutError | requests.ConnectionError | requests.Timeout
        )
        or getattr(cause, "errno", None) == errno.ESTALE
        or "database is locked" in str(cause)
        or type(cause).__name__ in _BUCKET_AWAY
        for cause in causes(error)
    )
