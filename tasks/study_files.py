"""A study's tables and plots, from the files that its cells wrote."""

import json
from dataclasses import dataclass
from typing import Any

from fairjudge.addresses import Place
from fairjudge.connectors.config.names import plain_name
from fairjudge.connectors.config.study_file import Study, StudyCell
from fairjudge.connectors.store.files import replacing, write_json, write_text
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
    workspace: Workspace, study: Study, outcomes: dict[str, CellOutcome], run_id: str
) -> Record:
    """`outcomes` is by each cell's key. Returns the content of `study.json`."""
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
    for suffix, text in texts.items():
        write_text(study.out / f"tables.{suffix}", text)
    plots: list[Place] = []
    for number, table in enumerate(tables, 1):
        for model in dict.fromkeys(row["model"] for row in table.rows if row["model"]):
            if table.plot != "none":
                plots.append(
                    study.out / f"plot-{number}-{plain_name(f'{table.title} {model}')}.png"
                )
                with replacing(plots[-1]) as partial:
                    draw(table, model).savefig(partial, format="png", dpi=130)
    for stale in {file.name for file in study.out.glob("plot-*.png")} - {p.name for p in plots}:
        (study.out / stale).unlink()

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
    write_json(study.out / "study.json", document)
    files = [
        *(study.out / f"tables.{suffix}" for suffix in texts),
        study.out / "study.json",
        *plots,
    ]
    counts = [("cells", len(study.cells), 0), ("failed_cells", len(failed), 0)]
    log_run(workspace, run_id, metrics=counts, files=files)
    return document


def _described(cell: StudyCell, result: dict[str, Any]) -> dict[str, Any]:
    names = {"dataset": cell.dataset, "model": cell.model, "method": cell.variant}
    facts = {key: result[key] for key in ("mlflow_run_id", "out", "metrics", "cost")}
    return {**names, "k": cell.settings.k, "seed": cell.settings.seed, **facts}
