"""Do the rows of `label-next.csv` teach more than random ones, where a class is 3% of the rows?

    python -m benchmarks.label_next

Each table is thinned to 10,000 rows with 300 of the rare class, and fitted without a language model.
A draw starts from 60 random labels, or as many as `fit` needs, and labels what each fit asks for. It
adds a line to recorded/label_next.csv, unless it is there. The picks were tuned on other draws, and
on training rows alone.
"""

import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.support.fitting import fitting
from benchmarks.support.tables import markdown, with_interval
from benchmarks.support.tasks import Task, first_labelled, load_task
from fairjudge.core.arrays import Ints
from fairjudge.fitting.label_next import remember_request, wanted_rows
from fairjudge.progress import quiet

RECORD = Path(__file__).parent / "recorded" / "label_next.csv"
FOLDER = Path("fairjudge-workspace/label-next")
_TASKS = ("adult", "acs_income")
_DRAWS = range(100, 115)
_SIZES = (200, 400)


def thinned(task: Task, draw: int) -> Task:
    rows = task.train.sample(frac=1, random_state=draw)
    is_rare = rows[task.label] == task.positive
    kept = pd.concat([rows[is_rare][:300], rows[~is_rare][:9700]])
    return replace(task, train=kept.sample(frac=1, random_state=draw, ignore_index=True))


def fit(task: Task, labelled: Ints, *, is_tested: bool, asks: bool) -> tuple[float, Ints]:
    """Give the balanced accuracy on the test rows, and the rows that the fit asks for."""
    accuracy, wanted = np.nan, []
    with quiet(), fitting(task, labelled, FOLDER, model=None) as on:
        selection = on.classifier()
        if is_tested:
            test = on.as_rows(task.test)
            accuracy = on.figures(on.answers(selection, test), test)["accuracy"]
        if asks:
            wanted = wanted_rows(on.job.method, on.problem, selection)
            rows = pl.DataFrame(wanted, ["row_id", "is_picked"], orient="row")
            remember_request(on.job.workspace.label_requests, on.table, rows)
    return accuracy, np.array([row for row, _ in wanted], np.int64)


def measure(task: Task) -> dict[str, float]:
    """Random rows get half as many labels again."""
    shutil.rmtree(FOLDER / "workspace" / "label-requests", ignore_errors=True)
    labels, order, found = task.train[task.label], np.arange(len(task.train)), {}
    for size in _SIZES:
        at_random = first_labelled(labels, order, size * 3 // 2)
        found[f"random_{size}"] = fit(task, at_random, is_tested=True, asks=False)[0]
    labelled = first_labelled(labels, order, 60)
    while len(labelled) <= _SIZES[-1]:
        size, is_last = len(labelled), len(labelled) == _SIZES[-1]
        accuracy, wanted = fit(task, labelled, is_tested=size in _SIZES, asks=not is_last)
        if size in _SIZES:
            found[f"asked_{size}"] = accuracy
        if is_last:
            break
        labelled = np.append(labelled, wanted)[: min(one for one in _SIZES if one > size)]
    return found


def table_of(lines: pd.DataFrame) -> str:
    rows = []
    for (name, same), size in product(lines.groupby("task"), _SIZES):
        asked, at_random = same[[f"asked_{size}", f"random_{size}"]].dropna().T.to_numpy()
        rows.append(
            {"Task": name, "Draws": len(asked), "Labels": size}
            | {"`label-next.csv`": f"{asked.mean():.3f}", "Random labels": size * 3 // 2}
            | {"Random": f"{at_random.mean():.3f}", "Difference": with_interval(asked - at_random)}
        )
    return markdown(rows)


def main() -> None:
    lines = pd.read_csv(RECORD).to_dict("records") if RECORD.exists() else []
    for name in _TASKS:
        task = load_task(name)
        for draw in _DRAWS:
            if not any((line["task"], line["draw"]) == (name, draw) for line in lines):
                lines.append({"task": name, "draw": draw} | measure(thinned(task, draw)))
                pd.DataFrame(lines).to_csv(RECORD, index=False, float_format="%.4g")
    print(table_of(pd.DataFrame(lines)))


if __name__ == "__main__":
    main()
