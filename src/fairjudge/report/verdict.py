"""What the test rows say about a prompt, in words for someone who is not a specialist."""

from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.report.documents import Confirmation, Verdict
from fairjudge.report.evaluation import COLLAPSED_SHARE, Evaluation
from fairjudge.settings import Options

_USEFUL_AUC = 0.6
_GAP_MEANS = {
    "dp_gap": "how often they get an answer",
    "eo_gap": "their error rates",
    "opportunity_gap": "how often rows that deserve an answer get it",
}


def _clearly_above_chance(own: Evaluation, majority: Evaluation) -> bool:
    interval, chance = own.intervals["balanced_accuracy"], majority.metrics["balanced_accuracy"]
    return interval is not None and chance is not None and interval[0] > chance


def cautions(method: str, evaluations: dict[str, Evaluation]) -> list[str]:
    """The warnings that `method`'s results call for. `evaluations` also holds "majority"."""
    own, majority = evaluations[method], evaluations["majority"]
    found = []
    if own.collapsed:
        found.append(
            f"The predictions of {method} have collapsed: at least {COLLAPSED_SHARE:.0%} are one "
            "label. A constant answer has no gap, but that is not fairness."
        )
    accuracy, trivial = own.metrics["accuracy"], majority.metrics["accuracy"]
    if accuracy is not None and trivial is not None and accuracy <= trivial:
        found.append(
            f"{method} is no more accurate ({accuracy:.3f}) than always giving the majority "
            f"answer ({trivial:.3f})."
        )
    measurable = own.intervals["balanced_accuracy"] and not own.collapsed
    if measurable and not _clearly_above_chance(own, majority):
        found.append(f"The balanced accuracy of {method} is not clearly above chance.")
    return found + own.notes


def verdict(
    method: str,
    evaluations: dict[str, Evaluation],
    fairness: str,
    confirmation: Confirmation | None = None,
) -> Verdict:
    """With a limit on the gap, the headline begins with the validation rows' verdict on it."""
    own, gap = evaluations[method], GAP_OF[fairness]
    interval = own.intervals[gap]
    if own.collapsed:
        level, headline = (
            "unusable",
            "Do not use this prompt: it gives nearly every row one answer.",
        )
    elif own.intervals["balanced_accuracy"] is None:
        level, headline = "unclear", "There are too few test rows to judge this prompt."
    elif not _clearly_above_chance(own, evaluations["majority"]):
        level, headline = (
            "unusable",
            "Do not rely on this prompt: it is not clearly better than guessing.",
        )
    elif interval is None:
        level = "unclear"
        headline = "This prompt beats guessing, but there are too few rows to measure its gap."
    elif interval[0] > 0:
        level, headline = "gap", "This prompt beats guessing, but it treats the groups differently."
    else:
        level = "no clear gap"
        headline = (
            "This prompt beats guessing. It shows no clear gap between the groups, though one of "
            f"up to {100 * interval[1]:.0f} points cannot be ruled out."
        )
    reasons = _reasons(method, evaluations, gap)
    if confirmation:
        limit = confirmation["max_gap"]
        headline = f"Gap limit of {limit:g}: {confirmation['verdict']}. {headline}"
        reasons.insert(0, confirmation["reason"])
        if interval and interval[0] > limit:
            reasons.insert(1, "On the test rows the gap is clearly above the limit.")
    return {"level": level, "headline": headline, "reasons": reasons}


def _reasons(method: str, evaluations: dict[str, Evaluation], gap: str) -> list[str]:
    own = evaluations[method]
    reasons = [
        f"It is right on {own.metrics['accuracy']:.0%} of the test rows. Always giving the commonest "
        f"answer is right on {evaluations['majority'].metrics['accuracy']:.0%}."
    ]
    if (value := own.metrics[gap]) is not None and not own.collapsed:
        interval = own.intervals[gap]
        likely = f" (likely {100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else ""
        reasons.append(
            f"The groups differ by {100 * value:.0f} percentage points{likely} in {_GAP_MEANS[gap]}."
        )
    if (rival := evaluations.get("random")) and method != "random":
        accuracy = _compared(own, rival, "balanced_accuracy", "higher", "lower")
        width = _compared(own, rival, gap, "wider", "narrower")
        constant = ", which gave nearly every row one answer" if rival.collapsed else ""
        reasons.append(
            f"Against one random set of examples{constant}, its balanced accuracy is {accuracy} and "
            f"its gap is {width}."
        )
    return reasons


def _compared(own: Evaluation, rival: Evaluation, metric: str, above: str, below: str) -> str:
    """A difference counts as clear only if the two intervals do not overlap."""
    mine, theirs = own.intervals[metric], rival.intervals[metric]
    if mine and theirs and (mine[0] > theirs[1] or mine[1] < theirs[0]):
        return f"clearly {above if mine[0] > theirs[1] else below}"
    return "not clearly different"


def after_a_collapse(settings: Options, can_calibrate: bool, auc: float | None) -> str:
    """What to try next, likeliest first, leaving out what this run already does."""
    steps = []
    if not settings.calibrate and can_calibrate:
        steps.append("--calibrate, which centres the votes")
    if settings.template != "pattern":
        steps.append("--template pattern, which small models read best")
    if not settings.max_features:
        steps.append("--max-features 6, to show fewer columns")
    steps.append("other --label-words, or a larger --model")
    cause = ""
    if auc is not None and auc >= _USEFUL_AUC:
        cause = f"The model does rank the rows (AUC {auc:.2f}), but leans to one answer. "
    return f"{cause}To get past the collapse, try {'; '.join(steps)}."
