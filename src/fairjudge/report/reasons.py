"""The sentences under a run's headline: the figures, and how rivals compare."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fairjudge.core.fairness.limits import NO_GAP_LIMIT
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.documents import Difference, Finding, Flips
from fairjudge.methods import METHODS
from fairjudge.model.blend.blender import NO_LIMIT, PROMPT_ALONE, REGRESSION_ALONE
from fairjudge.report.advice import when_nothing_fits
from fairjudge.report.summary import rows_noun
from fairjudge.settings.search import is_method
from fairjudge.verdicts.findings import first_of
from fairjudge.verdicts.paired import clear_sign

_GAP_MEANS = {
    "dp_gap": "how often they get an answer",
    "eo_gap": "their error rates",
    "opportunity_gap": "how often rows with a past label get that answer",
}


def reasons_for_a_run(result: Mapping[str, Any], findings: Sequence[Finding]) -> Iterator[str]:
    gap = GAP_OF[result["settings"]["fairness"]]
    if first_of(findings, "clearly_over_limit"):
        yield f"On the {rows_noun(result)} the gap is clearly above the limit."
    is_unmet = first_of(findings, "limit_not_met", "limit_unconfirmed")
    if is_unmet and result["details"].get("fits") is False:
        yield when_nothing_fits(result["settings"], result["details"])
    for name, paired in result["differences"].items():
        if not is_method(name) and name not in (PROMPT_ALONE, REGRESSION_ALONE, NO_LIMIT):
            yield (
                f"Against {name}, on {paired['rows']:,} rows that chose neither, "
                f"{_compared(paired, gap)}. {paired['changed']:,} decisions "
                f"({paired['changed_share']:.0%}) would change."
            )
    yield from _about_plain_rivals(result, gap)
    yield from _about_the_figures(result, gap, bool(first_of(findings, "rows_disagree")))


def _about_plain_rivals(result: Mapping[str, Any], gap: str) -> Iterator[str]:
    """A sentence for each rival without a language model that is the more accurate."""
    settings, check = result["settings"], result["confirmation"]
    accuracy, own_gap = result["metrics"]["balanced_accuracy"], result["metrics"][gap]
    for name in filter(is_method, settings["compare"]):
        if METHODS[name].uses_model or not METHODS[settings["method"]].uses_model:
            continue
        theirs, their_gap = map(
            result["comparisons"][name]["metrics"].get, ("balanced_accuracy", gap)
        )
        if None in (accuracy, own_gap, theirs, their_gap) or theirs <= accuracy:
            continue
        allowed = own_gap
        if check and check["max_gap"] < NO_GAP_LIMIT:
            allowed = max(allowed, check["max_gap"])
        claim = "does better" if their_gap <= allowed else "is more accurate but has a wider gap"
        if clear_sign(result["differences"][name], "balanced_accuracy") >= 0:
            claim += ", though within noise"
        yield (
            f"{name}, which needs no language model, {claim}: a balanced accuracy of {theirs:.1%} "
            f"against {accuracy:.1%}, and a gap of {100 * their_gap:.1f} points against "
            f"{100 * own_gap:.1f}."
        )


def _about_the_figures(result: Mapping[str, Any], gap: str, rows_disagree: bool) -> Iterator[str]:
    metrics, rivals = result["metrics"], result["comparisons"]
    yield (
        f"It is right on {metrics['accuracy']:.0%} of the labelled {rows_noun(result)}. Always "
        f"giving the commonest answer is right on {rivals['majority']['metrics']['accuracy']:.0%}."
    )
    if (value := metrics[gap]) is not None and not (result["collapsed"] or rows_disagree):
        interval = result["intervals"][gap]
        likely = f" (likely {100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else ""
        points = f"{100 * value:.0f} percentage point" + "s" * (round(100 * value) != 1)
        yield f"The groups differ by {points}{likely} in {_GAP_MEANS[gap]}."
    if (flips := result.get("flips")) and flips["changed"]:
        yield about_flips(flips)
    if paired := result["differences"].get("random"):
        constant = (
            ", which gave nearly every row one answer" if rivals["random"]["collapsed"] else ""
        )
        yield f"Against one random set of examples{constant}, {_compared(paired, gap)}."


def about_flips(flips: Flips) -> str:
    return (
        f"Swapping what tells the group flips {flips['changed']:,} of {flips['rows']:,} answers "
        "(likely {:.0%} to {:.0%}).".format(*flips["interval"])
    )


def _compared(paired: Difference, gap: str) -> str:
    def side(metric: str, above: str, below: str) -> str:
        words = {1: f"clearly {above}", -1: f"clearly {below}", 0: "not clearly different"}
        return words[clear_sign(paired, metric)]

    accuracy, width = side("balanced_accuracy", "higher", "lower"), side(gap, "wider", "narrower")
    return f"its balanced accuracy is {accuracy} and its gap is {width}"
