"""A table of docs/evidence.md, from recorded/few_labels.csv.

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


if __name__ == "__main__":
    print(rivals_table(pd.read_csv(RECORD)))
