"""A run's reports, as files."""

from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import read_json_if_whole, write_text
from fairjudge.connectors.store.run_folder import write_into
from fairjudge.documents import Result
from fairjudge.errors import InputError
from fairjudge.model.file import SavedClassifier
from fairjudge.report.page import render
from fairjudge.upgrade import upgraded_result

REDACTED = "report-redacted.html"


def write_reports(folder: Path, result: Result, saved: SavedClassifier, *, redact: bool) -> None:
    write_text(folder / "report.html", render(result, saved))
    if redact:
        write_text(folder / REDACTED, render(result, saved, redact=True))


def write_report_again(folder: Place, *, redact: bool) -> Place:
    """Write the report of a finished run of any release. With `redact`, write only that copy."""
    file = folder / "result.json"
    stored = read_json_if_whole(file)
    if not stored or "has_prompt" not in stored:
        raise InputError(f"{folder} holds no run's result.json. Give the folder that a run wrote.")
    written = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat(timespec="seconds")
    result = cast(Result, upgraded_result(stored, finished=written))
    # Where it was not recorded which warnings quote the table, any of them may.
    result["data"]["warnings"] = stored["data"].get("warnings", stored["warnings"])
    saved = None
    if result["has_prompt"] or (folder / "classifier.json").exists():
        saved = SavedClassifier.read(folder)
        result["shown_columns"] = stored.get("shown_columns", list(saved.row.columns))
    name = REDACTED if redact else "report.html"
    write_into(folder, name, render(result, saved, redact=redact))
    return folder / name
