"""A study's tables and plots, from the files that its cells wrote."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairjudge.connectors.config.names import plain_name
from fairjudge.connectors.config.study_file import Study, StudyCell
from fairjudge.connectors.store.files import write_json, write_text
from fairjudge.connectors.store.run_folder import STUDY_FILES, move_into
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.export import records_as_csv
from fairjudge.connectors.tracking.runs import log_run
from fairjudge.documents import Record
from fairjudge.report.study_results import tables_of
from fairjudge.report.study_tables import as_latex, as_markdown
from fairjudge.settings.field_types import AbsolutePlace

STUDY_FORMAT = 1


@dataclass(frozen=True)
class CellOutcome:
    """A cell's `result.json`, or why it has none."""

    result: AbsolutePlace | None = None
    error: str | None = None


def write_study(
    workspace: Workspace, study: Study, outcomes: dict[str, CellOutcome], run_id: str, folder: Path
) -> Record:
    """`outcomes` is by each cell's key, and `folder` is an empty one to work in.

    Returns the content of `study.json`.
    """
    from fairjudge.report.study_plots import draw

    results = {key: json.loads(o.result.read_bytes()) for key, o in outcomes.items() if o.result}
    failed = [
        {"cell": cell.title, "error": outcomes[cell.key].error}
        for cell in study.cells
        if cell.key not in results
    ]
    tables = [table for part in study.parts for table in tables_of(part, results)]
    rows = [{**table.facts, **row} for table in tables for row in table.rows]
    texts = {
        "md": as_markdown(tables, failed),
        "tex": as_latex(tables),
        "csv": records_as_csv(rows),
    }
    files = [folder / f"tables.{suffix}" for suffix in texts]
    for file, text in zip(files, texts.values(), strict=True):
        write_text(file, text)
    plots = []
    for number, table in enumerate(tables, 1):
        for model in dict.fromkeys(row["model"] for row in table.rows if row["model"]):
            if table.plot != "none":
                plots.append(folder / f"plot-{number}-{plain_name(f'{table.title} {model}')}.png")
                draw(table, model).savefig(plots[-1], format="png", dpi=130)

    costs = [result["cost"] for result in results.values()]
    cost = {
        name: sum(c[name] for c in costs)
        for name in ("prompts_scored", "tokens_computed", "seconds")
    }
    document = {
        "format": STUDY_FORMAT,
        "name": study.name,
        "mlflow_run_id": run_id,
        "out": str(study.out),
        "cells": [
            _described(cell, results[cell.key]) for cell in study.cells if cell.key in results
        ],
        "failed": failed,
        "rows": rows,
        "plots": [plot.name for plot in plots],
        "cost": cost,
    }
    write_json(folder / "study.json", document)
    move_into(study.out, folder, STUDY_FILES)
    counts = [("cells", len(study.cells), 0), ("failed_cells", len(failed), 0)]
    log_run(workspace, run_id, metrics=counts, files=sorted(folder.iterdir()))
    return document


def _described(cell: StudyCell, result: dict[str, Any]) -> dict[str, Any]:
    names = {"dataset": cell.dataset, "model": cell.model, "method": cell.variant}
    facts = {key: result[key] for key in ("mlflow_run_id", "out", "metrics", "cost")}
    return {**names, "k": cell.settings.k, "seed": cell.settings.seed, **facts}
