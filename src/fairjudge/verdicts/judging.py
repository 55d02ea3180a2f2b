"""The one ladder of conditions by which runs, audits and the gate judge a classifier."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fairjudge.core.fairness.intervals import is_a_guess
from fairjudge.core.fairness.limits import NO_GAP_LIMIT
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.documents import Finding, Segment
from fairjudge.verdicts.findings import BAD, DOUBT, GOOD, finding, first_of
from fairjudge.verdicts.limits import MET, NOT_MET, SEVERITY_OF, TOO_FEW, UNCOVERED

NOTABLE_GAP = 0.05
"""A measured gap above this is never called "no clear gap", even if it may be chance."""
UNUSABLE = ("collapsed", "guessing", "mostly_wrong")
MERIT_OPEN = ("no_labels", "too_few_rows", "may_be_guessing")
_UNCLEAR = (
    *MERIT_OPEN,
    "gap_unmeasured",
    "limit_in_doubt",
    "group_missing",
    "notable_gap",
    *UNCOVERED,
)
_LIMIT_KINDS = {MET: "limit_met", TOO_FEW: "limit_unconfirmed", NOT_MET: "limit_not_met"}


def as_judged(result: Mapping[str, Any]) -> Any:
    """With the figures of all rows that chose nothing in place of the test rows', if it has more."""
    if not (held_out := result.get("held_out")):
        return result
    comparisons = result["comparisons"] | {"majority": held_out["majority"]}
    return {**result, **held_out, "comparisons": comparisons}


def findings_of(result: Mapping[str, Any]) -> list[Finding]:
    """From the figures of a run's or an audit's result, of any release."""
    result = as_judged(result)
    return [
        *_on_usefulness(result),
        *uncovered_in(result),
        _on_the_gap(result),
        *_on_the_limits(result),
    ]


def uncovered_in(result: Mapping[str, Any]) -> list[Finding]:
    """The findings that some rows are unlike those which were judged, with or without a limit."""
    if check := result["confirmation"]:
        return [entry for entry in check.get("findings", ()) if entry["kind"] in UNCOVERED]
    if columns := result["data"].get("unlike_labelled"):
        return [finding("labels_unlike", DOUBT, columns=columns)]
    return list(result.get("uncovered", ()))


def level_of(findings: Sequence[Finding]) -> str:
    if first_of(findings, *UNUSABLE):
        return "unusable"
    if first_of(findings, "gap"):
        return "gap"
    return "unclear" if first_of(findings, *_UNCLEAR) else "no clear gap"


def advises_against(verdict: Mapping[str, Any], limit: str | None) -> bool:
    """`limit` is the verdict on the limits, if there are any."""
    is_in_dispute = first_of(verdict.get("findings", ()), "rows_disagree")
    return bool(verdict["level"] == "unusable" or limit == NOT_MET or is_in_dispute)


def is_limit_broken(findings: Sequence[Finding]) -> bool:
    """Enough to raise an alarm, though a gap that is only measured above the limit may be chance."""
    return bool(first_of(findings, "limit_not_met", "measured_over_limit", "segments_over_limit"))


def _on_usefulness(result: Mapping[str, Any]) -> Iterator[Finding]:
    """Answers to rows without a label can only be checked for a collapse."""
    accuracy, balanced = result["metrics"]["accuracy"], result["intervals"]["balanced_accuracy"]
    chance = 1 / len(result["data"]["labels"])
    if result["collapsed"]:
        yield finding("collapsed", BAD)
    elif accuracy is None and result["settings"].get("define"):
        yield finding("no_labels", DOUBT)
    elif accuracy is None:
        return
    elif balanced is None:
        yield finding("too_few_rows", DOUBT)
    elif is_a_guess(balanced, chance):
        yield finding("guessing", BAD)
    elif balanced[0] <= chance:
        yield finding("may_be_guessing", DOUBT)
    elif accuracy <= chance and not result["settings"].get("miss_cost"):  # That buys cheap errors.
        yield finding("mostly_wrong", BAD, accuracy=accuracy)
    if accuracy is not None and (majority := result["comparisons"].get("majority")):
        trivial, interval = majority["metrics"]["accuracy"], result["intervals"]["accuracy"]
        if accuracy <= trivial:
            figures = {"accuracy": accuracy, "majority": trivial}
            is_clear = bool(interval and interval[1] < trivial)
            yield finding("below_majority", DOUBT, **figures, is_clear=is_clear)


def _on_the_gap(result: Mapping[str, Any]) -> Finding:
    """Two groups that clearly differ do so however small a third one is."""
    gap, check = GAP_OF[result["settings"]["fairness"]], result["confirmation"]
    interval, is_met = result["intervals"][gap], check and check["verdict"] == MET
    details, value = result.get("gaps", {}).get(gap, {}), result["metrics"][gap]
    small = details.get("small_groups", [])
    if (interval and interval[0] > 0) or (check and not is_met and check["low"] > 0):
        pair = details.get("clearest") or {"gap": value or 0}
        is_widest = value is not None and abs(pair["gap"] - value) < 5e-4
        return finding("gap", DOUBT, **pair, is_widest=is_widest, small_groups=small)
    if interval is None or (small and not is_met):
        return finding("gap_unmeasured", DOUBT, small_groups=small)
    if first_of(uncovered_in(result), "unknown_group"):
        return finding("limit_in_doubt", DOUBT)
    if check and (check["verdict"] == NOT_MET or breaks_limit(check) or disputes_in(check)):
        return finding("limit_in_doubt", DOUBT)
    measured = {row["group"] for row in result["groups"]}
    if not is_met and {cell["group"] for cell in result["data"].get("cells", ())} - measured:
        return finding("group_missing", DOUBT)
    if (value or 0) > NOTABLE_GAP:
        return finding("notable_gap", DOUBT, gap=interval[1])
    return finding("no_clear_gap", GOOD, gap=interval[1])  # The widest that is still likely.


def _on_the_limits(result: Mapping[str, Any]) -> Iterator[Finding]:
    if not (check := result["confirmation"]):
        return
    if check["verdict"] != MET or check["max_gap"] < NO_GAP_LIMIT or check.get("ratio"):
        yield finding(_LIMIT_KINDS[check["verdict"]], SEVERITY_OF[check["verdict"]])
    if disputes_in(check):
        yield finding("rows_disagree", DOUBT)
    if breaks_limit(check):
        yield finding("measured_over_limit", DOUBT)
    # Only in a result of an earlier release, whose verdict left out the test rows.
    interval = result["intervals"][GAP_OF[result["settings"]["fairness"]]]
    if "gaps" not in result and interval and interval[0] > check["max_gap"]:
        yield finding("clearly_over_limit", BAD)
    if broken := [part["segment"] for part in result.get("segments", ()) if _is_over(part)]:
        yield finding("segments_over_limit", BAD, segments=broken)


def disputes_in(check: Mapping[str, Any]) -> list[Finding]:
    """The disagreements between sets of rows that keep a limit from being met."""
    doubts = [entry for entry in check.get("findings", ()) if entry["severity"] != GOOD]
    return [doubt for doubt in doubts if doubt["kind"] == "disagreement"]


def breaks_limit(figures: Mapping[str, Any]) -> bool:
    """As measured, which may be chance."""
    ratio = figures.get("ratio")
    if ratio and ratio["value"] is not None and ratio["value"] < ratio["min_ratio"]:
        return True
    return bool((figures["gap"] or 0) > figures.get("max_gap", NO_GAP_LIMIT))


def _is_over(segment: Segment) -> bool:
    """Whether its gap or its ratio is clearly beyond the limit."""
    check = segment["confirmation"]
    assert check
    breaks_ratio = check["ratio"] is not None and check["ratio"]["verdict"] == NOT_MET
    return breaks_ratio or check["low"] > check["max_gap"]
