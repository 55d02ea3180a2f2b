"""Names made from users' text."""

import re


def plain_name(text: str) -> str:
    """The text as a name that MLflow's registry, Prefect and file systems accept."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-_.")[:100] or "task"
