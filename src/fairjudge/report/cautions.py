"""The warnings that findings call for."""

from collections.abc import Mapping
from typing import Any

from fairjudge.verdicts.evaluation import COLLAPSED_SHARE, Evaluation
from fairjudge.verdicts.judging import findings_of

_CAUTIONS = {
    "collapsed": "The predictions of {method} have collapsed: at least {share:.0%} are one label. A "
    "constant answer has no gap, but that is not fairness.",
    "below_majority": "{method} is no more accurate ({accuracy:.3f}) than always giving the majority "
    "answer ({majority:.3f}).",
    "guessing": "The balanced accuracy of {method} is not clearly above chance.",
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
