"""The tables of docs/evidence.md, from recorded/few_labels.csv.

python -m benchmarks.few_labels_tables
"""

import pandas as pd

from benchmarks.few_labels import ALL, RECORD
from benchmarks.support.tables import markdown

_TASKS = {"adult": "Adult"}
_RIVALS = ["regression alone", "prompt alone", "fair-logistic", "embeddings"]


def _mean(values: pd.Series) -> str:
    return f"{values.mean():.3f} ± {values.sem():.3f}"


def rivals_table(record: pd.DataFrame) -> str:
    """Each rival's balanced accuracy, with its gap in brackets."""
    rows = []
    for part in _TASKS:
        for task, labels in record[record["part"] == part].groupby(["task", "labels"]).groups:
            same = record[(record["task"] == task) & (record["labels"] == labels)]
            of = dict(list(same.groupby("method")))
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


if __name__ == "__main__":
    recorded = pd.read_csv(RECORD)
    print(rivals_table(recorded))
    for other in ("jury", "label-next"):
        print(paired_table(recorded, other))
