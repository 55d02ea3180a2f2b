"""The sentences that `result.json` stores: the verdict's headline, and the reasons under it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fairjudge.core.fairness.limits import NO_GAP_LIMIT
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.documents import Difference, Finding, Verdict
from fairjudge.methods import METHODS
from fairjudge.model.blend.alternatives import NO_LIMIT
from fairjudge.model.blend.blender import DEFINITIONS_ALONE, PROMPT_ALONE, REGRESSION_ALONE
from fairjudge.report.advice import cautions, when_nothing_fits
from fairjudge.report.limits import (
    UNCOVERED_CAUSES,
    about_uncovered,
    is_open,
    limits_in_words,
    with_reason,
)
from fairjudge.report.summary import (
    UNUSABLE_TITLES,
    is_audit,
    noun_for,
    rows_noun,
    widest_label,
)
from fairjudge.settings.search import is_method
from fairjudge.verdicts.findings import first_of
from fairjudge.verdicts.judging import MERIT_OPEN, as_judged, findings_of, level_of, uncovered_in
from fairjudge.verdicts.limits import NOT_MET, UNCOVERED
from fairjudge.verdicts.paired import clear_sign

_MOST_GROUPS_NAMED = 8
_OWN_PARTS = (DEFINITIONS_ALONE, PROMPT_ALONE, REGRESSION_ALONE, NO_LIMIT)
_MAY_BE_CHANCE = "measures {measured:.1f} points. That may be chance, or it may be up to {at_most}."
_OF_A_RUN = {
    **{kind: f"{title}." for kind, title in UNUSABLE_TITLES.items()},
    "too_few_rows": "There are too few {rows} to judge this {noun}.",
    "no_labels": "Its accuracy is unknown until some random rows have a label.",
    "may_be_guessing": "These labels cannot show that this {noun} beats guessing.",
    "labels_unlike": "Its accuracy is unknown, because the labelled rows are unlike the others.",
    "gap": "{merit}, but it treats the groups differently.",
    "gap_unmeasured": "{merit}, but there are too few rows{of_groups} to measure its gap.",
    "limit_in_doubt": "{merit}.",
    "group_missing": "{merit}, but a group has no {rows} on which to measure its gap.",
    "no_clear_gap": "{merit}. It shows no clear gap between the groups, though one of up to "
    "{at_most} cannot be ruled out.",
    "notable_gap": "{merit}. Its gap " + _MAY_BE_CHANCE,
    "limit_met": "{merit}.",
}
_OF_AN_AUDIT = {
    "collapsed": "Nearly every row has one answer.",
    "guessing": "The answers are no better than guessing.",
    "may_be_guessing": "The answers are not clearly better than guessing.",
    "mostly_wrong": "The answers are right on only {accuracy:.0%} of rows.",
    "too_few_rows": "Too few rows have a label to tell whether the answers beat guessing.",
    "labels_unlike": "The accuracy is unknown, because the labelled rows are unlike the others.",
    "gap": "{who} differ by {points:.1f} points.{but_for}",
    "gap_unmeasured": "There are too few rows{of_groups} to measure the gap.",
    "limit_in_doubt": "Taken together, the rows neither prove a gap nor rule one out.",
    "no_clear_gap": "There is no clear gap, though one of up to {at_most} is possible.",
    "notable_gap": "The gap " + _MAY_BE_CHANCE,
}
_GAP_MEANS = {
    "dp_gap": "their selection rates",
    "eo_gap": "their error rates",
    "opportunity_gap": "their true positive rates",
    "fpr_gap": "their false positive rates",
}


def with_verdict(result: Mapping[str, Any]) -> Any:
    """Complete the figures of a run or an audit with their words.

    This adds the `verdict` and the confirmation's `reason`. What speaks against a run's classifier
    goes before its other `warnings`.
    """
    worded = dict(result)
    if result["confirmation"]:
        worded["confirmation"] = with_reason(result["confirmation"])
    if not is_audit(result):
        worded["warnings"] = list(dict.fromkeys(cautions(result) + result["warnings"]))
    return worded | {"verdict": verdict_of(worded)}


def verdict_of(result: Mapping[str, Any]) -> Verdict:
    """Word a result's findings. Under a limit, the headline begins with the verdict on it."""
    result = as_judged(result)
    findings = findings_of(result)
    headline = [*_on_the_limits(result, findings), *_on_the_answers(result, findings)]
    headline.append(f"{'The answer is' if is_audit(result) else 'It answers'} {_rates(result)}.")
    reasons = (
        [result["confirmation"]["reason"]]
        if result["confirmation"]
        else [about_uncovered(entry) for entry in uncovered_in(result)]
    )
    if broken := first_of(findings, "segments_over_limit"):
        segments = ", ".join(broken["figures"]["segments"])
        reasons.append(f"The limit is clearly broken for {segments}.")
    reasons += about_flips(result) if is_audit(result) else _reasons_for_a_run(result, findings)
    return {
        "level": level_of(findings),
        "findings": findings,
        "headline": " ".join(headline),
        "reasons": reasons,
    }


def _on_the_limits(result: Mapping[str, Any], findings: Sequence[Finding]) -> list[str]:
    if not first_of(findings, "limit_met", "limit_unconfirmed", "limit_not_met"):
        return []
    verdict = "open" if is_open(result["confirmation"]) else result["confirmation"]["verdict"]
    if first_of(findings, "limit_unconfirmed") and first_of(findings, "rows_disagree"):
        verdict = "not confirmed, because the rows disagree"
    if first_of(findings, "limit_unconfirmed") and (uncovered := first_of(findings, *UNCOVERED)):
        verdict = f"not confirmed, because {UNCOVERED_CAUSES[uncovered['kind']]}"
    if first_of(findings, "segments_over_limit") and verdict != NOT_MET:
        verdict += f" overall, but not met for every {result['settings']['by']}"
    return [f"{limits_in_words(result['confirmation']).capitalize()}: {verdict}."]


def _on_the_answers(result: Mapping[str, Any], findings: Sequence[Finding]) -> list[str]:
    """Word the first finding that has a sentence. Doubt about the merit hides no clear gap."""
    sentences = _OF_AN_AUDIT if is_audit(result) else _OF_A_RUN
    first = next(finding for finding in findings if finding["kind"] in sentences)
    gap = first_of(findings, "gap")
    met = first_of(findings, "limit_met")
    leading = [first]
    if (
        gap
        and gap is not first
        and (is_audit(result) or first["kind"] in (*MERIT_OPEN, "labels_unlike"))
    ):
        leading.append(gap)
    elif met and first["kind"] in ("gap", "no_clear_gap", "notable_gap") and not is_audit(result):
        leading = [met]  # A gap within the limit is no fault.

    noun = noun_for(result)
    merit = f"This {noun} beats guessing"
    below_majority = first_of(findings, "below_majority")
    if first["kind"] == "no_labels":
        merit = "Its answers may be right"
    elif len(leading) > 1:
        merit = "It may beat guessing"
    elif below_majority and below_majority["figures"]["is_clear"]:
        merit = (
            f"This {noun} tells the labels apart, though the commonest answer is right more often"
        )
    measured = result["metrics"][GAP_OF[result["settings"]["fairness"]]] or 0
    words = {"noun": noun, "merit": merit, "rows": rows_noun(result), "measured": 100 * measured}
    return [sentences[finding["kind"]].format(**words, **_blanks(finding)) for finding in leading]


def _blanks(finding: Finding) -> dict[str, Any]:
    """Turn a finding's figures into what fills the blanks of its sentence."""
    figures = finding["figures"]
    small = _listed(figures.get("small_groups", [])[:_MOST_GROUPS_NAMED])
    points = 100 * figures.get("gap", 0)
    is_of_a_pair = "higher" in figures and (small or not figures["is_widest"])
    return figures | {
        "points": points,
        "at_most": f"{points:.0f} points" if points >= 1.5 else f"{points:.1f} points",
        "who": f"{figures['lower']} and {figures['higher']}" if is_of_a_pair else "The groups",
        "of_groups": f" of {small}" if small else "",
        "but_for": f" There are too few rows to say much of {small}." if small else "",
    }


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _rates(result: Mapping[str, Any]) -> str:
    groups = widest_label(result["groups"])
    answer = result["data"]["labels"][groups[0]["label"]]
    rate_of = "{positive_rate:.1%} of {group}".format_map
    if len(groups) <= _MOST_GROUPS_NAMED:
        return f'"{answer}" for {_listed([rate_of(group) for group in groups])}'
    lowest, *_, highest = sorted(groups, key=lambda group: group["positive_rate"])
    return f'"{answer}" for between {rate_of(lowest)} and {rate_of(highest)}'


def _reasons_for_a_run(result: Mapping[str, Any], findings: Sequence[Finding]) -> Iterator[str]:
    gap = GAP_OF[result["settings"]["fairness"]]
    is_unmet = first_of(findings, "limit_not_met", "limit_unconfirmed")
    if is_unmet and result["details"].get("fits") is False:
        yield when_nothing_fits(result["settings"], result["details"])
    for name, difference in result["differences"].items():
        if not is_method(name) and name not in _OWN_PARTS:
            yield (
                f"Against {name}, on {difference['rows']:,} rows that chose neither, "
                f"{_compared(difference, gap)}. {difference['changed']:,} decisions "
                f"({difference['changed_share']:.0%}) would change."
            )
    for name in filter(is_method, result["settings"]["compare"]):
        if METHODS[result["settings"]["method"]].uses_model and not METHODS[name].uses_model:
            yield from _about_a_plain_rival(result, name, gap)
    if result["metrics"]["accuracy"] is not None and not first_of(findings, "labels_unlike"):
        majority = result["comparisons"]["majority"]["metrics"]["accuracy"]
        yield (
            f"It is right on {result['metrics']['accuracy']:.0%} of the labelled {rows_noun(result)}. "
            f"Always giving the commonest answer is right on {majority:.0%}."
        )
    is_telling = not (result["collapsed"] or first_of(findings, "rows_disagree"))
    if is_telling and result["metrics"][gap] is not None:
        interval = result["intervals"][gap]
        likely = f" (likely {100 * interval[0]:.1f} to {100 * interval[1]:.1f})" if interval else ""
        points = 100 * result["metrics"][gap]
        yield f"The groups differ by {points:.1f} percentage points{likely} in {_GAP_MEANS[gap]}."
    yield from about_flips(result)
    if difference := result["differences"].get("random"):
        rival = "one random set of examples"
        if result["comparisons"]["random"]["collapsed"]:
            rival += ", which gave nearly every row one answer"
        yield f"Against {rival}, {_compared(difference, gap)}."


def _about_a_plain_rival(result: Mapping[str, Any], name: str, gap: str) -> Iterator[str]:
    """Say so if a rival without a language model is the more accurate."""
    ours = result["metrics"]
    theirs = result["comparisons"][name]["metrics"]
    if None in (ours["balanced_accuracy"], ours[gap], theirs["balanced_accuracy"], theirs[gap]):
        return
    if theirs["balanced_accuracy"] <= ours["balanced_accuracy"]:
        return
    allowed = ours[gap]
    if result["confirmation"] and result["confirmation"]["max_gap"] < NO_GAP_LIMIT:
        allowed = max(allowed, result["confirmation"]["max_gap"])
    claim = "does better" if theirs[gap] <= allowed else "is more accurate but has a wider gap"
    if clear_sign(result["differences"][name], "balanced_accuracy") >= 0:
        claim += ", though within noise"
    yield (
        f"{name}, which needs no language model, {claim}: a balanced accuracy of "
        f"{theirs['balanced_accuracy']:.1%} against {ours['balanced_accuracy']:.1%}, and a gap of "
        f"{100 * theirs[gap]:.1f} points against {100 * ours[gap]:.1f}."
    )


def about_flips(result: Mapping[str, Any]) -> list[str]:
    """Word the swap test, if it flipped any answer."""
    flips = result.get("flips")
    if not flips or not flips["changed"]:
        return []
    low, high = flips["interval"]
    return [
        f"Swapping what tells the group flips {flips['changed']:,} of {flips['rows']:,} answers "
        f"(likely {low:.0%} to {high:.0%})."
    ]


def _compared(difference: Difference, gap: str) -> str:
    accuracy = {1: "clearly higher", -1: "clearly lower", 0: "not clearly different"}
    width = {1: "clearly wider", -1: "clearly narrower", 0: "not clearly different"}
    return (
        f"its balanced accuracy is {accuracy[clear_sign(difference, 'balanced_accuracy')]} and its "
        f"gap is {width[clear_sign(difference, gap)]}"
    )
