"""Which encoding a file's bytes are in."""

import math

from charset_normalizer import from_bytes

from fairjudge.errors import InputError

UTF_8 = "utf_8_sig"
"""With or without a byte order mark."""

# Given every code page to choose from, the library misreads German and Spanish.
_LIKELY = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# The library's own mark for text that is too odd to be right.
_GARBLED = 0.2


def find_encoding(source: str, content: bytes) -> str:
    """The name of a Python codec. Valid UTF-8 always wins, however odd a table's text looks."""
    matches = from_bytes(content, cp_isolation=_LIKELY, threshold=math.inf)
    ranked = sorted(matches, key=lambda match: match.encoding != "utf_8")
    match = next((match for match in ranked if "\0" not in str(match)), None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _GARBLED):
        raise InputError(
            f"{source} is not text in UTF-8 or UTF-16, and looks garbled in Windows-1252. Name its "
            "encoding, as in --encoding cp1252 or cp1251, or save it as CSV in UTF-8."
        )
    return UTF_8 if match.encoding == "utf_8" else match.encoding
