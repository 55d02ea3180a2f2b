"""`fit` and its rivals on unseen rows of Adult, from 32 labels to all.

    python -m benchmarks.few_labels [PART ...]

The parts are the tasks' names and `embeddings`. Each figure is added to
recorded/few_labels.csv, and one that is there already is not measured again: delete the file to
start afresh. `python -m benchmarks.few_labels_tables` gives the tables.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.support.fitting import fitting, labelling_order
from benchmarks.support.tasks import first_labelled, load_task
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import Rows
from fairjudge.model.logistic import FAIR_LOGISTIC
from fairjudge.model.problem import Problem

RECORD = Path(__file__).parent / "recorded" / "few_labels.csv"
FOLDER = Path("fairjudge-workspace/few-labels")
# The method was tuned with other seeds, and on other rows.
DRAWS = range(100, 105)
ALL = 10**6
_SIZES = (32, 128, ALL)
_TASKS = ("adult",)
_MOST_PROMPTED, _MOST_EMBEDDED = 500, 2000

Figures = Iterator[tuple[str, dict[str, float]]]
_task = cache(load_task)


@cache
def _order(name: str, draw: int) -> Ints:
    return labelling_order(_task(name), FOLDER, draw)


def labelled_rows(name: str, draw: int, count: int) -> Ints:
    task = _task(name)
    return first_labelled(task.train[task.label], _order(name, draw), count)


def with_rivals(name: str, draw: int, count: int) -> Figures:
    with fitting(_task(name), labelled_rows(name, draw, count), FOLDER, seed=draw) as on:
        test, whole = on.as_rows(on.task.test), on.job.method.select(on.problem)
        # Where only a rival asks the model, it answers a sample of the rows, a new one each draw.
        some = test.at(np.random.default_rng(draw).permutation(len(test))[:_MOST_PROMPTED])
        rivals = whole.parts | {"fair-logistic": FAIR_LOGISTIC.select(on.problem)}
        for title, selection in ({"fit": whole} | rivals).items():
            rows = some if selection.asks_model > whole.asks_model else test
            found = on.figures(on.answers(selection, rows), rows)
            yield title, found | {"asks_model": int(selection.asks_model)}


def with_embeddings(name: str, draw: int, count: int) -> Figures:
    with fitting(_task(name), labelled_rows(name, draw, count), FOLDER, seed=draw) as on:
        some = on.as_rows(on.task.test[:_MOST_EMBEDDED])
        yield "embeddings", on.figures(_from_embeddings(on.problem, some), some)


def _from_embeddings(problem: Problem, test: Rows) -> Ints:
    """A plain regression, held to no limit."""
    known = problem.train.at(problem.order[:_MOST_EMBEDDED])
    own, new = (problem.services.embed(problem.descriptions(r, blind=True)) for r in (known, test))
    answers: Ints = LogisticRegression(class_weight="balanced").fit(own, known.labels).predict(new)
    return answers


def cells(part: str) -> list[tuple[str, int, Callable[..., Figures]]]:
    """The task, the number of labels, and what measures it."""
    if part == "embeddings":
        return [(name, count, with_embeddings) for name in _TASKS for count in _SIZES]
    return [(part, count, with_rivals) for count in _SIZES]


def _is_recorded(key: dict[str, object]) -> bool:
    return RECORD.exists() and (pd.read_csv(RECORD)[list(key)] == pd.Series(key)).all(axis=1).any()


def record(key: dict[str, object], measure: Callable[[], Figures]) -> None:
    if _is_recorded(key):
        return
    rows = pd.DataFrame([key | {"method": title} | found for title, found in measure()])
    print(rows.round(3).to_string(header=False, index=False), flush=True)
    earlier = [pd.read_csv(RECORD)] if RECORD.exists() else []
    pd.concat([*earlier, rows]).to_csv(RECORD, index=False, float_format="%.4g")


if __name__ == "__main__":
    for part in sys.argv[1:] or [*_TASKS, "embeddings"]:
        for name, count, measure in cells(part):
            for draw in DRAWS:
                key = {"part": part, "task": name, "labels": count, "draw": draw}
                record(key, partial(measure, name, draw, count))
