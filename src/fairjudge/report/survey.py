"""What was read and what a job will cost, in lines of text, before any work starts."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fairjudge.documents import ColumnReading, Confirmable, Estimate, Inspection, Record
from fairjudge.methods import METHODS
from fairjudge.settings import Options

_LONGEST_NAME = 60
_AS_KIND = {"number": "numbers", "date": "dates", "category": "categories"}


def describe_job(
    settings: Options, inspection: Inspection, *, with_warnings: bool = False
) -> list[str]:
    """Word the opening of `fit` or `run`. Its length does not grow with the table's width."""
    lines = [about_the_table(inspection), *_about_columns(inspection["read_as"])]
    lines += describe_notices(inspection)
    if with_warnings:
        lines += [f"Warning: {warning}" for warning in inspection["warnings"]]
    if settings.define:
        lines.append(f"Reading the definitions with {settings.entailment_model}.")
    if inspection["estimate"]["prompts"]:
        unit = "rows" if METHODS[settings.method].is_blend else "prompts for the search"
        budget = f", a --budget of {settings.budget} {unit}" if settings.budget else ""
        model = settings.model or "no model"
        lines.append(
            f"Using {model}, the {settings.template} template{budget} and -k {settings.k}."
        )
    return [one_line(line) for line in lines + describe_estimate(inspection["estimate"])]


def about_the_table(inspection: Inspection) -> str:
    sentence = f"{inspection['name']}: {about_rows(inspection)}"
    if len(inspection["labels"]) == 2:
        sentence += f' "{inspection["labels"][1]}" counts as positive.'
    return sentence


def about_rows(data: Mapping[str, Any]) -> str:
    """Count the rows. Those that only lack a label can still be used, and so are not "dropped"."""
    dropped = {entry["reason"]: entry["rows"] for entry in data["dropped_by_reason"]}
    sentence = f"{data['rows']:,} rows."
    if unlabelled := dropped.pop("no label", 0):
        sentence = f"{data['rows']:,} rows with a label, and {unlabelled:,} without."
    if dropped:
        reasons = ", ".join(f"{rows:,} ({reason})" for reason, rows in dropped.items())
        sentence += f" Dropped: {reasons}."
    return sentence


def _about_columns(readings: list[ColumnReading]) -> list[str]:
    by_kind: dict[str, list[str]] = {}
    left_out = []
    for reading in readings:
        name = reading["column"]
        if len(name) > _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME]}…"
        if reading["left_out"]:
            left_out.append(f"{name} ({reading['left_out']})")
        else:
            by_kind.setdefault(reading["kind"], []).append(name)
    lines = []
    if by_kind:
        kinds = [
            f"{some(names, 5)} as {_AS_KIND.get(kind, kind)}" for kind, names in by_kind.items()
        ]
        lines.append(f"Reading {'; '.join(kinds)}. To change that, use --type COLUMN=KIND.")
    if left_out:
        lines.append(
            f"Leaving out {some(left_out)}. To choose the columns yourself, use --feature."
        )
    return lines


def describe_notices(data: Mapping[str, Any]) -> list[str]:
    """Put all notices about the form of the file on one line, if there are any."""
    return [f"Note: {' '.join(data['notices'])}"] if data.get("notices") else []


def describe_shown_columns(shown: list[str], available: list[str]) -> list[str]:
    """Name the columns that the model sees, unless it sees them all."""
    if len(shown) >= len(available):
        return []
    return [f"The model sees {len(shown)} of the {len(available)} columns: {', '.join(shown)}."]


def about_confirmable(confirmable: Confirmable) -> str:
    rows = f"{confirmable['rows']:,} rows would have no part in choosing"
    if confirmable["smallest_gap"] >= 0.5:
        return f"{rows}: too few for a useful limit."
    smallest = math.ceil(100 * confirmable["smallest_gap"]) / 100
    return (
        f"{rows}. They can confirm a --max-gap of about {smallest:g} or more, for a classifier "
        "with next to no gap."
    )


def describe_estimate(estimate: Estimate) -> list[str]:
    if not estimate["prompts"]:
        return ["The job needs no language model."]
    guess = "" if estimate["tokenizer_used"] else ", judging by the text's length"
    tokens = f"{roughly(estimate['tokens'])} tokens{guess}"
    if estimate["prompts"] == estimate["prompts_at_most"]:
        return [f"The job needs {estimate['prompts']:,} prompts and about {tokens}."]
    return [
        f"The job needs about {roughly(estimate['prompts'])} prompts and {tokens}. If more rows "
        f"must be asked again, it may take up to {estimate['prompts_at_most']:,} prompts."
    ]


def describe_study_cost(cost: Record) -> list[str]:
    lines = [
        f"The study {cost['name']} has {cost['cells']:,} cells. They need about {cost['prompts']:,} "
        f"prompts and {roughly(cost['tokens'])} tokens, less what they share and what is stored."
    ]
    for model in cost["models"]:
        line = f"  {model['model']}: {model['cells']:,} cells, {model['prompts']:,} prompts."
        lines.append(f"{line} They will fail: {model['error']}" if model["error"] else line)
    for problem in cost["problems"]:
        lines.append(f"  {problem['cells']:,} cells will fail: {problem['error']}")
    return lines


def roughly(count: float) -> str:
    """Write an estimate with two significant digits."""
    return f"{float(f'{count:.2g}'):,.0f}"


def some(names: Sequence[str], most: int = 8) -> str:
    """List the first few names, and count the others."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def one_line(text: str) -> str:
    """Keep a user's text from breaking a line, or from sending codes to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)
