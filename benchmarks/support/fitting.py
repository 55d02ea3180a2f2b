"""What `fairjudge fit` does to a table, without the flow, and the result on unseen rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.support.tasks import Task
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Ints
from fairjudge.core.fairness.metrics import count_metrics, tally
from fairjudge.core.rows import Rows
from fairjudge.fitting.defaults import with_fit_defaults
from fairjudge.fitting.ingesting import History, make_table
from fairjudge.fitting.job import Job
from fairjudge.fitting.selecting import embed, problem_for, shortlist, texts_to_embed
from fairjudge.fitting.serializing import setup_for, with_texts
from fairjudge.model.problem import Problem, Selection
from fairjudge.settings import Settings
from fairjudge.settings.declaring import parse
from fairjudge.table.column import EMPTY
from fairjudge.table.table import Table

_MODELS = OpenModels(["."])


@dataclass(frozen=True)
class Fitting:
    task: Task
    job: Job
    table: Table
    problem: Problem

    def as_rows(self, frame: pd.DataFrame) -> Rows:
        """Spelled as `predict` would spell them."""
        shown = self.problem.row_format
        cells = frame.rename(columns=str.lower)[list(shown.columns)]
        values = cells.map(str.strip).replace("", EMPTY).to_dict("records")
        names, groups = np.unique(frame["group"], return_inverse=True)
        labels = (frame[self.task.label] == self.task.positive).to_numpy(np.int64)
        texts = [shown.text(row) for row in values]
        return Rows(np.arange(len(frame)), texts, labels, groups, list(names), lambda: values)

    def classifier(self) -> Selection:
        """Fit it as a fold would, without the alternatives that only the report shows."""
        assert self.job.method.select_in_folds
        return self.job.method.select_in_folds(self.problem, [self.problem.order])[0]

    def answers(self, selection: Selection, rows: Rows) -> Ints:
        return self.job.method.answers(self.problem, selection, rows)[0]

    def figures(self, answers: Ints, rows: Rows) -> dict[str, float]:
        shape = (len(rows.group_names), 2)
        found = count_metrics(tally(rows.groups, rows.labels, answers, shape))
        return {
            "accuracy": float(found["balanced_accuracy"]),
            "gap": float(found[self.problem.gap]),
        }


def job_for(task: Task, labelled: Ints, folder: Path, **settings: Any) -> Job:
    """A fit to the task's training rows, of which only those at `labelled` keep their label."""
    table, file = task.train.copy(), folder / "table.csv"
    table.loc[~table.index.isin(labelled), task.label] = None
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(file, index=False)
    given = {"source": str(file), "defaults": "fit", "max_gap": task.max_gap}
    given |= {"label": task.label, "positive": task.positive, "group": ["group"]}
    cache = Workspace(folder / "workspace")
    return Job(parse(Settings, given | settings), _MODELS, cache)


@contextmanager
def fitting(task: Task, labelled: Ints, folder: Path, **settings: Any) -> Iterator[Fitting]:
    """That fit, as far as the step at which it selects."""
    job = job_for(task, labelled, folder, **settings)
    table = make_table(job.settings, History())
    job = with_fit_defaults(job, table.facts)
    table = with_texts(job, table)
    setup = setup_for(job, table)
    vectors = embed(job, texts_to_embed(job.method, setup))
    jury, candidates = shortlist(job, job.method, setup, vectors)
    with problem_for(job, job.method, setup, "Fitting", 0) as (problem, _):
        yield Fitting(task, job, table, replace(problem, jury=jury, candidates=candidates))


def labelling_order(task: Task, folder: Path, seed: int) -> Ints:
    """The training rows at random.

    It is the order in which a fit takes them, so fits to more and more labels share their prompts.
    """
    job = job_for(task, np.arange(len(task.train)), folder, seed=seed, model=None)
    setup = setup_for(job, with_texts(job, make_table(job.settings, History())))
    return setup.train.row_ids[setup.order]
