"""Copying a table from the web to this machine."""

import re
from pathlib import Path

from fairjudge.addresses import MASK, in_full
from fairjudge.connectors.loopback import bypass_proxy
from fairjudge.connectors.tables.grid import check_size
from fairjudge.errors import InputError

_BUSY = (408, 429, 500, 502, 503, 504)
_BACKOFF = 1.0


def download_page(source: str, target: Path, *, is_limited: bool) -> Path:
    import requests
    from urllib3 import Retry

    address = in_full(source)
    if address == source and MASK in source:
        raise InputError(
            f"{source} has a secret, which is never stored. Give the address in full again, or "
            "write that part as ${NAME} and set the variable NAME."
        )
    bypass_proxy()
    retry = Retry(
        3, connect=0, read=0, backoff_factor=_BACKOFF, status_forcelist=_BUSY, raise_on_status=False
    )
    try:
        with requests.Session() as session, target.open("wb") as file:
            session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
            session.mount("https://", session.adapters["http://"])
            reply = session.get(address, stream=True, timeout=60)
            if not reply.ok:
                raise InputError(
                    f"Cannot read {source}: the server says {reply.status_code} {reply.reason}. "
                    "Check the address, and that it has not expired."
                )
            for block in reply.iter_content(2**20):
                if not file.tell() and re.match(rb"\s*<(!doctype html|html)", block, re.I):
                    raise InputError(
                        f"{source} gives a web page, perhaps to log in. Give the file's own address."
                    )
                file.write(block)
                if is_limited:
                    check_size(source, file.tell())
    except requests.RequestException as error:
        # Its text is left out, because it quotes the address, or that of a redirection.
        raise InputError(
            f"Cannot read {source} ({type(error).__name__}). Check the address "
            "and the connection, then run the same command again."
        ) from None
    return target
