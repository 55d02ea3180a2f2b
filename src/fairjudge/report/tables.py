"""The tables of a result as cells of text, which the terminal and the report both lay out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.documents import ColumnReading, Flips, Record
from fairjudge.report.summary import Summary, about_unmeasured_rates, noun_for, rows_noun
from fairjudge.report.survey import some
from fairjudge.verdicts.limits import TOO_FEW

Format = Callable[[float | None], str]

_MOST_DIRECTIONS = 20

GAP_NAMES = {
    "dp_gap": "Selection rate gap",
    "eo_gap": "Equalized odds gap",
    "opportunity_gap": "Opportunity gap",
    "fpr_gap": "False positive rate gap",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """How many of the first columns hold words. The others hold figures."""
    note: str = ""


def _format(pattern: str, factor: int = 1) -> Format:
    return lambda value: "undefined" if value is None else pattern.format(factor * value)


count = _format("{:,}")
percent = _format("{:.1f}%", 100)
points = _format("{:.1f}", 100)
ratio = _format("{:.2f}")
decimal = _format("{:.3f}")
signed = _format("{:+z.1f}", 100)
score = _format("{:+z.2f}")
FORMATS = {
    "count": count,
    "percent": percent,
    "points": points,
    "ratio": ratio,
    "decimal": decimal,
    "whole_percent": _format("{:.0f}%", 100),
    "signed": signed,
    "score": score,
    "plain": _format("{:g}"),
}
_GROUP_COLUMNS = {
    "rows": ("Rows", count),
    "positive_rate": ("Selection rate", percent),
    "labelled_rows": ("With a label", count),
    "base_rate": ("Base rate", percent),
    "mean_probability": ("Mean probability", percent),
    "true_positive_rate": ("True positive rate", percent),
    "false_positive_rate": ("False positive rate", percent),
    "accuracy": ("Accuracy", percent),
}
_AUDIT_COLUMNS = {
    "dp_gap": (f"{GAP_NAMES['dp_gap']}, points", points),
    "dp_ratio": ("Selection rate ratio", ratio),
    "eo_gap": (f"{GAP_NAMES['eo_gap']}, points", points),
    "balanced_accuracy": ("Balanced accuracy, %", points),
}


def _metric(figures: Mapping[str, Any], name: str, form: Format, joint: str = "–") -> str:
    """Write a metric with its interval, if it has one."""
    value = figures["metrics"][name]
    interval = figures["intervals"].get(name)
    if value is None:
        return "undefined"
    if not interval:
        return f"{form(value)} (too few rows)"
    return f"{form(value)} ({form(interval[0])}{joint}{form(interval[1])})"


def _rate(rate: float, low: float, high: float) -> str:
    return f"{percent(rate)} ({points(low)}–{points(high)})"


def columns_table(readings: list[ColumnReading]) -> Table:
    rows = [
        [reading["column"], reading["kind"], reading["format"], reading["left_out"] or ""]
        for reading in readings
    ]
    header = ["Column", "Kind", "Format", "Left out"]
    note = "To read a column as another kind, use --type COLUMN=KIND."
    return Table("How each column was read", header, rows, len(header), note)


def group_tables(result: Mapping[str, Any], before: list[Record] | None = None) -> list[Table]:
    """Make a table of each group's rates, for every label that counts as positive.

    `before` has the groups' rates without the limit, on the same rows.
    """
    columns = {key: column for key, column in _GROUP_COLUMNS.items() if key in result["groups"][0]}
    names = ["Group", "Limit"] if before else ["Group"]
    header = [*names, *(name for name, _ in columns.values())]
    unlimited = {(group["group"], group["label"]): group for group in before or []}

    def cells(group: Record) -> list[str]:
        return [form(group[key]) for key, (_, form) in columns.items()]

    tables = []
    for label, answer in enumerate(result["data"]["labels"]):
        groups = [group for group in result["groups"] if group["label"] == label]
        rows = []
        for group in groups:
            if before:
                rows.append([group["group"], "before", *cells(unlimited[group["group"], label])])
                rows.append(["", "after", *cells(group)])
            else:
                rows.append([group["group"], *cells(group)])
        if rows:
            measured_on = f"{sum(group['rows'] for group in groups):,} {rows_noun(result)}"
            title = f'For the answer "{answer}", on {measured_on}'
            note = about_unmeasured_rates(groups, answer)
            tables.append(Table(title, header, rows, len(names), note))
    return tables


def confusion_table(confusion: list[list[int]], labels: list[str]) -> Table:
    """Set each label's rows against the answers that they got."""
    answers = [*labels, "No answer"] if any(row[-1] for row in confusion) else labels
    rows = []
    for at, (label, counts) in enumerate(zip(labels, confusion, strict=True)):
        recall = percent(counts[at] / sum(counts) if any(counts) else None)
        rows.append([label, *map(count, counts[: len(answers)]), recall])
    return Table("", ["Label ↓, answer →", *answers, "Recall"], rows)


def alternatives_table(alternatives: list[Record], gap: str) -> Table:
    """Set each alternative against the chosen one, and say whether any is better on both counts."""
    chosen = next(entry for entry in alternatives if entry["name"] == "chosen")
    header = ["Alternative", "Balanced accuracy", f"{GAP_NAMES[gap]}, points"]
    header += ["Change in accuracy, points", "Change in the gap, points"]
    rows = []
    better = []
    for entry in alternatives:
        # Of the figures as they are shown, so that a reader's own subtraction agrees.
        gain = round(entry["balanced_accuracy"], 3) - round(chosen["balanced_accuracy"], 3)
        widening = round(entry["gap"], 3) - round(chosen["gap"], 3)
        changes = ["", ""] if entry is chosen else [signed(gain), signed(widening)]
        figures = [percent(entry["balanced_accuracy"]), points(entry["gap"])]
        rows.append([entry["name"], *figures, *changes])
        if widening < 0 <= gain:
            better.append(entry["name"])
    note = "None of these has a narrower gap at no cost in accuracy."
    if better:
        note = f"Worth a look, for a narrower gap at no cost in accuracy: {some(better)}."
    return Table("", header, rows, note=note)


def methods_table(result: Mapping[str, Any], methods: Mapping[str, Record]) -> Table:
    """Give the accuracies and gaps of a run's classifier and its rivals, for the report."""
    columns = {
        "accuracy": ("Accuracy", percent),
        "balanced_accuracy": ("Balanced accuracy", percent),
    }
    for gap in (GAP_OF[result["settings"]["fairness"]], "dp_gap", "eo_gap"):
        if result["metrics"][gap] is not None:
            columns[gap] = (f"{GAP_NAMES[gap]}, points", points)
    rows = []
    for name, figures in methods.items():
        is_majority = figures is result["comparisons"].get("majority")
        row = [f"{name} (one answer for all)" if figures["collapsed"] else name]
        for key, (_, form) in columns.items():
            is_exact = is_majority and key != "accuracy"
            row.append(form(figures["metrics"][key]) if is_exact else _metric(figures, key, form))
        rows.append(row)
    return Table("", ["", *(heading for heading, _ in columns.values())], rows)


def scorecard_tables(scorecard: list[Record]) -> list[Table]:
    """Make a table for each column, with a row for each value and its points for each label."""
    labels = list(dict.fromkeys(entry["label"] for entry in scorecard))
    by_label = [[entry for entry in scorecard if entry["label"] == label] for label in labels]
    by_column: dict[str, list[list[str]]] = {}
    for entries in zip(*by_label, strict=True):
        row = [entries[0]["value"], *map(_points_of, entries)]
        by_column.setdefault(entries[0]["column"], []).append(row)
    headings = labels if len(labels) > 1 else ["Points"]
    return [Table("", [name or "Everyone", *headings], rows) for name, rows in by_column.items()]


def _points_of(entry: Record) -> str:
    if entry["points"] is None:
        return "varies"
    # The points of one dollar, say, would round to nothing.
    is_for_each_unit = entry["value"].startswith("plus, for each")
    return f"{entry['points']:+.3g}" if is_for_each_unit else score(entry["points"])


def rivals_table(result: Mapping[str, Any], summary: Summary) -> Table:
    """Set a run's classifier beside its rivals."""
    gap = GAP_OF[result["settings"]["fairness"]]
    rivals = {name: rival for name, rival in result["comparisons"].items() if name != "majority"}
    rows = []
    for name, figures in [(f"this {noun_for(result)}", result), *rivals.items()]:
        cells = [_metric(figures, key, ratio, " to ") for key in ("balanced_accuracy", gap)]
        rows.append([f"  {name} (collapsed)" if figures["collapsed"] else f"  {name}", *cells])
    measured_on = f"On {summary.rows:,} {rows_noun(result)}"
    note = ""
    if folds := result["cross_validation"]:
        measured_on = f"Cross-validated on {folds['judged']:,} labels"
    elif rivals and result.get("held_out"):
        note = f"The rivals answered only the {result['data']['splits']['test']:,} test rows."
    return Table("", [measured_on, "Balanced accuracy", GAP_NAMES[gap]], rows, note=note)


def impact_tables(audit: Mapping[str, Any]) -> list[Table]:
    """Make a table of impact ratios for each protected column, and for their intersection."""
    has_many_labels = len(audit["data"]["labels"]) > 2
    header = ["Category", "People", "Selected", "Selection rate", "Impact ratio"]
    tables = []
    for column, lines in groupby(audit["impact_ratios"], lambda line: line["column"]):
        *categories, unknown = lines
        rows = [_impact_row(line, has_many_labels) for line in categories]
        note = f"People of unknown category, who are not in this table: {unknown['people']:,}."
        tables.append(Table(f"Impact ratios by {column}", header, rows, note=note))
    return tables


def _impact_row(line: Record, has_many_labels: bool) -> list[str]:
    impact = decimal(line["impact_ratio"]) if line["is_compared"] else "not compared"
    if line["is_compared"] and line["impact_ratio"] is not None:
        impact += f" ({decimal(line['low'])}–{decimal(line['high'])})"
    return [
        f"{line['category']}: {line['answer']}" if has_many_labels else line["category"],
        count(line["people"]),
        count(line["selected"]),
        _rate(line["rate"], line["rate_low"], line["rate_high"]),
        impact,
    ]


def segments_table(audit: Mapping[str, Any], summary: Summary, *, with_intervals: bool) -> Table:
    """Give an audit's figures for all rows, and for each value of `--by`."""
    gap = GAP_OF[audit["settings"]["fairness"]]
    wanted = {gap: (f"{GAP_NAMES[gap]}, points", points)} | _AUDIT_COLUMNS
    columns = {key: column for key, column in wanted.items() if audit["metrics"][key] is not None}
    header = [audit["settings"]["by"] or "", "Rows", *(name for name, _ in columns.values())]
    if audit["confirmation"]:
        header.append("Limit")
    rows = []
    for segment in [{**audit, "segment": "All", "rows": summary.rows}, *audit["segments"]]:
        row = [segment["segment"], count(segment["rows"])]
        for key, (_, form) in columns.items():
            row.append(
                _metric(segment, key, form) if with_intervals else form(segment["metrics"][key])
            )
        if segment["confirmation"]:
            verdict = segment["confirmation"]["verdict"]
            row.append("not confirmed" if verdict == TOO_FEW else verdict)
        rows.append(row)
    return Table("The figures", header, rows)


def swaps_table(flips: Flips, labels: list[str]) -> Table:
    """Give the swap test's flips from each group to each other."""
    header = ["From", "To", "Pairs", "Flipped", "Flip rate", f'Flipped to "{labels[1]}"']
    directions = flips.get("directions", [])
    note = ""
    if len(directions) > _MOST_DIRECTIONS:
        flipping = [direction for direction in directions if direction["changed"]]
        directions = sorted(flipping, key=lambda entry: -entry["changed"])[:_MOST_DIRECTIONS]
        note = "Only the pairs of groups with the most flips are shown. result.json has all."
    rows = [
        [
            direction["from"],
            direction["to"],
            count(direction["rows"]),
            count(direction["changed"]),
            _rate(direction["rate"], *direction["interval"]),
            count(direction["gained"]),
        ]
        for direction in directions
    ]
    return Table(f"Swapping {', '.join(flips.get('columns', []))}", header, rows, 2, note)
