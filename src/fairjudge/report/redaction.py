"""A result without anything that could be a real row, a user's own words or a place on their disk."""

import re
from collections import Counter
from pathlib import PurePath
from typing import Any, cast

from fairjudge.addresses import is_address, short_name
from fairjudge.documents import Result
from fairjudge.settings import Settings
from fairjudge.settings.declaring import Role

# A label or a group of so few rows may be a remark that someone typed into its column.
_FEWEST_ROWS = 5
_LONGEST_CODE = 3
_OUR_WORDS = ("good", "doubt", "unclear", "unusable", "test", "random", "missing", "chosen")


def redacted(result: Result) -> Result:
    settings = {
        name: "redacted" if name in Settings.names(Role.OWN_WORDS) and value else value
        for name, value in result["settings"].items()
    }
    # Notices, formats and the warnings about the table's values can all quote a cell.
    quoting = result["data"]["warnings"]
    readings = [reading | {"format": ""} for reading in result["data"].get("read_as", [])]
    without_rows = {
        **result,
        "settings": settings,
        "data": {**result["data"], "read_as": readings, "notices": []},
        "warnings": [text for text in result["warnings"] if text not in quoting],
        "steps": [step | {"row_id": "–"} for step in result["steps"]],
        "read_alike": [
            entry | {"values": ["redacted"], "read_as": "redacted"}
            for entry in result.get("read_alike", [])
        ],
        "details": result["details"] | {"correction_words": [], "definitions": []},
    }
    given = [*result["settings"].values(), *result["settings"]["compare"], result["model"]["name"]]
    paths = [
        text
        for text in given
        if isinstance(text, str) and (PurePath(text).is_absolute() or is_address(text))
    ]
    instead = {path: short_name(path) for path in sorted(paths, key=len, reverse=True)}
    return cast(Result, _replaced(without_rows, instead | rare_names(result)))


def rare_names(result: Result) -> dict[str, str]:
    """What to call each label and group that hardly any row has. A short code is no remark."""
    groups: Counter[str] = Counter()
    labels = Counter(dict.fromkeys(result["data"]["labels"], 0))
    for cell in result["data"]["cells"]:
        groups[cell["group"]] += cell["rows"]
        labels[result["data"]["labels"][cell["label"]]] += cell["rows"]
    if result["settings"].get("define"):  # Each label was then named by the user.
        labels.clear()
    # Under cross-validation, most of a group's rows have no label, and so are in no cell.
    for row in result["groups"]:
        groups[row["group"]] = max(groups[row["group"]], row["rows"])
    return {
        name: f"rare {kind} {number}"
        for kind, counts in (("label", labels), ("group", groups))
        for number, name in enumerate((n for n, rows in counts.items() if rows < _FEWEST_ROWS), 1)
        if len(name) > _LONGEST_CODE and name not in _OUR_WORDS
    }


def _replaced(value: Any, instead: dict[str, str]) -> Any:
    if isinstance(value, dict):
        # Of the keys, only a rival's can be a user's, and that is a path.
        return {
            instead.get(key, key) if "/" in key else key: _replaced(part, instead)
            for key, part in value.items()
        }
    if isinstance(value, list | tuple):
        return [_replaced(part, instead) for part in value]
    if isinstance(value, str):
        for text, other in instead.items():
            value = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", other.replace("\\", ""), value)
    return value
