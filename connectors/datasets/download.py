"""Cached, checked and retried downloads."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import requests
import tenacity

from fairjudge.connectors.store.files import replacing
from fairjudge.errors import InputError
from fairjudge.progress import progress

_ATTEMPTS = 4
_FIRST_WAIT_SECONDS = 1.0
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}

Check = Callable[[Path], str | None]
"""Says what is wrong with a downloaded file, if anything is."""


class _Damaged(Exception):
    pass


def download(url: str, target: Path, check: Check) -> Path:
    """Fetch `url` unless `target` is there. A file that fails `check` is never kept."""
    if target.exists():
        return target
    retrying = tenacity.Retrying(
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=_FIRST_WAIT_SECONDS),
        retry=tenacity.retry_if_exception(_may_pass),
        reraise=True,
    )
    try:
        retrying(_fetch, url, target, check)
    except (requests.RequestException, _Damaged) as error:
        raise InputError(
            f"Cannot download {url}: {_reason(error)}. Try again later, or get the file another "
            "way and pass it with --data."
        ) from error
    return target


def has_sha256(expected: str) -> Check:
    def check(path: Path) -> str | None:
        found = hashlib.sha256(path.read_bytes()).hexdigest()
        return None if found == expected else f"its SHA-256 is {found}, not {expected}"

    return check


def is_whole_zip(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return "the archive is damaged" if archive.testzip() else None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return "it is not a whole zip archive"


def _fetch(url: str, target: Path, check: Check) -> None:
    with requests.get(url, stream=True, timeout=60) as reply, replacing(target) as partial:
        reply.raise_for_status()
        size = int(reply.headers.get("Content-Length", 0))
        with partial.open("wb") as file, progress(f"Downloading {target.name}", size) as bar:
            for chunk in reply.iter_content(2**16):
                bar.advance(file.write(chunk))
        if fault := check(partial):
            raise _Damaged(fault)


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in _PASSING_STATUSES
    return isinstance(error, requests.RequestException | _Damaged)


def _reason(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut short"
    return str(error) if isinstance(error, _Damaged) else "the server cannot be reached"
