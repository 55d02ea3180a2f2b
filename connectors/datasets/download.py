"""Cached, checked and retried downloads."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from fairjudge.connectors.store.files import file_sha256, replacing
from fairjudge.errors import InputError
from fairjudge.progress import progress

_RETRY = Retry(
    3, backoff_factor=1, status_forcelist=(408, 429, 500, 502, 503, 504), raise_on_status=False
)

Check = Callable[[Path], str | None]
"""Says what is wrong with a downloaded file, if anything is."""


def download(url: str, target: Path, check: Check) -> Path:
    """Fetch `url` unless `target` is there. A file that fails `check` is never kept."""
    if target.exists():
        return target
    with replacing(target) as partial:
        if fault := _fetch(url, partial, target.name) or check(partial):
            raise InputError(
                f"Cannot download {url}: {fault}. Try again later, or get the file another way "
                "and pass it with --data."
            )
    return target


def _fetch(url: str, file: Path, name: str) -> str | None:
    """Write the reply to `file`, and say what went wrong if anything did."""
    try:
        with requests.Session() as session, file.open("wb") as content:
            session.mount(url, HTTPAdapter(max_retries=_RETRY))
            reply = session.get(url, stream=True, timeout=60)
            if not reply.ok:
                return f"the server answered {reply.status_code}"
            size = int(reply.headers.get("Content-Length", 0))
            with progress(f"Downloading {name}", size) as bar:
                for chunk in reply.iter_content(2**16):
                    bar.advance(content.write(chunk))
    except requests.RequestException:
        return "the server cannot be reached, or the transfer was cut short"
    return None


def has_sha256(expected: str) -> Check:
    def check(path: Path) -> str | None:
        actual = file_sha256(path)
        return None if actual == expected else f"its SHA-256 is {actual}, not {expected}"

    return check


def is_whole_zip(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return "the archive is damaged" if archive.testzip() else None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return "it is not a whole zip archive"
