"""The tables of docs/evidence.md and the README's picture, from recorded/few_labels.csv.

python -m benchmarks.few_labels_tables
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.few_labels import ALL, RECORD
from benchmarks.support.tables import markdown

PICTURE = Path(__file__).parents[1] / "docs/images/learning-curve.png"
_TASKS = {
    "reviews": "Reviews",
    "bios": "Biographies",
    "adult": "Adult",
    "compas": "COMPAS",
    "law_school": "Law School",
    "acs_income": "ACS",
}
_RIVALS = ["prompt alone", "fair-logistic", "embeddings"]
_LINES = {
    "fit": ("fairjudge fit", "#1565c0", "-"),
    "prompt alone": ("the prompt alone", "#e08a00", "--"),
    "fair-logistic": ("a fair logistic regression", "#52606d", ":"),
}


def _mean(values: pd.Series) -> str:
    return f"{values.mean():.3f} ± {values.sem():.3f}"


def rivals_table(record: pd.DataFrame) -> str:
    """Each rival's balanced accuracy, with its gap in brackets."""
    rows = []
    for part in _TASKS:
        for (task, labels), cell in record[record["part"] == part].groupby(["task", "labels"]):
            of = dict(list(cell.groupby("method")))
            row = {
                "Task": _TASKS[task],
                "Labels": "all" if labels == ALL else f"{labels:,}",
                "Draws": len(of["fit"]),
                "`fit`": _mean(of["fit"]["accuracy"]),
                "Its gap": f"{of['fit']['gap'].mean():.3f}",
            }
            for rival in _RIVALS:
                row[rival] = f"{of[rival]['accuracy'].mean():.3f} ({of[rival]['gap'].mean():.2f})"
            rows.append(row)
    return markdown(rows)


def paired_table(record: pd.DataFrame, part: str) -> str:
    """Another way of working beside `fit`, on the same draws."""
    own = record[(record["method"] == "fit") & (record["part"] == record["task"])]
    pairs = record[record["part"] == part].merge(own, on=["task", "labels", "draw"])
    rows = [
        {
            "Task": _TASKS[task],
            "Labels": labels,
            "Draws": len(cell),
            cell["method_x"].iloc[0]: _mean(cell["accuracy_x"]),
            "Less `fit`": _mean(cell["accuracy_x"] - cell["accuracy_y"]),
        }
        for (task, labels), cell in pairs.groupby(["task", "labels"], sort=False)
    ]
    return markdown(rows) if rows else ""


def draw_curves(record: pd.DataFrame) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    titles = {"reviews": "Text: does a review recommend?", "adult": "A table: is an income high?"}
    for plot, (task, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        rows = record[record["part"] == task]
        for method, (name, colour, style) in _LINES.items():
            by_labels = rows[rows["method"] == method].groupby("labels")["accuracy"]
            mean, error = by_labels.mean(), by_labels.sem()
            ticks = ["all" if count == ALL else str(count) for count in mean.index]
            plot.plot(ticks, mean, style, marker="o", color=colour, label=name)
            plot.fill_between(ticks, mean - error, mean + error, color=colour, alpha=0.12, lw=0)
        plot.set(title=title, xlabel="Labelled rows", ylim=(0.5, 0.95))
        plot.spines[["top", "right"]].set_visible(False)
        plot.grid(axis="y", alpha=0.3)
    figure.axes[0].set_ylabel("Balanced accuracy on unseen rows")
    figure.axes[1].legend(frameon=False, loc="upper left")
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    recorded = pd.read_csv(RECORD)
    print(rivals_table(recorded))
    for other in ("setfit", "jury", "label-next"):
        print(paired_table(recorded, other))
    draw_curves(recorded)
