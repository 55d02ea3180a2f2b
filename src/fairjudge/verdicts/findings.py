"""Making and picking out findings."""

from collections.abc import Iterable
from typing import Any

from fairjudge.documents import Finding

GOOD, DOUBT, BAD = "good", "doubt", "bad"


def finding(kind: str, severity: str, **figures: Any) -> Finding:
    return {"kind": kind, "severity": severity, "figures": figures}


def first_of(findings: Iterable[Finding], *kinds: str) -> Finding | None:
    return next((entry for entry in findings if entry["kind"] in kinds), None)
