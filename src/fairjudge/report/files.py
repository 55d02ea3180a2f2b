"""A run's reports, as files."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import read_json_if_whole, write_text
from fairjudge.core.prompts import ROW_SLOT
from fairjudge.documents import Result
from fairjudge.errors import InputError
from fairjudge.model.file import SavedClassifier
from fairjudge.report.page import render

REDACTED = "report-redacted.html"


def write_reports(
    folder: Path, result: Result, prompt: str, label_words: Sequence[str], *, redact: bool
) -> None:
    write_text(folder / "report.html", render(result, prompt, label_words))
    if redact:
        write_text(folder / REDACTED, render(result, prompt, label_words, redact=True))


def write_report_again(folder: Place, *, redact: bool) -> Place:
    """For a finished run of any release. With `redact`, only the redacted copy is written."""
    file = folder / "result.json"
    result = read_json_if_whole(file)
    if not result or "has_prompt" not in result:
        raise InputError(f"{folder} holds no run's result.json. Give the folder that a run wrote.")
    # What an earlier release did not record. Its report says nothing of proxies.
    written = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat(timespec="seconds")
    earlier: dict[str, Any] = {
        "finished": written,
        "proxies": [],
        "differences": {},
        "has_classifier": False,
    }
    earlier |= {"cross_validation": None, "label_next": 0}
    earlier["shown_columns"] = result["data"]["columns"]
    prompt, words = "", tuple(result["data"]["labels"])
    if result["has_prompt"]:
        saved = SavedClassifier.read(folder)
        prompt, words = saved.prompt.fill(ROW_SLOT), saved.label_words
        earlier["shown_columns"] = list(saved.row.columns)
    target = folder / (REDACTED if redact else "report.html")
    write_text(target, render(earlier | result, prompt, words, redact=redact))
    return target
