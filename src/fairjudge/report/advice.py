"""Warnings about a result, and advice on what to do next."""

import math
from collections.abc import Mapping
from typing import Any

from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.limits import Limits
from fairjudge.documents import Record, Result
from fairjudge.report.survey import roughly, some
from fairjudge.settings import Options
from fairjudge.verdicts.evaluation import COLLAPSED_SHARE, Evaluation
from fairjudge.verdicts.findings import first_of
from fairjudge.verdicts.judging import advises_against, findings_of
from fairjudge.verdicts.limits import MET, NOT_MET

_USEFUL_AUC = 0.6
_WIDEST_WORTH_ADVISING = 0.3
_CAUTIONS = {
    "collapsed": "The predictions of {method} have collapsed: at least {share:.0%} are one label. A "
    "constant answer has no gap, but that is not fairness.",
    "below_majority": "{method} is no more accurate ({accuracy:.3f}) than always giving the majority "
    "answer ({majority:.3f}).",
    "guessing": "The balanced accuracy of {method} is no more than chance.",
    "may_be_guessing": "The balanced accuracy of {method} is not clearly above chance.",
}
_SHORTFALLS = {
    "no_group": "Group {group} has no {noun}, so nothing is known of its rates.",
    "small_label": "A label has fewer than {rows} {noun}: too few for an interval on balanced "
    "accuracy, F1 or AUC.",
    "small_group": "Group {group} has {rows} {noun}: too few to say much of its rates.",
    "no_cell": "The equalized odds gap ΔEO is undefined: group {group} has no {noun} with label "
    "{label}.",
    "small_cell": "Group {group} has {rows} {noun} with label {label}: too few to say much of its "
    "error rates.",
}


def next_step(result: Result) -> str:
    """Name the one thing to do after a run. It follows the word "Next"."""
    confirmation = result["confirmation"]
    limit = confirmation["verdict"] if confirmation else MET
    label = "add labelled rows, and fit again"
    if result["label_next"]:
        label = (
            f"label the {result['label_next']} rows of label-next.csv, copy the labels into the "
            "table, and fit again"
        )
    if not result["has_classifier"]:
        return "choose another --method to answer new rows, because this one cannot be saved."
    findings = result["verdict"].get("findings", [])
    if first_of(findings, "labels_unlike"):
        return "label a random sample of the rows in place of chosen ones, and fit again."
    if first_of(findings, "unknown_group"):
        return "find out the groups of the rows that have none, and fit again."
    if first_of(findings, "no_labels"):
        return f"{label}. That measures its accuracy, and any limit that needs labels."
    if first_of(findings, "may_be_guessing"):
        return f"{label}."
    if limit == MET and not advises_against(result["verdict"], limit):
        predict = f"`fairjudge predict {result['out']} FILE` answers new rows."
        return f"{predict} To improve it, {label}." if result["label_next"] else predict
    if not confirmation:
        return "do not use it yet. Try another --model or --method, or `fairjudge fit`."
    if first_of(findings, "rows_disagree"):
        return "find out why the rows disagree. Label random rows of the kind that it will meet."
    if needed := confirmation.get("more_labels_needed"):
        return f"{label}. About {needed:,} more labels of random rows would settle the verdict."
    if limit == NOT_MET or result["verdict"]["level"] == "unusable":
        return f"do not use it yet. Loosen the limit, or {label}."
    if result["settings"]["fairness"] != "demographic-parity":
        return f"{label}. This kind of gap can be confirmed only on labelled rows."
    if "dp_gap" in result["gaps"] and (small := result["gaps"]["dp_gap"]["small_groups"]):
        return f"add rows of {some(small)}, or join it to another group with --decode."
    more = "add rows, which need no label"
    if result["details"].get("is_budget_spent"):
        more = "raise --budget"
    return f"{more}, or loosen the limit. More labels would not settle the verdict."


def after_a_collapse(settings: Options, can_calibrate: bool, auc: float | None) -> str:
    """List the cures for a constant answer, likeliest first, without those already in use."""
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


def too_few_to_confirm(
    rows: int, smallest: float, limits: Limits, label_rows: Floats, held_out_share: float
) -> str:
    """Warn that the rows can confirm only the limit `smallest`, and say how many are needed.

    `held_out_share` is the share of the labelled rows that is held out.
    """
    needed = limits.rows_for_each_group(label_rows / label_rows.sum())
    fix = f"Each group needs about {roughly(needed)} rows, which need no label (--unlabelled)."
    if limits.gap != "dp_gap":
        fix = f"Each group needs about {roughly(needed / held_out_share)} labelled rows."
    if smallest <= _WIDEST_WORTH_ADVISING:
        fix += f" These rows can confirm a --max-gap of {math.ceil(100 * smallest) / 100:g}."
    return (
        f"The {rows:,} rows that can confirm a limit are too few for {limits.max_gap:g}, so expect "
        f"an undecided verdict. {fix}"
    )


def when_nothing_fits(settings: Record, details: Record) -> str:
    """Say what to change when no threshold of a search kept to the limits."""
    [best] = (point for point in details["tradeoff"] if point["chosen"])
    changes = ["looser limits", "a wider --answer-rate", "--drop for columns that tell the group"]
    if settings["method"] == "judge-plus":
        if not settings["max_features"]:
            changes.append("--max-features 6, which lets the search choose columns")
        changes += ["a larger --budget or --model"]
    return (
        "The search found nothing that fits the limits. Its best had a gap of "
        f"{100 * best['gap']:.1f} points and a balanced accuracy of {best['balanced_accuracy']:.0%} "
        f"on the training rows. Try {'; '.join(changes)}."
    )


def cautions(result: Mapping[str, Any]) -> list[str]:
    """Word what speaks against a run's classifier."""
    words = {"method": result["settings"]["method"], "share": COLLAPSED_SHARE}
    return [
        _CAUTIONS[finding["kind"]].format(**finding["figures"], **words)
        for finding in findings_of(result)
        if finding["kind"] in _CAUTIONS
    ]


def about_shortfalls(evaluation: Evaluation, noun: str) -> list[str]:
    """Say which groups and labels have too few rows. `noun` is what to call the rows."""
    sentences = []
    for shortfall in evaluation.shortfalls:
        figures = shortfall["figures"]
        counted = noun.removesuffix("s") if figures.get("rows") == 1 else noun
        sentences.append(_SHORTFALLS[shortfall["kind"]].format(**figures, noun=counted))
    return sentences
