"""JSON over HTTP, with retries, a cap on calls, and a key that never leaves the request."""

import os
import re
import threading
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
import tenacity
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from fairjudge.addresses import Place
from fairjudge.connectors.loopback import bypass_proxy
from fairjudge.connectors.store.files import create_if_absent, remove
from fairjudge.errors import InputError, ModelError

AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com")

_ATTEMPTS = 8
_BACKOFF = tenacity.wait_exponential(0.4, max=16) + tenacity.wait_random(0, 0.2)
_LONGEST_WAIT_SECONDS = 120
_MOST_CONNECTIONS = 256
_TIMEOUTS = (10, 600)


class CallCount:
    """Counts in memory, and once stages go to other processes, by a file for each call."""

    def __init__(self) -> None:
        self.folder: Place | None = None
        self._owns_folder = False
        self._made = 0
        self._lock = threading.Lock()

    def share_through(self, folder: Place) -> None:
        if self._made:
            create_if_absent(folder / str(self._made))
        self.folder = folder
        self._owns_folder = True

    def close(self) -> None:
        if self.folder and self._owns_folder:
            remove(self.folder)

    def take(self, cap: int) -> bool:
        """Count one more call, unless the cap is reached."""
        with self._lock:
            if self.folder and not self._made:
                self._made = max((int(file.name) for file in self.folder.glob("*")), default=0)
            while self._made < cap:
                self._made += 1
                if not self.folder or create_if_absent(self.folder / str(self._made)):
                    return True
            return False


class _Transient(Exception):
    """A fault that may be gone on the next attempt."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


class NoSuchRoute(InputError):
    """The server does not offer the path that was asked for."""


class BadRequest(InputError):
    """The server does not take the request as it is. `complaint` is its own words."""

    complaint = ""


class TooLong(InputError):
    """The prompt does not fit in the server's context."""


class Stopped(Exception):
    """A call was not made, because another has failed or the user has pressed Ctrl-C."""


class Filtered(Exception):
    """The server's content filter objects to this one prompt."""


def key_for(root: str) -> str:
    """`OPENAI_API_KEY` is set for other tools too, so it goes to nobody but OpenAI."""
    address = urlsplit(root)
    key = os.environ.get("FAIRJUDGE_API_KEY", "")
    if address.scheme == "https" and f".{address.hostname}".endswith(".api.openai.com"):
        key = key or os.environ.get("OPENAI_API_KEY", "")
    return key.strip()


class ServerConnection:
    """Safe to use from several threads."""

    def __init__(self, base_url: str, max_calls: int | None, calls: CallCount) -> None:
        bypass_proxy()
        address, _, query = base_url.partition("?")
        address = address.rstrip("/").removesuffix("/chat/completions")
        self.root = address.removesuffix("/v1")
        self._calls = calls
        self.stopping = threading.Event()
        self._max_calls = max_calls
        self._key = key_for(self.root)
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(
                "The API key holds a line break or a non-ASCII character. Set it again."
            )
        self._session = requests.Session()
        self._session.mount(self.root, HTTPAdapter(pool_maxsize=_MOST_CONNECTIONS))
        self._session.params = dict(parse_qsl(query))
        if self._key:
            self._session.headers["Authorization"] = f"Bearer {self._key}"
        if self._key and f".{urlsplit(self.root).hostname}".endswith(AZURE_HOSTS):
            self._session.headers["api-key"] = self._key

    def look(self, path: str) -> dict[str, Any]:
        """What the server says at `path`; empty if it has nothing to say there, or will not."""
        try:
            reply = self._session.get(self.root + path, timeout=_TIMEOUTS[0])
        except requests.RequestException:
            raise InputError(
                f"No model server answers at {self.root}. Start it, or correct --base-url."
            ) from None
        try:
            document = reply.json()
        except ValueError:
            return {}
        return document if reply.ok and isinstance(document, dict) else {}

    def post(self, path: str, body: dict[str, Any]) -> Any:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Transient),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=_wait,
            sleep=tenacity.sleep_using_event(self.stopping),
            reraise=True,
        )
        try:
            return retrying(self._post_once, path, body)
        except _Transient as fault:
            raise ModelError(
                f"The server at {self.root} keeps failing: {fault}. Once it is well, the same "
                "command continues from here."
            ) from None

    def _post_once(self, path: str, body: dict[str, Any]) -> Any:
        if self.stopping.is_set():
            raise Stopped
        if self._max_calls and not self._calls.take(self._max_calls):
            raise ModelError(
                f"Stopped at the cap of {self._max_calls:,} calls (--max-calls). Run the same "
                "command again to continue, or raise the cap."
            )
        try:
            reply = self._session.post(self.root + path, json=body, timeout=_TIMEOUTS)
        except requests.RequestException as error:
            raise _Transient(type(error).__name__) from None
        try:
            document = reply.json()
        except ValueError:
            document = None
        status, said = _outcome(reply, document)
        said = said.replace(self._key, "[key]") if self._key else said
        said = " ".join(said.split())[:300].rstrip(".")
        if status == 402 or (status == 429 and "insufficient_quota" in reply.text):
            raise ModelError(
                f"The account at {self.root} has run out of credit or quota. Add some, then run the "
                "same command again to continue."
            )
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            raise _Transient(f"status {status}, {said}", _asked_wait(reply))
        if status == 400 and "content_filter" in reply.text:
            raise Filtered
        if status >= 400:
            raise self._refusal(status, said)
        if not isinstance(document, dict):
            raise NoSuchRoute(f"{self.root}{path} does not answer in JSON. Check --base-url.")
        return document

    def _refusal(self, status: int, said: str) -> InputError:
        if status == 403 and re.search("moderation|flagged|guardrail", said, re.IGNORECASE):
            return InputError(
                f"The moderation of {self.root} refuses a prompt ({said}). Leave out the column "
                "that it objects to, or use another model."
            )
        if status in (401, 403):
            # The server's own words are left out, because they may quote part of the key.
            return InputError(
                f"The server at {self.root} refuses access (status {status}). Put a valid key, "
                "which may use this model, in $FAIRJUDGE_API_KEY."
            )
        complaint = f"The server at {self.root} refuses the request (status {status}, {said})."
        if status in (404, 405, 501):
            return NoSuchRoute(f"{complaint} Check --model, --base-url and --server.")
        if "context" in said.lower():
            return TooLong(f"{complaint} Lower -k, or give the server a longer context.")
        refusal = BadRequest(f"{complaint} Check --model and --server.")
        refusal.complaint = said
        return refusal


def _outcome(reply: requests.Response, document: Any) -> tuple[int, str]:
    """The status and the server's words. OpenRouter puts a provider's error inside a 200."""
    error = None
    if isinstance(document, dict):
        [choice, *_] = document.get("choices") or [{}]
        error = document.get("error") or (isinstance(choice, dict) and choice.get("error"))
    if not error:
        return reply.status_code, "" if reply.ok else reply.text or reply.reason
    error = error if isinstance(error, dict) else {"message": error}
    code = str(error.get("code"))
    inner = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    return inner if reply.ok else reply.status_code, str(error.get("message"))


def _asked_wait(reply: requests.Response) -> float | None:
    try:
        if "retry-after-ms" in reply.headers:
            return float(reply.headers["retry-after-ms"]) / 1000
        return Retry().parse_retry_after(reply.headers["retry-after"])
    except (KeyError, ValueError, InvalidHeader):
        return None


def _wait(state: tenacity.RetryCallState) -> float:
    """Wait as long as the server asks, and otherwise twice as long each time."""
    fault = state.outcome and state.outcome.exception()
    if isinstance(fault, _Transient) and fault.wait is not None:
        return min(max(fault.wait, 0), _LONGEST_WAIT_SECONDS)
    return _BACKOFF(state)
