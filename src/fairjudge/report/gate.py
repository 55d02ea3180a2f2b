"""The gate's decision, in words."""

from collections.abc import Mapping
from typing import Any

from fairjudge.documents import Finding, Result
from fairjudge.report.limits import limits_in_words

_BETTER = "The challenger's {measure} of {new:.4f} is {side} the champion's {old:.4f}"
_REASONS = {
    "cannot_judge": "The held-out rows lack a group or a label, so nothing can be judged.",
    "challenger_collapsed": "The challenger has collapsed: it gives nearly every row one answer.",
    "challenger_outside_limit": "The challenger's {limit}",
    "ruled_out": "The challenger's own report rules it out. {headline}",
    "no_champion": "There was no champion.",
    "champion_collapsed": "The champion has collapsed on the current rows.",
    "champion_over_limit": "The champion clearly breaks the limit. {breach}",
    "better": _BETTER + ".",
    "barely_better": _BETTER + ", but by no more than min_gain, {min_gain:g}.",
    "no_better": "The challenger's {measure} of {new:.4f} is not {side} the champion's {old:.4f}.",
}


def reason_for(
    decision: Finding, challenger: Result, champion: Mapping[str, Any] | None, is_within_noise: bool
) -> str:
    """Word the gate's `decision` between a challenger and the champion, if there is one."""
    figures = decision["figures"]
    limit = ""
    if check := challenger["confirmation"]:
        limit = f"{limits_in_words(check)}: {check['verdict']}. {check['reason']}"
    reason = _REASONS[decision["kind"]].format(
        **figures,
        limit=limit,
        headline=challenger["verdict"]["headline"],
        breach=champion and champion.get("reason"),
    )
    if is_within_noise and figures.get("measure") == "balanced accuracy":
        reason += " That difference is within noise."
    return reason
