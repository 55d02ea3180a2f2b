"""A study's plots: `bars` as in Figures 3, 5 and 11, `lines` as in 4 and 10, `tradeoff` as in 12."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from fairjudge.report.study_tables import METRICS, Table

_Rows = list[dict[str, Any]]
_BLUE, _GREY = "#1f5fbf", "#8a94a3"
# Dollar signs in users' names would otherwise be read as formulas.
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw(table: Table, model: str) -> Figure:
    """One model's rows of a table, in the table's kind of plot."""
    majority, rows = table.rows[0], [row for row in table.rows if row["model"] == model]
    with rc_context(_STYLE):
        figure = _KINDS[table.plot](rows, majority)
        figure.suptitle(f"{table.caption}. {model}. Mean and SD over seeds.")
        figure.draw_without_rendering()  # Ticks are made now, while the style holds.
    return figure


def _values(rows: _Rows, name: str) -> Any:
    return np.array([row[name] for row in rows], float)


def _sd(rows: _Rows, metric: str) -> Any:
    return np.nan_to_num(_values(rows, f"{metric}_sd"))


def _marked(row: dict[str, Any], name: str) -> str:
    return f"{name} ({row['collapsed_seeds']} collapsed)" if row["collapsed_seeds"] else name


def _bars(rows: _Rows, majority: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(12, 1.5 + 0.3 * len(rows)), layout="constrained")
    panels, places = figure.subplots(1, len(METRICS), sharey=True), np.arange(len(rows))
    colours = [_GREY if row["collapsed_seeds"] == row["seeds"] else _BLUE for row in rows]
    for panel, (metric, title) in zip(panels, METRICS.items(), strict=True):
        panel.barh(places, _values(rows, metric), xerr=_sd(rows, metric), color=colours)
        panel.set(title=title, xlim=(0, None))
        panel.locator_params(axis="x", nbins=4)
        if majority[metric]:
            panel.axvline(majority[metric], color="black", linestyle="--", linewidth=1)
    panels[0].set_yticks(places, [_marked(row, row["method"]) for row in rows])
    panels[0].set_xlabel("dashed: always the majority class")
    panels[0].invert_yaxis()
    return figure


def _families(rows: _Rows) -> dict[str, _Rows]:
    names = dict.fromkeys(row["family"] for row in rows)
    return {name: [row for row in rows if row["family"] == name] for name in names}


def _lines(rows: _Rows, majority: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(14, 3.4), layout="constrained")
    panels = figure.subplots(1, len(METRICS))
    ticks = list(dict.fromkeys(row["value"] for row in rows))
    for panel, (metric, title) in zip(panels, METRICS.items(), strict=True):
        for name, own in _families(rows).items():
            places = [ticks.index(row["value"]) for row in own]
            panel.errorbar(places, _values(own, metric), _sd(own, metric), marker="o", label=name)
        if majority[metric]:
            panel.axhline(majority[metric], color="black", linestyle="--", label="majority class")
        panel.set_xticks(range(len(ticks)), ticks, fontsize=8)
        panel.set(title=title, xlabel=rows[0]["setting"])
    panels[0].legend(frameon=False)
    return figure


def _tradeoff(rows: _Rows, majority: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(12, 4.8), layout="constrained")
    panels = figure.subplots(1, 2)
    for panel, metric in zip(panels, ("accuracy", "balanced_accuracy"), strict=True):
        for name, own in _families(rows).items():
            gaps, heights = _values(own, "dp_gap"), _values(own, metric)
            label = f"{name} ({own[0]['setting']})" if own[0]["setting"] else name
            errors = _sd(own, metric), _sd(own, "dp_gap")
            panel.errorbar(gaps, heights, *errors, fmt="o", elinewidth=0.5, label=label)
            for row, *point in zip(own, gaps, heights, strict=True):
                panel.annotate(row["value"], point, xytext=(4, 4), textcoords="offset points")
        panel.plot(0, majority[metric], "kx", label="majority class")
        panel.set(xlabel=METRICS["dp_gap"], ylabel=METRICS[metric])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


_KINDS: dict[str, Callable[[_Rows, dict[str, Any]], Figure]] = {
    "bars": _bars,
    "lines": _lines,
    "tradeoff": _tradeoff,
}
