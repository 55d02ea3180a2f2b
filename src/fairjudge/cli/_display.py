"""Results as a person reads them in a terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fairjudge._progress import duration
from fairjudge.tasks._estimate import describe_data, describe_estimate

DEMO_NOTICE = (
    "This is a scaled-down run: a small model, a sample of the rows, and a smaller jury and pool "
    "than the paper's. It shows how the method works; its figures are not the paper's."
)

_METRICS = {
    "accuracy": "Accuracy ↑",
    "balanced_accuracy": "Bal. accuracy ↑",
    "f1": "F1 ↑",
    "auc": "AUC ↑",
    "dp_gap": "ΔDP ↓",
    "eo_gap": "ΔEO ↓",
    "opportunity_gap": "ΔTPR ↓",
    "dp_ratio": "DP ratio ↑",
    "mutual_information": "MI (nats) ↓",
}
_RATES = {
    "accuracy": "Accuracy",
    "base_rate": "True share",
    "positive_rate": "Predicted",
    "true_positive_rate": "TPR",
    "false_positive_rate": "FPR",
}


def _console() -> Console:
    # Markup is off, so that brackets in users' text are printed as they are.
    return Console(markup=False, highlight=False, emoji=False)


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(first, overflow="fold")
    for name in others:
        table.add_column(name, justify="right", overflow="fold")
    return table


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _section(console: Console, title: str, *content: Any) -> None:
    console.print(f"\n{title}", style="bold")
    for part in content:
        console.print(part, soft_wrap=isinstance(part, str))


def show_inspection(found: dict[str, Any]) -> None:
    console = _console()
    console.print("\n".join(describe_data(found)), soft_wrap=True)
    cells = _table("Group", "Label", "Rows")
    for cell in found["cells"]:
        cells.add_row(
            cell["group"],
            f"{found['labels'][cell['label']]} ({cell['label']})",
            f"{cell['rows']:,}",
        )
    _section(console, "Cells", cells)
    _section(console, "A sample prompt", found["prompt"])
    _section(console, "Cost", *describe_estimate(found["estimate"]))
    _show_warnings(console, found["warnings"])


def _show_warnings(console: Console, warnings: list[str]) -> None:
    for warning in warnings:
        console.print(f"Warning: {warning}", style="yellow", soft_wrap=True)


def show_result(result: dict[str, Any], notice: str | None) -> None:
    console, method = _console(), result["settings"]["method"]
    if result["demonstrations"]:
        lines = [
            f"{number}. [row {row['row_id']}, {row['group']}, label {row['label']}] {row['text']}"
            for number, row in enumerate(result["demonstrations"], 1)
        ]
        _section(console, f"Demonstrations chosen by {method}", *lines)
    if result["steps"]:
        steps = _table("Step", "Score", "Accuracy", "Gap", "Predicted 1", "Prompts")
        for step in result["steps"]:
            figures = [_number(step[k]) for k in ("score", "accuracy", "gap", "positive_rate")]
            steps.add_row(str(step["step"]), *figures, f"{step['prompts']:,}")
        _section(console, "On the jury, which flatters the prompt that it chose", steps)

    groups = _table("Group", "Label", "Rows", *_RATES.values())
    for rates in result["groups"]:
        groups.add_row(
            rates["group"],
            result["data"]["labels"][rates["label"]],
            f"{rates['rows']:,}",
            *(_number(rates[k]) for k in _RATES),
        )
    _section(console, f"{method} on the test rows, by group", groups)
    rows = result["data"]["splits"]["test"]
    title = f"{result['model']['name']} on {rows:,} test rows, with 95% intervals"
    _section(console, title, _metrics_table({method: result, **result["comparisons"]}))

    if flips := result["flips"]:
        console.print(
            f"Changing only the group flips {flips['changed']} of {flips['rows']} answers."
        )
    _section(console, result["verdict"]["headline"], *result["verdict"]["reasons"])
    _show_warnings(console, result["warnings"])
    cost = result["cost"]
    tokens = f" ({cost['tokens_computed']:,} tokens)" if cost["tokens_computed"] else ""
    closing = [
        f"\nScored {cost['prompts_scored']:,} prompts{tokens} in {duration(cost['seconds'])}.",
        f"report.html, prompt.txt and the predictions are in {result['out']}",
        notice,
    ]
    console.print("\n".join(filter(None, closing)), soft_wrap=True)


def _metrics_table(methods: dict[str, dict[str, Any]]) -> Table:
    table = _table("", *methods)
    for metric, title in _METRICS.items():
        table.add_row(title, *(_number(m["metrics"][metric]) for m in methods.values()))
        if metric not in methods["majority"]["intervals"]:
            continue
        intervals = [m["intervals"][metric] for m in methods.values()]
        shown = [f"{i[0]:.3f}–{i[1]:.3f}" if i else "too few rows" for i in intervals]
        table.add_row("", *shown, style="dim")
    table.add_row("Collapsed", *("yes" if m["collapsed"] else "no" for m in methods.values()))
    return table
