"""Where the points of the report's charts lie, in a box of 100 by 100."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from fairjudge.documents import Record
from fairjudge.report.summary import with_interval

_MOST_TICKS = 7


def rivals(methods: Mapping[str, Record], gap: str, limit: float | None) -> Record | None:
    """Place each method by its gap and its balanced accuracy."""
    points = [
        {"name": name, **method["metrics"], "gap": method["metrics"][gap]}
        for name, method in methods.items()
    ]
    return _accuracy_against_gap(points, limit)


def frontier(details: Record, limit: float | None) -> Record | None:
    """Place the points of the frontier, a `line` through them, and any other prompts that raced."""
    raced = [point | {"is_other": True} for point in details.get("raced", [])]
    chosen_first = sorted(details.get("tradeoff", []), key=lambda point: not point["chosen"])
    chart = _accuracy_against_gap([*chosen_first, *raced], limit)
    if not chart:
        return None
    line = [point for point in chart["points"] if "is_other" not in point]
    return chart | {"line": sorted(line, key=lambda point: point["gap"])}


def learning_curve(points: Sequence[Record]) -> Record | None:
    """Space the points evenly, because each has twice the `labels` of the one before."""
    if len(points) < 2:
        return None
    evenly = [point | {"gap": place} for place, point in enumerate(points)]
    return _accuracy_against_gap(evenly, None)


def _accuracy_against_gap(points: Sequence[Record], limit: float | None) -> Record | None:
    """Place points that have a `gap` and a `balanced_accuracy`, the limit, and the axes' ticks."""
    points = [point for point in points if None not in (point["gap"], point["balanced_accuracy"])]
    if not points:
        return None
    limit = limit if limit and limit < 1 else 0
    width = _round_up(1.05 * max(limit, *(point["gap"] for point in points), 0.01))
    accuracies = [point["balanced_accuracy"] for point in points]
    top = min(_round_up(max(accuracies) + 0.002), 1)
    height = max(_round_up(top - min(accuracies) + 0.002), 0.04)
    return {
        "points": [
            point | {"x": 100 * point["gap"] / width, "y": 100 * (top - accuracy) / height}
            for point, accuracy in zip(points, accuracies, strict=True)
        ],
        "limit": 100 * limit / width,
        "across": [(x, x / 100 * width) for x in (0, 50, 100)],
        "down": [(y, top - y / 100 * height) for y in (0, 50, 100)],
    }


def _round_up(share: float) -> float:
    """Round to an even percentage, so that the tick halfway is a whole one."""
    return math.ceil(50 * share) / 50


def by_segment(segments: Sequence[Mapping[str, Any]], groups: Sequence[Record]) -> Record:
    """Draw a line for each group, through its selection rate in each segment that has its rows."""
    places = [100 * (number + 0.5) / len(segments) for number in range(len(segments))]
    lines: dict[str, list[Record]] = {group["group"]: [] for group in groups}
    for x, segment in zip(places, segments, strict=True):
        for row in segment["groups"]:
            if row["label"] == groups[0]["label"]:
                lines[row["group"]].append(with_interval(row) | {"x": x})
    top = _round_up(max(point["high"] for line in lines.values() for point in line))
    ticks = [(x, segment["segment"]) for x, segment in zip(places, segments, strict=True)]
    return {"lines": lines, "top": top, "across": ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]}


def by_cutoff(points: Sequence[Record]) -> Record | None:
    """Draw a line for each grouping, through its lowest impact ratio at each cut-off."""
    cutoffs = list(dict.fromkeys(point["cutoff"] for point in points))
    if len(cutoffs) < 2:
        return None
    places = {cutoff: 100 * place / (len(cutoffs) - 1) for place, cutoff in enumerate(cutoffs)}
    lines: dict[str, list[Record]] = {}
    for point in points:
        if point["impact_ratio"] is not None:
            lines.setdefault(point["column"], []).append(point | {"x": places[point["cutoff"]]})
    return {"lines": lines, "across": places}
