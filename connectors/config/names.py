"""Names made from users' text."""

import hashlib
import re
import unicodedata


def plain_name(text: str) -> str:
    """The text as a name that MLflow's registry, Prefect and file systems accept."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-_.")[:100] or "task"


def distinct_name(text: str) -> str:
    """Make a plain name that differs even for texts that differ only in forbidden letters."""
    text = unicodedata.normalize("NFC", text)
    if text.isascii():
        return plain_name(text)
    return f"{plain_name(text)[:90]}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
