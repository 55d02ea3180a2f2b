"""What a reviewer asks first, from the result of a run or of an audit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairjudge.core.fairness.intervals import wilson_interval
from fairjudge.documents import Record
from fairjudge.methods import METHODS
from fairjudge.report.limits import about_column_over_limit, about_disagreement, limits_in_words
from fairjudge.verdicts.findings import BAD, DOUBT, GOOD, first_of
from fairjudge.verdicts.judging import as_judged, disputes_in, findings_of, level_of
from fairjudge.verdicts.limits import FOUR_FIFTHS

# The first of these findings gives the title.
_UNDER_A_LIMIT = {
    "limit_not_met": "Not met: the {limits}",
    "segments_over_limit": "Not met for at least one {by}: the {limits}",
    "rows_disagree": "Not confirmed, because the rows disagree: the {limits}",
    "limit_unconfirmed": "Too few rows to confirm the {limits}",
    "clearly_over_limit": "The test rows break the {limits}",
    "limit_met": "Within the {limits}",
}
_WITHOUT_A_LIMIT = {
    "gap": (DOUBT, "The groups are treated differently"),
    "no clear gap": (GOOD, "No clear gap between the groups"),
    "unclear": (DOUBT, "Too few rows to tell"),
}


@dataclass(frozen=True)
class Summary:
    tone: str
    """`good`, `doubt` or `bad`."""
    title: str
    answer: str
    """The positive label. With more than two, the one in which the groups differ most."""
    groups: list[Record]
    """For that answer, each with the `low` and `high` ends of its rate."""
    who_differs: str
    rate: float
    past_rate: float | None
    ratio: float | None
    ratio_interval: list[float] | None
    four_fifths: str
    disagreements: list[str]
    """Why the figures of all rows together do not settle the matter."""
    columns_over_limit: list[str]
    """A sentence for each column that breaks the limit alone. The intersection may not show it."""


def summary_of(result: Mapping[str, Any]) -> Summary:
    result = as_judged(result)
    groups = widest_label(result["groups"])
    labelled = [group for group in groups if group["base_rate"] is not None]
    known = [group.get("labelled_rows") or group["rows"] for group in labelled]
    ratio, interval = result["metrics"]["dp_ratio"], result["intervals"].get("dp_ratio")
    check = result["confirmation"] or {}
    disputes = [about_disagreement(one) for one in disputes_in(check)]
    alone = [one for one in check.get("findings", []) if one["kind"] == "column_over_limit"]
    return Summary(
        *_short_verdict(result),
        answer=result["data"]["labels"][groups[0]["label"]],
        groups=[with_interval(group) for group in groups],
        who_differs=_who_differs(result, groups),
        rate=_mean(groups, "positive_rate", [_people_in(group) for group in groups]),
        past_rate=_mean(labelled, "base_rate", known) if labelled else None,
        ratio=ratio,
        ratio_interval=None if ratio is None else interval,
        four_fifths=_against_four_fifths(ratio, None if disputes else interval),
        disagreements=disputes,
        columns_over_limit=[about_column_over_limit(one) for one in alone],
    )


def _mean(groups: list[Record], rate: str, sizes: list[float]) -> float:
    return float(np.average([group[rate] for group in groups], weights=sizes))


def _people_in(group: Record) -> float:
    return float(group.get("people") or group["rows"])


def noun_for(result: Mapping[str, Any]) -> str:
    is_prompt = result.get("has_prompt", True) and "model_use" not in result.get("details", {})
    return "prompt" if is_prompt else "classifier"


def uses_model(result: Mapping[str, Any]) -> bool:
    """Whether the run's own method asked the language model, if only to learn from it."""
    return bool(result["settings"]["model"] and METHODS[result["settings"]["method"]].uses_model)


def rows_noun(result: Mapping[str, Any]) -> str:
    if "segments" in result:
        return "rows"
    return (
        "held-out rows" if result.get("cross_validation") or result.get("held_out") else "test rows"
    )


def widest_label(groups: list[Record]) -> list[Record]:
    """Each group's rates. With more than two labels, for the answer in which they differ most."""
    by_label: dict[int, list[Record]] = {}
    for row in groups:
        by_label.setdefault(row["label"], []).append(row)
    return max(by_label.values(), key=lambda rows: np.ptp([row["positive_rate"] for row in rows]))


def with_interval(group: Record) -> Record:
    people = _people_in(group)
    low, high = wilson_interval(group["positive_rate"] * people, people, correction=0.5)
    return group | {"low": float(low), "high": float(high)}


def _who_differs(result: Mapping[str, Any], groups: list[Record]) -> str:
    """That the rows do not show a difference never means that there is none."""
    rates = {group["group"]: group["positive_rate"] for group in groups}
    lowest, interval = min(rates, key=rates.__getitem__), result["intervals"]["dp_gap"]
    pair = result.get("gaps", {}).get("dp_gap", {}).get("clearest")
    if pair and len(result["data"]["labels"]) == 2:
        return (
            f"{pair['lower']} gets it clearly less often than {pair['higher']}, and is worse off if "
            "this is the welcome answer."
        )
    if interval and interval[0] > 0:
        return "The groups clearly differ in the answers that they get."
    if rates[lowest] == max(rates.values()):
        return ""
    return f"It goes least often to {lowest}. These rows cannot tell whether that is chance."


def _against_four_fifths(ratio: float | None, interval: list[float] | None) -> str:
    if ratio is None:
        return "not to be compared with"
    side = "below" if ratio < FOUR_FIFTHS else "at or above"
    if not interval:
        return f"as measured, {side}"
    is_clear = interval[1] < FOUR_FIFTHS if ratio < FOUR_FIFTHS else interval[0] >= FOUR_FIFTHS
    return f"clearly {side}" if is_clear else f"{side}, but not clearly {side},"


def _short_verdict(result: Mapping[str, Any]) -> tuple[str, str]:
    findings, check = findings_of(result), result["confirmation"]
    if (level := level_of(findings)) == "unusable":
        useless = f"Do not use this {noun_for(result)}"
        return BAD, "These answers are of no use" if "segments" in result else useless
    for kind, title in _UNDER_A_LIMIT.items():
        if found := first_of(findings, kind):
            by = result["settings"].get("by")
            return found["severity"], title.format(limits=limits_in_words(check), by=by)
    return _WITHOUT_A_LIMIT[level]
