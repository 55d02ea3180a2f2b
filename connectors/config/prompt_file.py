"""A user's prompt, in a file."""

import io
from pathlib import Path

from fairjudge.connectors.tables.encoding import find_encoding
from fairjudge.core.own_wording import checked_prompt
from fairjudge.errors import InputError


def read_prompt(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the prompt file {path}: {error.strerror}. Give the path of a text file."
        ) from error
    text = io.TextIOWrapper(io.BytesIO(content), find_encoding(str(path), content)).read()
    return checked_prompt(text, f"The prompt {path}")
