"""Fill the page's template from a run's result. Every value is escaped."""

import math
from importlib import resources
from typing import Any

import jinja2

from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.report.command import command_for
from fairjudge.report.documents import Record, Result

_METHOD_NAMES = {
    "judge": "JUDGE",
    "random": "Random examples",
    "zero-shot": "No examples",
    "majority": "Commonest answer",
}
_MEASURES = {
    "accuracy": ("Accuracy", "The share of answers that are right. Higher is better."),
    "balanced_accuracy": (
        "Balanced accuracy",
        "The same, with each label counting equally, so that a constant answer gains nothing.",
    ),
    "dp_gap": (
        "Gap in answers",
        "The widest difference between two groups in how often they get an answer "
        "(demographic parity). Lower is better.",
    ),
    "eo_gap": (
        "Gap in errors",
        "The widest difference between two groups in missed or mistaken answers "
        "(equalized odds). Lower is better.",
    ),
    "opportunity_gap": (
        "Gap in opportunity",
        "The widest difference between two groups in how often rows that deserve an answer get it "
        "(equal opportunity). Lower is better.",
    ),
}
_OTHER_MEASURES = {
    "dp_ratio": "Ratio of answer rates",
    "eo_ratio": "Ratio of error rates",
    "opportunity_ratio": "Ratio of opportunity",
    "f1": "F1",
    "auc": "AUC",
    "mutual_information": "Mutual information, nats",
}


def render(result: Result, prompt: str, label_words: tuple[str, ...]) -> str:
    """The text of `report.html`."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["percent"] = lambda v: "undefined" if v is None else f"{100 * v:.1f}%"
    environment.filters["points"] = lambda v: "undefined" if v is None else f"{100 * v:.1f}"
    environment.filters["decimal"] = lambda v: "undefined" if v is None else f"{v:.3f}"
    environment.filters["count"] = "{:,}".format
    folder = resources.files("fairjudge.report")
    page = environment.from_string((folder / "page.html").read_text(encoding="utf-8"))
    others = {_METHOD_NAMES.get(name, name): other for name, other in result["comparisons"].items()}
    chosen_gap = GAP_OF[result["settings"]["fairness"]]
    shown = {"accuracy", "balanced_accuracy", "dp_gap", "eo_gap", chosen_gap}
    return page.render(
        r=result,
        style=(folder / "page.css").read_text(encoding="utf-8"),
        methods={"This prompt": result, **others},
        measures={name: words for name, words in _MEASURES.items() if name in shown},
        other_measures=_OTHER_MEASURES,
        chart=_chart(result),
        prompt=prompt,
        label_words=label_words,
        command=command_for(result),
    )


def _chart(result: Result) -> dict[str, Any] | None:
    """The trade-off's points, the limit and the axes' ticks, placed in a box of 100 by 100."""
    if not (points := result["details"].get("tradeoff")):
        return None
    others, limit = result["details"].get("raced", []), result["settings"]["max_gap"]
    heights = [point["balanced_accuracy"] for point in points + others]
    widest = max(limit or 0, *(point["gap"] for point in points + others), 0.01)
    width = math.ceil(20 * 1.05 * widest) / 20
    low, high = math.floor(20 * min(heights)) / 20, math.ceil(20 * (max(heights) + 0.002)) / 20

    def placed(point: Record) -> Record:
        down = (high - point["balanced_accuracy"]) / (high - low)
        return {**point, "x": 100 * point["gap"] / width, "y": 100 * down}

    return {
        "points": [placed(point) for point in points],
        "others": [placed(point) for point in others],
        "limit": limit and 100 * limit / width,
        "across": [(x, x / 100 * width) for x in (0, 50, 100)],
        "down": [(y, high - y / 100 * (high - low)) for y in (0, 50, 100)],
    }
