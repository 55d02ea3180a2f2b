"""JSON over HTTP, with retries, a cap on calls, and a key that never leaves the request."""

import os
import random
import threading
import time
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import requests
import tenacity

from fairjudge.connectors.loopback import bypass_proxy
from fairjudge.errors import InputError, ModelError

_ATTEMPTS = 8
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 120
_TIMEOUTS = (10, 600)


class _Passing(Exception):
    """A fault that may be gone on the next attempt."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


class NoSuchRoute(InputError):
    """The server does not offer the path that was asked for."""

    pass


def key_for(root: str) -> str:
    """`OPENAI_API_KEY` is set for other tools too, so it goes to nobody but OpenAI."""
    address, key = urlsplit(root), os.environ.get("FAIRJUDGE_API_KEY", "")
    if address.scheme == "https" and f".{address.hostname}".endswith(".api.openai.com"):
        key = key or os.environ.get("OPENAI_API_KEY", "")
    return key.strip()


class ServerConnection:
    """Safe to use from several threads."""

    def __init__(self, root: str, max_calls: int | None) -> None:
        bypass_proxy()
        self.root = root
        self.calls = 0
        self.stopping = threading.Event()
        self._max_calls = max_calls
        self._key = key_for(root)
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(
                "The API key holds a line break or a non-ASCII character. Set it again."
            )
        self._lock = threading.Lock()
        self._local = threading.local()

    def look(self, path: str) -> dict[str, Any]:
        """What the server says at `path`; empty if it has nothing to say there."""
        try:
            reply = self._session().get(self.root + path, timeout=_TIMEOUTS[0])
        except requests.RequestException:
            raise InputError(
                f"No model server answers at {self.root}. Start it, or correct --base-url."
            ) from None
        if reply.status_code == 401:
            raise self._refusal(reply)
        try:
            document = reply.json()
        except ValueError:
            return {}
        return document if reply.ok and isinstance(document, dict) else {}

    def post(self, path: str, body: dict[str, Any]) -> Any:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Passing),
            stop=tenacity.stop_after_attempt(_ATTEMPTS)
            | tenacity.stop_when_event_set(self.stopping),
            wait=_wait,
            sleep=tenacity.sleep_using_event(self.stopping),
            reraise=True,
        )
        try:
            return retrying(self._post_once, path, body)
        except _Passing as fault:
            raise ModelError(
                f"The server at {self.root} keeps failing: {fault}. Once it is well, the same "
                "command continues from here."
            ) from None

    def _post_once(self, path: str, body: dict[str, Any]) -> Any:
        with self._lock:
            if self.stopping.is_set():
                raise _Passing("another call failed")
            if self.calls == self._max_calls:
                raise ModelError(
                    f"Stopped at the cap of {self.calls:,} calls (--max-calls). Run the same command "
                    "again to continue, or raise the cap."
                )
            self.calls += 1
        try:
            reply = self._session().post(self.root + path, json=body, timeout=_TIMEOUTS)
        except requests.RequestException as error:
            raise _Passing(type(error).__name__) from None
        if reply.status_code == 429 and "insufficient_quota" in reply.text:
            raise ModelError(
                f"The account at {self.root} has run out of quota. Add credit, then run the same "
                "command again to continue."
            )
        if reply.status_code in (408, 409, 429) or (
            reply.status_code >= 500 and reply.status_code != 501
        ):
            raise _Passing(self._complaint(reply), _asked_wait(reply))
        if not reply.ok:
            raise self._refusal(reply)
        try:
            return reply.json()
        except ValueError:
            raise InputError(
                f"{self.root}{path} does not answer in JSON. Check --base-url."
            ) from None

    def _session(self) -> requests.Session:
        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
            if self._key:
                self._local.session.headers["Authorization"] = f"Bearer {self._key}"
        session: requests.Session = self._local.session
        return session

    def _complaint(self, reply: requests.Response) -> str:
        try:
            error = reply.json()["error"]
            text = str(error["message"] if isinstance(error, dict) else error)
        except (ValueError, KeyError, TypeError):
            text = reply.text
        text = text.replace(self._key, "[key]") if self._key else text
        return f"status {reply.status_code}, {' '.join(text.split())[:300].rstrip('.') or reply.reason}"

    def _refusal(self, reply: requests.Response) -> InputError:
        if reply.status_code in (401, 403):
            # The server's own words are left out, because they may quote part of the key.
            return InputError(
                f"The server at {self.root} refuses access (status {reply.status_code}). Put a "
                "valid key in $FAIRJUDGE_API_KEY."
            )
        complaint = f"The server at {self.root} refuses the request ({self._complaint(reply)})."
        if reply.status_code in (404, 405, 501):
            return NoSuchRoute(f"{complaint} Check --model, --base-url and --server.")
        if "context" in reply.text.lower():
            return InputError(f"{complaint} Lower -k, or give the server a longer context.")
        return InputError(f"{complaint} Check that --model offers log-probabilities, and --server.")


def _asked_wait(reply: requests.Response) -> float | None:
    try:
        if "retry-after-ms" in reply.headers:
            return float(reply.headers["retry-after-ms"]) / 1000
        after = reply.headers["retry-after"]
        if after[:1].isdigit():
            return float(after)
        return parsedate_to_datetime(after).timestamp() - time.time()
    except (KeyError, ValueError):
        return None


def _wait(state: tenacity.RetryCallState) -> float:
    fault = state.outcome and state.outcome.exception()
    if isinstance(fault, _Passing) and fault.wait is not None:
        return min(max(fault.wait, 0), _LONGEST_WAIT_SECONDS)
    return float(
        min(_FIRST_WAIT_SECONDS * 2 ** (state.attempt_number - 1), 16) * random.uniform(0.75, 1)
    )
