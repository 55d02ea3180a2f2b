"""A study's tables: means over seeds, and differences from the baseline."""

from collections import defaultdict
from typing import Any

import polars as pl

from fairjudge.addresses import place_of
from fairjudge.connectors.config.study_file import Part, StudyCell
from fairjudge.report.study_tables import METRICS, Table
from fairjudge.verdicts.paired import RunAnswers, paired_differences


def tables_of(part: Part, results: dict[str, Any]) -> list[Table]:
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
    seeds = pl.DataFrame([run["metrics"] for run in runs], dict.fromkeys(METRICS, pl.Float64))
    for values in seeds:
        is_defined = not values.has_nulls()
        row[values.name] = values.mean() if is_defined else None
        row[f"{values.name}_sd"] = values.std() if is_defined else None
    verdicts = [run["confirmation"]["verdict"] for run in runs if run.get("confirmation")]
    return row | {
        "collapsed_seeds": sum(run["collapsed"] for run in runs),
        "gap_verdicts": "; ".join(verdicts),
        "search_prompts": round(sum(run["cost"]["search_prompts"] for run in runs) / len(runs)),
    }


def _against(
    cells: list[StudyCell], baseline: list[StudyCell], results: dict[str, Any]
) -> dict[str, Any]:
    def answered(cell: StudyCell) -> RunAnswers:
        content = (place_of(results[cell.key]["out"]) / "predictions.parquet").read_bytes()
        rows = pl.read_parquet(content, columns=["row_id", "group", "label", "prediction"])
        rows = rows.fill_null(len(results[cell.key]["data"]["labels"]))  # No label.
        return RunAnswers(*(column.to_numpy() for column in rows))

    others = {cell.settings.seed: cell for cell in baseline}
    pairs = [
        (answered(c), answered(others[c.settings.seed])) for c in cells if c.settings.seed in others
    ]
    return {
        f"{metric}_difference{end}": value
        for metric, values in paired_differences(pairs).items()
        for end, value in zip(("", "_low", "_high"), values, strict=True)
    }
