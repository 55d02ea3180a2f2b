"""Whether a new classifier should replace the live one, given both on the same held-out rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairjudge.core.arrays import Floats
from fairjudge.documents import Finding
from fairjudge.verdicts.findings import BAD, GOOD, finding, first_of
from fairjudge.verdicts.judging import MERIT_OPEN, UNUSABLE
from fairjudge.verdicts.limits import MET, NOT_MET


def decide(
    challenger: Mapping[str, Any],
    champion: Mapping[str, Any] | None,
    omega: float,
    min_gain: float = 0,
    findings: Sequence[Finding] = (),
) -> Finding:
    """It is good if the challenger passes. The `findings` of its own run may veto, but never choose.

    Under a limit, better means a higher balanced accuracy, or that the champion clearly breaks it.
    Without one, it means a higher (1 - ω) · balanced accuracy - ω · gap. Higher is by over `min_gain`.
    Where the task prices a miss, a lower `expected_cost` takes the place of both measures.
    """
    if challenger["gap"] is None or challenger["balanced_accuracy"] is None:
        return finding("cannot_judge", BAD)
    if challenger["collapsed"]:
        return finding("challenger_collapsed", BAD)
    if challenger.get("verdict", MET) != MET:
        return finding("challenger_outside_limit", BAD)
    decision = _against(challenger, champion, omega, min_gain)
    if decision["severity"] == GOOD and first_of(findings, *UNUSABLE, *MERIT_OPEN, "labels_unlike"):
        return finding("ruled_out", BAD)
    return decision


def _against(
    challenger: Mapping[str, Any], champion: Mapping[str, Any] | None, omega: float, min_gain: float
) -> Finding:
    if champion is None:
        return finding("no_champion", GOOD)
    if champion["collapsed"]:
        return finding("champion_collapsed", GOOD)
    if champion.get("verdict") == NOT_MET:
        return finding("champion_over_limit", GOOD)
    if "expected_cost" in challenger:
        new, old = challenger["expected_cost"], champion["expected_cost"]
        costs = {"measure": "expected cost", "side": "below", "new": new, "old": old}
        return _by_gain(old - new, min_gain, costs)
    measure, weight = ("balanced accuracy", 0) if "max_gap" in challenger else ("score", omega)
    new, old = (
        (1 - weight) * (side["balanced_accuracy"] or 0) - weight * (side["gap"] or 0)
        for side in (challenger, champion)
    )
    figures = {"measure": measure, "side": "above", "new": new, "old": old}
    return _by_gain(new - old, min_gain, figures)


def _by_gain(gain: float, min_gain: float, figures: Mapping[str, Any]) -> Finding:
    if gain > min_gain:
        return finding("better", GOOD, **figures)
    return finding("barely_better" if gain > 0 else "no_better", BAD, **figures, min_gain=min_gain)


def expected_cost(counts: Floats, miss_cost: float) -> float:
    """Give the cost of a labelled row on average, where a wrong positive answer costs 1."""
    confusion = counts.sum(axis=0)
    wrong = confusion.sum(axis=1) - confusion.diagonal()
    return float(wrong @ [1, miss_cost] / (confusion.sum() or 1))
