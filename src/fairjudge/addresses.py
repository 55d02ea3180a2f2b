"""Addresses of databases, buckets and web files, and keeping their secrets out of every record.

Settings hold an address with `***` for each secret. Only this process knows it in full.
"""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from upath import UPath

from fairjudge.errors import InputError

Place = Path | UPath
"""A file or folder, on this machine or in a bucket."""

MASK = "***"
BUCKET_EXTRAS = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gcs",
    "gcs": "gcs",
    "az": "azure",
    "abfs": "azure",
    "abfss": "azure",
}
"""For each kind of bucket, the extra that installs its driver."""

_SCHEME = re.compile(r"([a-z][a-z0-9+_.-]+)://", re.I)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_NO_SECRET = re.compile(rf"{_VARIABLE.pattern}|\*\*\*\d*")
# Where secrets stand in each kind of address. In a bucket's, a question mark may be a pattern.
_LOGIN = r"(?<!abfs)(?<!abfss)://(?P<secret>[^/]+)@"
_WEB_SECRETS = [_LOGIN, r"\?(?P<secret>.+)"]
_BUCKET_SECRETS = [_LOGIN, r"\?(?P<secret>[\w.-]+=.+)"]
_DATABASE_SECRETS = [
    r"[?&;]\w*(?:password|passwd|pwd|secret|token|key|odbc_connect)\w*=(?P<secret>[^&]+)",
    r"://[^:/]*:(?P<secret>(?:(?![?&]query=).)+)@",
]
_PASSWORD = re.compile(r"://[^:/]*:[^/@]*@|[?&](?:password|passwd|pwd)=[^&]*", re.I)

_in_full: dict[str, str] = {}


def scheme_of(text: str) -> str:
    """Return what stands before `://`, which is nothing for a path."""
    match = _SCHEME.match(text)
    return match[1].lower() if match else ""


def is_address(text: str) -> bool:
    return bool(scheme_of(text) or _VARIABLE.fullmatch(text))


def is_bucket(text: str) -> bool:
    return scheme_of(text) in BUCKET_EXTRAS


def is_web(text: str) -> bool:
    return scheme_of(text) in ("http", "https")


def is_database(text: str) -> bool:
    return is_address(text) and not (is_bucket(text) or is_web(text))


def _with_secrets_as(address: str, mask: str, secrets: list[str]) -> str:
    """Replace each secret by `mask`, and add it to `secrets`."""

    def hide(match: re.Match[str]) -> str:
        if _NO_SECRET.fullmatch(match["secret"]):
            return match[0]
        secrets.append(match["secret"])
        start, end = (place - match.start() for place in match.span("secret"))
        return match[0][:start] + mask + match[0][end:]

    of_file = _WEB_SECRETS if is_web(address) else _BUCKET_SECRETS
    for pattern in _DATABASE_SECRETS if is_database(address) else of_file:
        address = re.sub(pattern, hide, address, flags=re.I | re.S)
    return address


def masked(address: str) -> str:
    """The address as it may be shown and stored. `in_full` leads back from it."""
    shown = _with_secrets_as(address, MASK, [])
    number = 1
    # Two web addresses may differ in nothing but their hidden part.
    while is_web(address) and shown != address and _in_full.get(shown, address) != address:
        number += 1
        shown = _with_secrets_as(address, f"{MASK}{number}", [])
    if shown != address:
        _in_full[shown] = address
    return shown


def in_full(address: str) -> str:
    """Put back the secrets that this process was given, and each `${NAME}` from the environment.

    A variable holds a password as it is typed, so it is escaped here.
    """
    full = _in_full.get(address, address)
    passwords = [range(*match.span()) for match in _PASSWORD.finditer(full)]

    def value(variable: re.Match[str]) -> str:
        text = os.environ.get(variable[1])
        if not text:
            raise InputError(f"{address} needs the environment variable {variable[1]}. Set it.")
        is_password = any(variable.start() in span for span in passwords)
        return quote(text, safe="") if is_password else text

    return _VARIABLE.sub(value, full)


def scrubbed(message: str, address: str) -> str:
    """A library's message on one line, without the secrets of the full `address`."""
    secrets: list[str] = []
    _with_secrets_as(address, MASK, secrets)
    for secret in (*secrets, *map(unquote, secrets)):
        message = message.replace(secret, MASK)
    return " ".join(message.split())[:400]


def short_name(text: str) -> str:
    """What a path or an address is called in titles: its last part that is no pattern."""
    if not is_address(text):
        parts = Path(text).parts
    else:
        parts = tuple(re.sub(r"\?.*|^.*@|[${}]", "", text, flags=re.S).split("/"))
    return next((part for part in reversed(parts) if not re.match(r"$|(.*=)?\*", part)), text)


def place_of(text: str | os.PathLike[str] | UPath) -> Place:
    """An address must be a bucket's. A path stays relative if it is."""
    if not is_address(text := str(text)):
        return Path(text).expanduser()
    if not is_bucket(text):
        raise InputError(
            f"{masked(text)} is neither a folder nor a bucket. Give a path, or an address that "
            "begins with s3://, gs:// or az://."
        )
    if masked(text) != text:
        raise InputError(
            f"{masked(text)} holds credentials. Leave them out, and give them as the bucket's own "
            "tools take them, such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    # Other hosts write to the bucket too, so no listing may be remembered.
    place = UPath(text, use_listings_cache=False)
    try:
        place.fs  # noqa: B018  Loads the driver.
    except ImportError:
        raise missing_driver(text, BUCKET_EXTRAS[scheme_of(text)]) from None
    except ValueError as error:
        raise InputError(f"Cannot use {text}: {error}. Check your credentials for it.") from error
    return place


def missing_driver(address: str, extra: str) -> InputError:
    return InputError(
        f"{address} needs a driver that is not installed. Install fairjudge with its extra "
        f"`{extra}`, as in pip install '.[{extra}]'."
    )
