"""What a reader asks first about a run or an audit. The terminal and the report both show this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairjudge.core.fairness.intervals import wilson_interval
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.documents import Confirmation, Finding, Record
from fairjudge.methods import METHODS
from fairjudge.model.blend.blender import NO_GAIN, READ, REGRESSION_ALONE, TAUGHT
from fairjudge.model.head import EMBEDDER, ENTAILMENT, MODEL
from fairjudge.report.limits import (
    UNCOVERED_CAUSES,
    about_column_over_limit,
    about_disagreement,
    about_uncovered,
    is_open,
    limits_in_words,
)
from fairjudge.report.survey import some
from fairjudge.verdicts.findings import BAD, DOUBT, GOOD, first_of
from fairjudge.verdicts.judging import (
    as_judged,
    disputes_in,
    findings_of,
    is_limit_broken,
    level_of,
    uncovered_in,
)
from fairjudge.verdicts.limits import FOUR_FIFTHS

UNUSABLE_TITLES = {
    "collapsed": "Do not use this {noun}: it gives nearly every row one answer",
    "guessing": "Do not rely on this {noun}: it is no better than guessing",
    "mostly_wrong": "Do not rely on this {noun}: it is right on only {accuracy:.0%} of rows",
}
# The first of these findings gives the title.
_TITLES_UNDER_A_LIMIT = {
    "limit_not_met": "Not met: the {limits}",
    "segments_over_limit": "Not met for at least one {by}: the {limits}",
    "rows_disagree": "Not confirmed, because the rows disagree: the {limits}",
    "limit_unconfirmed": "Too few rows to confirm the {limits}",
    "clearly_over_limit": "The test rows break the {limits}",
    "limit_met": "Within the {limits}",
}
_MODEL_USES = {
    "read": "It reads the model's answer to each row, so predicting needs the model.",
    "taught": "It needs no model to predict. These labels cannot show that the model helped.",
    "no gain": "The model adds nothing that these labels show, so it needs no model to predict.",
    "none": "No model was given, so it reads only the table.",
}
_READERS = {
    EMBEDDER: "the embedder",
    ENTAILMENT: "the entailment model",
    MODEL: "the language model",
}
_READER_USES = {
    READ: "To predict, it needs {}.",
    TAUGHT: "It learned from {}, which it can do without.",
    NO_GAIN: "It leaves out {}, which showed no gain.",
}
_HELPED = "The language model helped to train it, but is not needed to predict."


@dataclass(frozen=True)
class Summary:
    tone: str
    """`good`, `doubt` or `bad`."""
    title: str
    answer: str
    """The positive label. With more than two, the one in which the groups differ most."""
    groups: list[Record]
    """Each group's selection rate for that answer, with its `low` and `high` ends."""
    rows: int
    who_differs: str
    selection_rate: float
    base_rate: float | None
    four_fifths: str
    """Where the ratio of the selection rates lies against that rule, as in "clearly below"."""
    disagreements: list[str]
    """Why the figures of all rows together do not settle the matter."""
    columns_over_limit: list[str]
    """A sentence for each column that breaks the limit alone. The intersection may not show it."""
    is_accuracy_known: bool
    """False if the labelled rows are unlike the others."""
    model_use: str | None
    """What a head gained from the language model."""
    unmeasured: str
    """Which groups' error rates are unknown for lack of a label, or empty."""
    guesses_group: bool
    """Whether it shifts the score by a guess at the group, as those of earlier releases do."""


def summary_of(result: Mapping[str, Any]) -> Summary:
    """Summarize the content of a run's or an audit's `result.json`."""
    result = as_judged(result)
    groups = widest_label(result["groups"])
    confirmation = result["confirmation"] or {}
    disagreements = [about_disagreement(finding) for finding in disputes_in(confirmation)]
    uncovered = uncovered_in(result)
    disagreements += [about_uncovered(entry) for entry in uncovered]
    ratio_interval = None if disagreements else result["intervals"].get("dp_ratio")
    tone, title = _tone_and_title(result)
    answer = result["data"]["labels"][groups[0]["label"]]
    details = result.get("details", {})
    return Summary(
        tone=tone,
        title=title,
        answer=answer,
        groups=[with_interval(group) for group in groups],
        rows=sum(group["rows"] for group in groups),
        who_differs=_who_differs(result, groups),
        selection_rate=_selection_rate(groups),
        base_rate=_base_rate(groups),
        four_fifths=_against_four_fifths(result["metrics"]["dp_ratio"], ratio_interval),
        disagreements=disagreements,
        columns_over_limit=[
            about_column_over_limit(finding)
            for finding in confirmation.get("findings", [])
            if finding["kind"] == "column_over_limit"
        ],
        is_accuracy_known=not first_of(uncovered, "labels_unlike"),
        model_use=_model_use(result),
        unmeasured=about_unmeasured_rates(groups, answer),
        guesses_group=bool(details.get("correction_proxies")) or "price_aim" in details,
    )


def about_unmeasured_rates(groups: list[Record], answer: str) -> str:
    """Name the groups whose error rates for this answer are unknown, because they lack a label."""
    sentences = []
    if all(group["base_rate"] is None for group in groups):
        return ""  # The accuracy is then unknown too, which is said elsewhere.
    for rate, label in (
        ("true_positive_rate", f'the label "{answer}"'),
        ("false_positive_rate", f'a label other than "{answer}"'),
    ):
        if lacking := [group["group"] for group in groups if group[rate] is None]:
            sentences.append(
                f"No measured row of {some(lacking)} has {label}, so the "
                f"{rate.replace('_', ' ')} there is unknown."
            )
    return " ".join(sentences)


def _model_use(result: Mapping[str, Any]) -> str | None:
    """The model is credited with a clear gain in loss or in accuracy, unless the accuracy fell."""
    details = result.get("details", {})
    if details.get("readers", {}).keys() - {MODEL}:
        return _about_readers(details["readers"])
    if details.get("model_use") == "taught":
        gain = result["differences"][REGRESSION_ALONE]
        least, _ = gain["intervals"].get("balanced_accuracy", (0, 0))
        has_risen = gain["metrics"].get("balanced_accuracy", 0) > 0
        if least > 0 or (details.get("model_helped") and has_risen):
            return _HELPED
    return _MODEL_USES.get(details.get("model_use"))


def _about_readers(uses: Mapping[str, str]) -> str:
    sentences = []
    for use, sentence in _READER_USES.items():
        if names := [_READERS[reader] for reader in uses if uses[reader] == use]:
            sentences.append(sentence.format(" and ".join(names)))
    return " ".join(sentences)


def is_audit(result: Mapping[str, Any]) -> bool:
    return "segments" in result


def uses_model(result: Mapping[str, Any]) -> bool:
    """Whether the run's own method asked the language model, if only to learn from it."""
    return bool(result["settings"]["model"] and METHODS[result["settings"]["method"]].uses_model)


def noun_for(result: Mapping[str, Any]) -> str:
    """What to call the thing that gave the answers."""
    is_prompt = result.get("has_prompt", True) and "model_use" not in result.get("details", {})
    return "prompt" if is_prompt else "classifier"


def rows_noun(result: Mapping[str, Any]) -> str:
    """What to call the rows that the figures rest on."""
    if is_audit(result):
        return "rows"
    if result.get("cross_validation") or result.get("held_out"):
        return "held-out rows"
    return "test rows"


def widest_label(groups: list[Record]) -> list[Record]:
    """Each group's rates. With more than two labels, for the answer in which they differ most."""
    by_label: dict[int, list[Record]] = {}
    for row in groups:
        by_label.setdefault(row["label"], []).append(row)
    return max(by_label.values(), key=lambda rows: np.ptp([row["positive_rate"] for row in rows]))


def with_interval(group: Record) -> Record:
    """Add the `low` and `high` ends of the group's selection rate."""
    people = _people_in(group)
    low, high = wilson_interval(group["positive_rate"] * people, people, correction=0.5)
    return group | {"low": float(low), "high": float(high)}


def _people_in(group: Record) -> float:
    return float(group.get("people") or group["rows"])


def _selection_rate(groups: list[Record]) -> float:
    rates = [group["positive_rate"] for group in groups]
    return float(np.average(rates, weights=[_people_in(group) for group in groups]))


def _base_rate(groups: list[Record]) -> float | None:
    labelled = [group for group in groups if group["base_rate"] is not None]
    if not labelled:
        return None
    sizes = [group.get("labelled_rows") or group["rows"] for group in labelled]
    return float(np.average([group["base_rate"] for group in labelled], weights=sizes))


def _tone_and_title(result: Mapping[str, Any]) -> tuple[str, str]:
    findings = findings_of(result)
    if fault := first_of(findings, *UNUSABLE_TITLES):
        if is_audit(result):
            return BAD, "These answers are of no use"
        return BAD, UNUSABLE_TITLES[fault["kind"]].format(**fault["figures"], noun=noun_for(result))
    uncovered = first_of(findings, *UNCOVERED_CAUSES)
    if uncovered and not first_of(findings, "limit_not_met", "segments_over_limit"):
        return DOUBT, f"Not confirmed, because {UNCOVERED_CAUSES[uncovered['kind']]}"
    if first_of(findings, "may_be_guessing") and not is_limit_broken(findings):
        return DOUBT, "Too few labels to show that the answers beat guessing"
    if first_of(findings, "no_labels") and not first_of(findings, "limit_not_met"):
        return DOUBT, _title_without_labels(result["confirmation"], findings)
    for kind, title in _TITLES_UNDER_A_LIMIT.items():
        if finding := first_of(findings, kind):
            limits = limits_in_words(result["confirmation"])
            return finding["severity"], title.format(limits=limits, by=result["settings"].get("by"))
    if level_of(findings) == "gap":
        return DOUBT, "The groups are treated differently"
    if first_of(findings, "notable_gap") and not first_of(findings, "too_few_rows"):
        gap = result["metrics"][GAP_OF[result["settings"]["fairness"]]]
        return DOUBT, f"Too few rows to tell whether a gap of {100 * gap:.1f} points is chance"
    if level_of(findings) != "no clear gap":
        return DOUBT, "Too few rows to tell"
    return GOOD, "No clear gap between the groups"


def _title_without_labels(confirmation: Confirmation, findings: list[Finding]) -> str:
    limits = limits_in_words(confirmation)
    if is_open(confirmation):
        return f"Open until rows have labels: the accuracy, and the {limits}"
    if first_of(findings, "limit_met"):
        return f"Within the {limits}, but of unknown accuracy"
    if first_of(findings, "limit_unconfirmed"):
        return f"Of unknown accuracy, and the {limits} is not confirmed"
    return "Of unknown accuracy until rows have labels"


def _who_differs(result: Mapping[str, Any], groups: list[Record]) -> str:
    """Say which group is worse off. Rows that show no difference never prove that there is none."""
    pair = result.get("gaps", {}).get("dp_gap", {}).get("clearest")
    if pair and len(result["data"]["labels"]) == 2:
        return (
            f"{pair['lower']} gets it clearly less often than {pair['higher']}, and is worse off if "
            "this is the welcome answer."
        )
    interval = result["intervals"]["dp_gap"]
    if interval and interval[0] > 0:
        return "The groups clearly differ in the answers that they get."
    rates = {group["group"]: group["positive_rate"] for group in groups}
    lowest = min(rates, key=rates.__getitem__)
    if round(rates[lowest], 3) == round(max(rates.values()), 3):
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
