"""What the commands print when they are done, as lines of text."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from rich.console import Console
from rich.table import Table as RichTable

from fairjudge.documents import Inspection, Record
from fairjudge.report import survey, tables
from fairjudge.report.advice import cautions, next_step
from fairjudge.report.study_tables import METRICS
from fairjudge.report.summary import Summary, is_audit, summary_of
from fairjudge.report.survey import one_line, some
from fairjudge.report.tables import Table
from fairjudge.report.verdict import about_flips
from fairjudge.verdicts.judging import as_judged

HOLD = "The rollback holds: no refresh promotes until the next `fairjudge promote`."

# With these, a run's opening and its result fit in 30 lines. The report has the rest.
_MOST_WARNINGS = 3
_MOST_RIVALS = 5
_MOST_BATCHES = 10


def describe_result(result: Mapping[str, Any]) -> list[str]:
    """Word the result of a run or an audit, with the verdict first."""
    describe = _describe_audit if is_audit(result) else _describe_run
    return [one_line(line) for line in describe(as_judged(result), summary_of(result))]


def _describe_run(result: Any, summary: Summary) -> list[str]:
    lines = [f"{summary.title}."]
    if result["confirmation"]:
        lines.append(result["confirmation"]["reason"])
    rates = [f"{group['group']} {group['positive_rate']:.1%}" for group in summary.groups]
    lines.append(f'Who gets "{summary.answer}": {some(rates)}. {summary.unmeasured}'.rstrip())
    rivals = tables.rivals_table(result, summary)
    if result["metrics"]["accuracy"] is None:
        lines.append("Its accuracy is unknown, because too few random rows have a label.")
    else:
        lines += _laid_out(replace(rivals, rows=rivals.rows[: 1 + _MOST_RIVALS]))
    if result["settings"]["max_features"]:
        lines += survey.describe_shown_columns(result["shown_columns"], result["data"]["columns"])
    lines += about_flips(result)
    if summary.model_use:
        lines.append(summary.model_use)
    said_by_verdict = cautions(result)
    warnings = [warning for warning in result["warnings"] if warning not in said_by_verdict]
    lines += _warnings(warnings[:_MOST_WARNINGS])
    lines.append(f"Next: {next_step(result)}")

    closing = f"{result['out']}/report.html has the evidence"
    unshown = {"rival": rivals.rows[1 + _MOST_RIVALS :], "warning": warnings[_MOST_WARNINGS:]}
    for noun, others in unshown.items():
        if others:
            closing += f", and {len(others)} more {noun}{'s' if len(others) > 1 else ''}"
    return [*lines, closing]


def _describe_audit(audit: Any, summary: Summary) -> list[str]:
    shown = tables.impact_tables(audit)
    if audit["metrics"]["accuracy"] is not None:
        shown += tables.group_tables(audit)
    if audit["flips"]:
        shown.append(tables.swaps_table(audit["flips"], audit["data"]["labels"]))
    shown.append(tables.segments_table(audit, summary, with_intervals=False))
    return [
        audit["verdict"]["headline"],
        *audit["verdict"]["reasons"],
        *(line for table in shown for line in _laid_out(table)),
        "",
        *survey.describe_notices(audit["data"]),
        *_warnings(audit["warnings"]),
        f"report.html and impact-ratios.csv are in {audit['out']}",
    ]


def describe_inspection(inspection: Inspection) -> list[str]:
    """Show what was read, a sample prompt, and what a run would cost."""
    lines = [survey.about_the_table(inspection), *survey.describe_notices(inspection)]
    if inspection["splits"]["test"]:
        splits = ", ".join(f"{rows:,} {split}" for split, rows in inspection["splits"].items())
        lines.append(f"They are split into {splits}.")
    lines += _laid_out(tables.columns_table(inspection["read_as"]))
    readable = [reading["column"] for reading in inspection["read_as"] if not reading["left_out"]]
    lines += survey.describe_shown_columns(inspection["shown_columns"], readable)
    if alike := [f"{'/'.join(e['values'])} in {e['column']}" for e in inspection["read_alike"]]:
        lines.append(f"Read alike, because they state the group: {'; '.join(alike)}.")
    cells = [
        [cell["group"], inspection["labels"][cell["label"]], f"{cell['rows']:,}"]
        for cell in inspection["cells"]
    ]
    lines += _laid_out(Table("Cells", ["Group", "Label", "Rows"], cells, text_columns=2))
    lines += ["", "Confirming a limit", survey.about_confirmable(inspection["confirmable"])]
    lines += ["", "A sample prompt", *inspection["prompt"].splitlines()]
    lines += ["", "Cost", *survey.describe_estimate(inspection["estimate"])]
    return [one_line(line) for line in lines + _warnings(inspection["warnings"])]


def describe_study(study: Record) -> list[str]:
    metrics = ("accuracy", "balanced_accuracy", "dp_gap", "eo_gap")
    header = ["Method", *(METRICS[name] for name in metrics), "Prompts"]
    lines = []
    for title, rows in groupby(study["rows"], "{part}: {dataset}, k={k}".format_map):
        cells = []
        for model, methods in groupby(rows, lambda row: row["model"]):
            if model:
                cells.append([model])
            for row in methods:
                figures = [tables.decimal(row[name]) for name in metrics]
                cells.append([f"  {row['method']}", *figures, f"{row['search_prompts']:,}"])
        lines += _laid_out(Table(title, header, cells))
    if study["failed"]:
        lines += ["", "Failed cells", *map("{cell}: {error}".format_map, study["failed"])]
    closing = (
        f"Scored {study['cost']['prompts_scored']:,} prompts. These are means over seeds. For what "
        f"is within noise, see {study['out']}/tables.md"
    )
    return [*lines, "", closing]


def describe_status(status: Record) -> list[str]:
    champion = status["champion"]
    live = f"version {champion['version']} is the champion" if champion else "there is NO champion"
    lines = [f"{status['name']}: {live}."]
    if status["held"]:
        lines.append(HOLD)
    lines += _warnings(status["warnings"])
    if last := status["last_refresh"]:
        lines.append(f"Last refresh, {_time(last['when'])}: {last['decision']}. {last['reason']}")
    if status["batches"]:
        last = status["batches"][-1]
        lines.append(f"Last batch, {_time(last['when'])}: {last['outcome']}. {last['reason']}")
        lines += _laid_out(_batches_table(status["batches"], status["plot"]))
    if status["versions"]:
        lines += ["", "Versions"]
    for version in reversed(status["versions"]):
        mark = "*" if version == champion else " "
        limit = f", limit: {version['gap_verdict']}" if version["gap_verdict"] else ""
        gate = "{decision}. {reason}".format_map(version) if version["decision"] else "not asked."
        lines.append(f"{mark} {version['version']:>3}  verdict: {version['verdict']}{limit}")
        lines.append(f"       gate: {gate}")
    if status["history"]:
        lines += ["", "Releases"]
    for entry in reversed(status["history"]):
        action = "promoted" if entry["action"] == "promote" else "rolled back to"
        event = f"{_time(entry['when'])}  {entry['by']} {action} version {entry['version']}."
        lines.append(f"  {event} {entry['reason']}".rstrip())
    return lines


def _batches_table(batches: list[Record], plot: str) -> Table:
    rows = []
    for batch in reversed(batches[-_MOST_BATCHES:]):
        figures = [batch["gap"], max(batch["drift"].values(), default=None), batch["score_drift"]]
        shown = ["" if figure is None else tables.decimal(figure) for figure in figures]
        counts = [str(batch["version"]), tables.count(batch["rows"]) if batch["rows"] else ""]
        rows.append([_time(batch["when"]), batch["outcome"], *counts, *shown])
    header = ["When", "Outcome", "Version", "Rows", "Gap", "Drift of columns", "Drift of scores"]
    return Table("Batches", header, rows, text_columns=2, note=f"All are plotted in {plot}")


def _time(when: str) -> str:
    return f"{when[:16].replace('T', ' ')} UTC"


def _warnings(warnings: list[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]


def _laid_out(table: Table) -> list[str]:
    """Align a table's cells. Only a long heading is ever broken over lines, and never a figure."""
    grid = RichTable(box=None, pad_edge=False)
    for place, heading in enumerate(table.header):
        if place < table.text_columns:
            grid.add_column(one_line(heading))
        else:
            width = max([len(row[place]) for row in table.rows if len(row) > place], default=0)
            grid.add_column(textwrap.fill(heading, max(width, 10)), justify="right")
    for row in table.rows:
        grid.add_row(*map(one_line, row))
    console = Console(
        width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False
    )
    with console.capture() as capture:
        console.print(grid)
    lines = [line.rstrip() for line in capture.get().splitlines()]
    if table.title:
        lines = ["", table.title, *lines]
    return [*lines, table.note] if table.note else lines
