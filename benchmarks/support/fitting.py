"""What `fairjudge fit` does to a table, without the flow, and the result on unseen rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.support.tasks import Task
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.core.arrays import Ints
from fairjudge.core.fairness.metrics import count_metrics, tally
from fairjudge.core.rows import Rows
from fairjudge.fitting.job import Job
from fairjudge.model.file import Reading
from fairjudge.model.problem import Problem, Selection
from fairjudge.pipeline.ingest.stage import store_rows
from fairjudge.pipeline.plan.fit_defaults import with_fit_defaults
from fairjudge.pipeline.records import Data, RowsNote
from fairjudge.pipeline.select.problem import problem_for, setup_for
from fairjudge.pipeline.serialize.stage import store_texts
from fairjudge.settings import Settings
from fairjudge.settings.fit import FIT_DEFAULTS
from fairjudge.settings.parsing import parse
from fairjudge.table.new_rows import NewRows, filled
from fairjudge.tasks.opening import open_job


@dataclass(frozen=True)
class Fitting:
    task: Task
    job: Job
    data: Data
    problem: Problem

    def as_rows(self, frame: pd.DataFrame) -> Rows:
        """Spelled as `predict` would spell them."""
        note, shown = (
            self.job.workspace.read_note(self.data.rows, RowsNote),
            self.problem.row_format,
        )
        reader = NewRows(f"./{note.name}", note.reading or Reading(), shown.columns)
        cells = filled(reader.values(read_frame(frame))[0])
        values = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
        names, groups = np.unique(frame["group"], return_inverse=True)
        labels = (frame[self.task.label] == self.task.positive).to_numpy(np.int64)
        texts = [shown.text(row) for row in values]
        return Rows(np.arange(len(frame)), texts, labels, groups, list(names), lambda: values)

    def answers(self, selection: Selection, rows: Rows) -> Ints:
        return self.job.method.answers(self.problem, selection, rows)[0]

    def figures(self, answers: Ints, rows: Rows) -> dict[str, float]:
        shape = (len(rows.group_names), 2)
        found = count_metrics(tally(rows.groups, rows.labels, answers, shape))
        return {
            "accuracy": float(found["balanced_accuracy"]),
            "gap": float(found[self.problem.gap]),
        }


@contextmanager
def fitting(task: Task, labelled: Ints, folder: Path, **settings: Any) -> Iterator[Fitting]:
    """On the task's training rows, of which only those at `labelled` keep their label."""
    table, file = task.train.copy(), folder / "table.csv"
    table.loc[~table.index.isin(labelled), task.label] = None
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(file, index=False)
    given = {"source": str(file), "workspace": folder / "workspace", "max_gap": task.max_gap}
    given |= {"label": task.label, "positive": task.positive, "group": ["group"]}
    with open_job(parse(Settings, FIT_DEFAULTS | given | settings)) as opened:
        job = with_fit_defaults(opened)[0].changed(**settings)
        data = store_texts(job, store_rows(job))
        with problem_for(job, job.method, setup_for(job, data), data, "Fitting", 0) as (problem, _):
            yield Fitting(task, job, data, problem)


def labelling_order(task: Task, folder: Path, seed: int) -> Ints:
    """The training rows at random.

    It is the order in which a fit takes them, so fits to more and more labels share their prompts.
    """
    with fitting(task, np.arange(len(task.train)), folder, seed=seed, model=None) as every:
        order: Ints = every.problem.train.row_ids[every.problem.order]
    return order


def first_labelled(task: Task, order: Ints, count: int) -> Ints:
    """The first `count` rows, and more until each label has two, as `fit` asks."""
    labels = task.train[task.label].to_numpy()[order]
    enough = max(np.flatnonzero(labels == one)[1] + 1 for one in np.unique(labels))
    return order[: max(count, enough)]
