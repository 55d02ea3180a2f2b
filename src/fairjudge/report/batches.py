"""The plot of a task's batches: the gap and the drift over time."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from fairjudge.documents import Record
from fairjudge.verdicts.drift import BROKEN_FEED, LEAST_DRIFT, LIMIT_BROKEN


def draw_batches(name: str, batches: Sequence[Record]) -> Any:
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.figure import Figure

    times = np.array([datetime.fromisoformat(batch["when"]) for batch in batches])

    def values(key: str) -> Any:
        return np.array([batch[key] for batch in batches], float)

    figure = Figure(figsize=(9, 5), layout="constrained")
    gaps, drifts = figure.subplots(2, sharex=True)
    gaps.vlines(times, values("low"), values("high"), color="#b9cdee", label="95% interval")
    gaps.plot(times, values("gap"), ".-", color="#1f5fbf", label="gap")
    gaps.plot(times, values("max_gap"), "k--", marker="_", linewidth=1, label="limit")
    gaps.set(title=f"The batches of {name}", ylabel="Gap in selection rates")

    columns = np.array([max(batch["drift"].values(), default=None) for batch in batches], float)
    drifts.plot(times, columns, ".-", color="#8a94a3", label="the column that moved most")
    drifts.plot(times, values("score_drift"), ".-", color="#1f5fbf", label="the scores")
    drifts.axhline(LEAST_DRIFT, color="black", linestyle="--", linewidth=1, label="least drift")
    drifts.set(ylabel="Share of the rows that moved", xlabel="UTC")
    dates = ConciseDateFormatter(drifts.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
    drifts.xaxis.set_major_formatter(dates)

    for panel, alarm in ((gaps, LIMIT_BROKEN), (drifts, BROKEN_FEED)):
        alarms = [when for when, b in zip(times, batches, strict=True) if b["outcome"] == alarm]
        if alarms:
            top = panel.get_xaxis_transform()
            panel.plot(alarms, [1] * len(alarms), "rv", transform=top, clip_on=False, label=alarm)
        panel.set_ylim(bottom=0)
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure
