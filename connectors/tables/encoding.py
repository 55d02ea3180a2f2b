"""Which encoding a file's bytes are in."""

import re
from contextlib import suppress

from charset_normalizer import from_bytes

from fairjudge.errors import InputError

UTF_8 = "utf_8_sig"
"""With or without a byte order mark."""

# Given every code page to choose from, the library misreads German and Spanish. Given UTF-8, it
# takes some tables of symbols or Chinese for Windows-1252.
_OTHER_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_LINE_END_IN_UTF_16 = re.compile(rb"[\r\n]\0")


def find_encoding(source: str, content: bytes) -> str:
    """Return the name of a Python codec. Valid UTF-8 is UTF-8, however odd its text looks."""
    if not _LINE_END_IN_UTF_16.search(content):
        with suppress(UnicodeDecodeError):
            content.decode(UTF_8)
            return UTF_8
    match = from_bytes(content, cp_isolation=_OTHER_ENCODINGS).best()
    if match is None:
        raise InputError(
            f"{source} is not text in UTF-8, and looks garbled in UTF-16 and Windows-1252. Name its "
            "encoding, as in --encoding cp1252 or cp1251, or save it as CSV in UTF-8."
        )
    return match.encoding
