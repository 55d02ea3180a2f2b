"""The verdict on the limits, in words."""

from collections.abc import Iterator
from typing import Any

from fairjudge.core.fairness.limits import NO_GAP_LIMIT
from fairjudge.documents import Confirmation, Finding
from fairjudge.report.survey import some
from fairjudge.verdicts.findings import BAD, DOUBT, GOOD, first_of
from fairjudge.verdicts.limits import SEVERITY_OF, TOO_FEW

_PARTS = {
    "labelled": "rows with a label",
    "test": "test rows",
    "file": "rows of --unlabelled",
    "period": "newest rows ({name})",
    "lacking": "rows that have {name} but lack another protected column",
}
UNCOVERED_CAUSES = {
    "unknown_group": "the rows of no known group differ from the rest",
    "labels_unlike": "the labelled rows are unlike the others",
}


def limits_in_words(confirmation: Confirmation) -> str:
    """Name the limits, as in "gap limit of 0.05 and ratio limit of 0.8"."""
    limits = []
    if confirmation["max_gap"] < NO_GAP_LIMIT:
        limits.append(f"gap limit of {confirmation['max_gap']:g}")
    if ratio := confirmation.get("ratio"):
        limits.append(f"ratio limit of {ratio['min_ratio']:g}")
    return " and ".join(limits) or "limits"


def is_open(confirmation: Confirmation) -> bool:
    """Say whether the limit is on a gap that needs labels, while no measured row has one."""
    missing = first_of(confirmation.get("findings", ()), "missing")
    needs_labels = missing is not None and missing["figures"]["label"] is not None
    return needs_labels and confirmation["accuracy"] is None and confirmation["verdict"] == TOO_FEW


def with_reason(confirmation: Confirmation) -> Confirmation:
    """Add the `reason` for the verdict on the limits."""
    return {**confirmation, "reason": " ".join(_sentences(confirmation))}


def _sentences(confirmation: Confirmation) -> Iterator[str]:
    findings = confirmation["findings"]
    severity = SEVERITY_OF[confirmation["verdict"]]
    deciding = [finding for finding in findings if finding["severity"] == severity]
    if is_open(confirmation):
        yield "This kind of gap shows only on rows with a label, so the limit is open."
        return
    if missing := first_of(deciding, "missing"):
        label = missing["figures"]["label"]
        lack = "is missing" if label is None else f"has no row with label {label}"
        rows = _rows(confirmation).rstrip(",")
        yield f"Group {missing['figures']['group']} {lack} among the {rows}."
        return
    if clauses := list(filter(None, (_clause(finding, confirmation) for finding in deciding))):
        yield f"On {_rows(confirmation)} {'; '.join(clauses)}."
    yield from filter(None, map(_remark, findings))
    labels_needed = confirmation["more_labels_needed"]
    if labels_needed and [finding["kind"] for finding in deciding] == ["near_chance"]:
        yield f"About {labels_needed:,} more labels would decide it, if they show the same rates."
    elif more := confirmation["more_rows_needed"]:
        noun = "people" if confirmation["copies"] > 1 else "rows"
        yield f"About {more:,} more {noun} would decide it, if they show the same rates."
    elif severity == DOUBT and not first_of(
        findings, "unread", "disagreement", "column_unconfirmed", *UNCOVERED_CAUSES
    ):
        yield "It lies so near the limit that a million rows would not decide it."


def _rows(confirmation: Confirmation) -> str:
    rows = confirmation["rows"]
    kind = "rows that had no part in choosing it"
    if "cross_validated" in confirmation["rows_by_source"]:
        kind = "held-out rows"
    elif "labelled" in confirmation["rows_by_source"]:  # Only an audit has this source.
        kind = "rows"
    if confirmation["copies"] > 1:
        kind += f", which repeat about {rows / confirmation['copies']:,.0f} people,"
    return f"{rows:,} {kind}"


def _clause(finding: Finding, confirmation: Any) -> str | None:
    """Word a finding that decides the verdict. The clause follows "On so many rows"."""
    surely = f"with {100 * confirmation['confidence']:g}% confidence"
    match finding["kind"]:
        case "gap":
            low = 100 * confirmation["low"]
            high = 100 * confirmation["high"]
            limit = ""
            if confirmation["max_gap"] < NO_GAP_LIMIT:
                limit = f" (the limit is {100 * confirmation['max_gap']:g})"
            if confirmation["gap"] is None:
                return f"the gap is at least {low:.1f} points {surely}{limit}"
            bound = {
                GOOD: f"and at most {high:.1f} {surely}",
                DOUBT: f"but it could be up to {high:.1f}",
                BAD: f"and at least {low:.1f} {surely}",
            }[finding["severity"]]
            return f"the gap is {100 * confirmation['gap']:.1f} points{limit}, {bound}"
        case "ratio":
            ratio = confirmation["ratio"]
            bound = {
                GOOD: f"and at least {ratio['low']:.2f} {surely}",
                DOUBT: f"but it could be as low as {ratio['low']:.2f}",
                BAD: f"and at most {ratio['high']:.2f} {surely}",
            }[finding["severity"]]
            value = "undefined" if ratio["value"] is None else f"{ratio['value']:.2f}"
            limit = f"(the limit is {ratio['min_ratio']:g})"
            return f"the ratio of the groups' rates is {value} {limit}, {bound}"
        case "answer_rate":
            label = finding["figures"]["label"]
            least, most = confirmation["answer_range"][label]
            return (
                f'it answers "{finding["figures"]["name"]}" for '
                f"{confirmation['answer_rates'][label]:.1%}, outside the {least:.1%} to {most:.1%} "
                "that --answer-rate allows"
            )
        case "near_chance":
            return "its answers to the labelled ones are not clearly better than chance"
        case "constant":
            return "it does no better than a constant answer"
    return None


def _remark(finding: Finding) -> str | None:
    """Word a finding that is told whatever the verdict."""
    match finding["kind"]:
        case "disagreement":
            return about_disagreement(finding)
        case "column_over_limit":
            return about_column_over_limit(finding)
        case "column_unconfirmed":
            column = finding["figures"]["column"]
            return f"By {column} alone, on all rows that have it, the limit is not confirmed."
        case "unknown_group" | "labels_unlike":
            return about_uncovered(finding)
        case "rare_outcome":
            return "Nearly every row has one answer, so a gap says little and the ratio is limited too."
        case "unread":
            share = finding["figures"]["share"]
            return f"The bounds hold however the {share:.1%} of answers that are no label fall."
    return None


def about_uncovered(finding: Finding) -> str:
    figures = finding["figures"]
    if finding["kind"] == "labels_unlike":
        return (
            f"The rows without a label clearly differ from the labelled ones, in "
            f"{some(figures['columns'])}, so the accuracy on them is unknown. Label a random sample."
        )
    rate, other_rate = figures["rates"]
    return (
        f"The {figures['rows']:,} rows whose {figures['column']} is unknown have a rate of {rate:.1%}, "
        f"against {other_rate:.1%} for the rest, so they may hide a gap. Fill in their groups, or if a "
        "value such as NA is a group, give --missing none."
    )


def about_column_over_limit(finding: Finding) -> str:
    return f"By {finding['figures']['column']} alone, the limit is clearly broken."


def about_disagreement(finding: Finding) -> str:
    figures = finding["figures"]
    part = _PARTS[figures["part"]].format(name=figures["name"])
    rows, other_rows = figures["rows"]
    rate, other_rate = figures["rates"]
    gap, other_gap = ("undefined" if gap is None else f"{100 * gap:.1f}" for gap in figures["gaps"])
    shifted = (
        f" These columns shifted: {', '.join(figures['columns'])}." if figures["columns"] else ""
    )
    consequence = {
        GOOD: "Each of the two sets keeps the limit alone.",
        DOUBT: "So they cannot confirm the limit together.",
        BAD: "One of the two sets clearly breaks the limit.",
    }[finding["severity"]]
    return (
        f"The {rows:,} {part} disagree with the other {other_rows:,}: their gap in points is {gap} "
        f"against {other_gap}, and the rate of {figures['group']} is {rate:.1%} against "
        f"{other_rate:.1%}.{shifted} {consequence}"
    )
