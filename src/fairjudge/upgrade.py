"""What earlier releases stored, as this release would store it.

Each function takes a stored dictionary and returns today's, so no other module knows an old form.
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from fairjudge.addresses import Place
from fairjudge.connectors.config.names import distinct_name, plain_name
from fairjudge.connectors.store.files import read_json_if_whole
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.table.column import BLANK_WORDS, EMPTY

CLASSIFIER_FORMAT = 3
"""A release refuses a higher format than its own, because it might answer wrongly from one."""
COLLAPSED = "gives nearly every row one answer"
"""The one fault that an earlier release's verdict proves without the run's figures."""

Stored = Mapping[str, Any]

_PICKLED_CLASSES = {
    "connectors.store.classifier_file": "SavedClassifier SavedRow Reading ColumnFacts Samples",
    "connectors.tables.column_types": "ColumnType",
    "connectors.tables.value_formats": "NumberFormat DateFormat",
    "methods.features": "Categories Words Number Steps",
    "methods.head": "Head Linear Correction",
}


def upgraded_classifier(stored: Stored, result: Stored | None = None) -> dict[str, Any]:
    """Upgrade a `classifier.json`. The first release kept its verdict only in the run's `result`."""
    classifier = dict(stored)
    if stored["format"] >= CLASSIFIER_FORMAT:
        return classifier
    head = stored.get("head") or {}
    if bool(head) != (stored["format"] == 2):
        raise ValueError("Format 2 has a head, and format 1 has none.")
    names = [*stored.get("columns", {}), *stored["row"]["columns"], *head.get("embedded", [])]
    names += [encoding["column"] for encoding in head.get("encodings", [])]
    classifier["format"] = CLASSIFIER_FORMAT
    classifier["columns"] = {name: _column(name, stored) for name in names}
    if result and not stored.get("verdict"):
        limit = result["confirmation"] and result["confirmation"]["verdict"]
        classifier["verdict"] = {**result["verdict"], "limit": limit}
        classifier["demonstrations"] = result["demonstrations"]
    if COLLAPSED in (classifier.get("verdict") or {}).get("headline", ""):
        classifier["fault"] = COLLAPSED
    return classifier


def _column(name: str, classifier: Stored) -> dict[str, Any]:
    """Join what formats 1 and 2 kept of a column under `columns`, `types` and `styles`."""
    facts = classifier.get("columns", {}).get(name, {})
    column = {
        "name": name,
        "kind": "number" if facts.get("has_only_numbers") else "category",
        "blanks": facts.get("blanks", [EMPTY, *BLANK_WORDS]),
        "groups": facts.get("groups"),
    }
    if classifier.get("types") is None:
        # A style has only a number's zeros, or the letter case of true and false.
        style = classifier["reading"].get("styles", {}).get(name, {})
        return column | {
            "number": style if "digits" in style else None,
            "spellings": list(style.get("spellings", {}).values()),
            "rewrites": "plain numbers",
        }
    spelling = classifier["types"].get(name, {})
    if spelling.get("date"):
        column["kind"] = "date"
    return {**column, **spelling, "rewrites": "all" if spelling.get("is_tidy", True) else "nothing"}


def upgraded_result(stored: Stored, *, finished: str = "") -> dict[str, Any]:
    """Upgrade the `result.json` of a run or an audit. The first release did not record `finished`.

    `findings` and `gaps` stay absent where they are, because empty ones would say that there was
    nothing to find. The stored sentences stand for them.
    """
    result = {"finished": finished, "flips": None, **stored}
    if "limit_broken" in stored:
        result = {"impact_ratios": [], "cutoff": None, "classifier": None, **result}
        result["data"] = {"person": None, "notices": [], **stored["data"]}
    else:
        result["data"] = {"read_as": [], "notices": [], "warnings": [], **stored["data"]}
        result = {
            "order_digest": stored["data"]["digest"],
            "shown_columns": stored["data"]["columns"],
            "has_classifier": stored["has_prompt"],
            "held_out": None,
            "person": None,
            "proxies": [],
            "differences": {},
            "cross_validation": None,
            "label_next": 0,
            "entailment_model": None,
            **result,
        }
    if result["flips"]:
        result["flips"] = {"directions": [], "columns": [], "unchanged": 0, **result["flips"]}
    if result["confirmation"]:
        result["confirmation"] = {
            "copies": 1.0,
            "ratio": None,
            "answer_rates": [],
            "answer_range": None,
            "rows_by_source": {},
            "more_rows_needed": None,
            "more_labels_needed": None,
            **result["confirmation"],
        }
    return result


def upgraded_catalog_entry(stored: Stored) -> dict[str, Any]:
    """Upgrade a run's entry in DuckDB. What the first release left out is in that run's files."""
    entry = dict.fromkeys(["study", "study_run_id", "title", "verdict", "gap_verdict"])
    entry |= dict.fromkeys(["task", "version", "gate_decision", "is_champion"])
    entry.update(stored)
    if "verdict" in stored:
        return entry
    out = Path(stored["out"])
    result = read_json_if_whole(out / "result.json")
    if result and result["mlflow_run_id"] == stored["run_id"]:
        entry["verdict"] = result["verdict"]["level"]
        entry["gap_verdict"] = result["confirmation"] and result["confirmation"]["verdict"]
    if out.parent.name == "cells" and (study := read_json_if_whole(out.parents[1] / "study.json")):
        entry["study"] = study["name"]
        for cell in study["cells"]:
            if cell["mlflow_run_id"] == stored["run_id"]:
                entry["study_run_id"] = study["mlflow_run_id"]
                entry["title"] = "{method} on {dataset}, {model}, k={k}, seed {seed}".format(**cell)
    return entry


def erased_columns(note_of_rows: Stored) -> list[str]:
    """Name the dropped columns for whose cells a release before 0.2 stored a stand-in."""
    return list(note_of_rows.get("erased", []))


def established_name(
    name: str | None, task_file: Path, source: str, workspace: Place
) -> str | None:
    """Keep the name of a task that was refreshed before letters outside ASCII added a hash to it."""
    old_name = plain_name(task_file.stem)
    paths = WorkspacePaths(workspace)
    has_hash = name != old_name and name == distinct_name(task_file.stem)
    if not (has_hash and (paths.refresh_states / f"{old_name}.json").exists()):
        return name
    records = filter(None, map(read_json_if_whole, paths.records.glob("*.json")))
    runs = [json.loads(record["run"]["settings"]) for record in records]
    sources = {Path(run["source"]).name for run in runs if run["name"] == old_name}
    return old_name if sources == {Path(source).name} else name


class _PickledFields(dict[str, Any]):
    """Stands in for a pickled dataclass or pydantic model, and keeps its fields."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state.get("__dict__", state))


def accept_earlier_pickles() -> None:
    """Let an earlier release's estimator unpickle, with its classifier as a stored dictionary."""
    for path, class_names in _PICKLED_CLASSES.items():
        module = ModuleType(f"fairjudge.{path}")
        vars(module).update(dict.fromkeys(class_names.split(), _PickledFields))
        sys.modules[module.__name__] = module
