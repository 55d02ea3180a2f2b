"""A study's last stage: its tables and plots, from the files that its cells wrote."""

import json
import tempfile
from pathlib import Path

from fairjudge.addresses import Place
from fairjudge.connectors.config.names import plain_name
from fairjudge.connectors.config.study_file import Study, StudyCell
from fairjudge.connectors.orchestration.artifacts import show_table
from fairjudge.connectors.store.files import write_json, write_text
from fairjudge.connectors.store.run_folder import STUDY_FILES, move_into
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.export import records_as_csv
from fairjudge.connectors.tracking.runs import log_run
from fairjudge.documents import Record
from fairjudge.report.study_results import tables_of
from fairjudge.report.study_tables import METRICS, Table, as_latex, as_markdown
from fairjudge.tasks.stage import stage

STUDY_FORMAT = 1


@stage
def summarize(workspace: Workspace, study: Study, errors: dict[str, str], run_id: str) -> Place:
    """Return the path of `study.json`. `errors` has the key of each cell that failed."""
    finished = [cell for cell in study.cells if cell.key not in errors]
    failed = [{"cell": c.title, "error": errors[c.key]} for c in study.cells if c.key in errors]
    results = {
        cell.key: json.loads((cell.folder_in(study.out) / "result.json").read_bytes())
        for cell in finished
    }
    tables = [table for part in study.parts for table in tables_of(part, results)]
    rows = [{**table.facts, **row} for table in tables for row in table.rows]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_text(folder / "tables.md", as_markdown(tables, failed))
        write_text(folder / "tables.tex", as_latex(tables))
        write_text(folder / "tables.csv", records_as_csv(rows))
        document = {
            "format": STUDY_FORMAT,
            "name": study.name,
            "mlflow_run_id": run_id,
            "out": str(study.out),
            "cells": [_described(cell, results[cell.key]) for cell in finished],
            "failed": failed,
            "rows": rows,
            "plots": _write_plots(tables, folder),
            "cost": {
                name: sum(result["cost"][name] for result in results.values())
                for name in ("prompts_scored", "tokens_computed", "seconds")
            },
        }
        write_json(folder / "study.json", document)
        move_into(study.out, folder, STUDY_FILES)
        counts = [("cells", len(study.cells), 0), ("failed_cells", len(failed), 0)]
        log_run(workspace, run_id, metrics=counts, files=sorted(folder.iterdir()))
    show_table("results", rows, ("dataset", "k", "model", "method", *METRICS))
    show_table("failed-cells", failed, ["cell"])
    return study.out / "study.json"


def _write_plots(tables: list[Table], folder: Path) -> list[str]:
    """Draw one for each table and model, and return the names of their files."""
    from fairjudge.report.study_plots import draw

    names = []
    for number, table in enumerate(tables, 1):
        models = [row["model"] for row in table.rows if row["model"] and table.plot != "none"]
        for model in dict.fromkeys(models):
            names.append(f"plot-{number}-{plain_name(f'{table.title} {model}')}.png")
            draw(table, model).savefig(folder / names[-1], format="png", dpi=130)
    return names


def _described(cell: StudyCell, result: Record) -> Record:
    names = {"dataset": cell.dataset, "model": cell.model, "method": cell.variant}
    facts = {key: result[key] for key in ("mlflow_run_id", "out", "metrics", "cost")}
    return {**names, "k": cell.settings.k, "seed": cell.settings.seed, **facts}
