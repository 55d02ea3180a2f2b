"""A study's last stage: its tables and plots, from the files that its cells wrote."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from fairjudge.connectors.config.names import plain_name
from fairjudge.connectors.config.study_file import Part, Study, StudyCell
from fairjudge.connectors.orchestration.artifacts import show_table
from fairjudge.connectors.store.files import replacing, write_json, write_text
from fairjudge.connectors.tables.export import records_as_csv
from fairjudge.connectors.tracking.runs import log_run
from fairjudge.pipeline.job import Job
from fairjudge.report.paired import RunAnswers, paired_differences
from fairjudge.report.study_tables import METRICS, Table, as_latex, as_markdown
from fairjudge.tasks.stage import stage

STUDY_FORMAT = 1


@dataclass(frozen=True)
class CellOutcome:
    result: Path | None = None
    error: str | None = None


@stage
def summarize(job: Job, study: Study, outcomes: dict[str, CellOutcome], run_id: str) -> Path:
    """`outcomes` is by each cell's key. Returns the path of `study.json`."""
    from fairjudge.report.study_plots import draw

    results = {key: json.loads(o.result.read_bytes()) for key, o in outcomes.items() if o.result}
    failed = [
        {"cell": cell.title, "error": outcomes[cell.key].error}
        for cell in study.cells
        if cell.key not in results
    ]
    tables = [table for part in study.parts for table in _tables(part, results)]
    rows = [{**table.facts, **row} for table in tables for row in table.rows]
    texts = {
        "md": as_markdown(tables, failed),
        "tex": as_latex(tables),
        "csv": records_as_csv(rows),
    }
    for suffix, text in texts.items():
        write_text(study.out / f"tables.{suffix}", text)
    plots: list[Path] = []
    for number, table in enumerate(tables, 1):
        for model in dict.fromkeys(row["model"] for row in table.rows if row["model"]):
            if table.plot != "none":
                plots.append(
                    study.out / f"plot-{number}-{plain_name(f'{table.title} {model}')}.png"
                )
                with replacing(plots[-1]) as partial:
                    draw(table, model).savefig(partial, format="png", dpi=130)
    for stale in set(study.out.glob("plot-*.png")) - set(plots):
        stale.unlink()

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
    log_run(
        job.workspace,
        run_id,
        metrics=[("cells", len(study.cells), 0), ("failed_cells", len(failed), 0)],
        files=[
            *(study.out / f"tables.{suffix}" for suffix in texts),
            study.out / "study.json",
            *plots,
        ],
    )
    shown = ("dataset", "k", "model", "method", *METRICS)
    show_table("results", [{name: _rounded(row[name]) for name in shown} for row in rows])
    show_table("failed-cells", failed)
    return study.out / "study.json"


def _rounded(value: Any) -> Any:
    return round(value, 3) if isinstance(value, float) else value


def _described(cell: StudyCell, result: dict[str, Any]) -> dict[str, Any]:
    names = {"dataset": cell.dataset, "model": cell.model, "method": cell.variant}
    facts = {key: result[key] for key in ("mlflow_run_id", "out", "metrics", "cost")}
    return {**names, "k": cell.settings.k, "seed": cell.settings.seed, **facts}


def _tables(part: Part, results: dict[str, Any]) -> list[Table]:
    """One for each data set and k, with a row for each model and method."""
    grouped: dict[tuple[str, int], dict[tuple[str, str], list[StudyCell]]] = defaultdict(dict)
    for cell in (cell for cell in part.cells if cell.key in results):
        rows = grouped[cell.dataset, cell.settings.k]
        rows.setdefault((cell.model, cell.variant), []).append(cell)
    tables = []
    for (dataset, k), runs in grouped.items():
        first = results[next(iter(runs.values()))[0].key]
        majority = {**first["comparisons"]["majority"], "cost": {"search_prompts": 0}}
        found = [_row("", "majority class", [majority])]
        for (model, variant), cells in runs.items():
            row = _row(model, variant, [results[cell.key] for cell in cells], cells[0])
            rivals = [
                c for c in runs.values() if (c[0].model, c[0].method) == (model, part.baseline)
            ]
            # The baseline at the same point of the grid, if it has one.
            rivals.sort(key=lambda other: not other[0].point.items() <= cells[0].point.items())
            if rivals and rivals[0] is not cells:
                row |= _against(cells, rivals[0], results)
            found.append(row)
        facts = {"part": part.title, "dataset": dataset, "k": k, "baseline": part.baseline}
        facts["test_rows"] = first["data"]["splits"]["test"]
        tables.append(Table(facts, part.plot, found))
    return tables


def _row(
    model: str, variant: str, runs: list[Any], cell: StudyCell | None = None
) -> dict[str, Any]:
    row: dict[str, Any] = {"model": model, "method": variant, "seeds": len(runs)}
    swept = {name: value for name, value in cell.point.items() if name != "k"} if cell else {}
    row |= {
        "family": cell and cell.method,
        "setting": ",".join(swept),
        "value": ",".join(swept.values()),
    }
    for metric in METRICS:
        values = [run["metrics"][metric] for run in runs]
        defined = None not in values
        row[metric] = float(np.mean(values)) if defined else None
        row[f"{metric}_sd"] = float(np.std(values, ddof=1)) if defined and len(runs) > 1 else None
    verdicts = [run["confirmation"]["verdict"] for run in runs if run.get("confirmation")]
    return row | {
        "collapsed_seeds": sum(run["collapsed"] for run in runs),
        "gap_verdicts": "; ".join(verdicts),
        "search_prompts": round(np.mean([run["cost"]["search_prompts"] for run in runs])),
    }


def _against(
    cells: list[StudyCell], baseline: list[StudyCell], results: dict[str, Any]
) -> dict[str, Any]:
    def answered(cell: StudyCell) -> RunAnswers:
        columns = ["row_id", "group", "label", "prediction"]
        with pq.ParquetFile(Path(results[cell.key]["out"]) / "predictions.parquet") as file:
            return RunAnswers(*(column.to_numpy() for column in file.read(columns).columns))

    others = {cell.settings.seed: cell for cell in baseline}
    pairs = [
        (answered(c), answered(others[c.settings.seed])) for c in cells if c.settings.seed in others
    ]
    return {
        f"{metric}_difference{end}": value
        for metric, values in paired_differences(pairs).items()
        for end, value in zip(("", "_low", "_high"), values, strict=True)
    }
