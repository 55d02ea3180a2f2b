"""Made-up people with a known truth, and a blend's problem on them without any store."""

from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.folds import folds_of, lots_of
from fairjudge.core.prompts import PAPER_TEMPLATES, RowFormat
from fairjudge.core.rows import Rows
from fairjudge.model.problem import Problem
from fairjudge.settings import Options
from fairjudge.table.column import learn_from_rows
from tests.support import loans

COLUMNS = ("skill", "town", "noise")
FIT = loans.TASK | {
    "model": "python:tests.support.loans:model",
    "embedder": "python:tests.support.models:embed",
}


def with_few_labels(rows, labelled):
    """The loans table, with a label only in the rows at `labelled`."""
    kept = set(labelled)
    return loans.with_column("approved", lambda n, row: row[-1] if n in kept else "", rows)


def people(count, seed, groups=2):
    """The town tells the group, and with the skill it tells the label."""
    rng = np.random.default_rng(seed)
    group, (skill, noise) = rng.integers(groups, size=count), rng.normal(size=(2, count))
    town = np.where(rng.random(count) < 0.8, group, rng.integers(groups, size=count))
    labels = (2 * skill + 1.5 * (town == 0) - 1 + rng.logistic(size=count) > 0).astype(int)
    values = [
        {"skill": f"{a:.2f}", "town": f"t{b}", "noise": f"{c:.2f}"}
        for a, b, c in zip(skill, town, noise, strict=True)
    ]
    texts, names = [ROW_FORMAT.text(row) for row in values], [f"g{g}" for g in range(groups)]
    return Rows(np.arange(count), texts, labels, group, names, lambda: values)


ROW_FORMAT = RowFormat(COLUMNS, COLUMNS, PAPER_TEMPLATES["adult"])


@dataclass
class Services:
    """`score` takes prompts, and gives each one's log-probabilities."""

    score: object = None
    layer_count = 0
    embed = None

    @property
    def has_model(self):
        return self.score is not None


def problem(train, others, score=None, **settings):
    """Half of the `others` are spare rows, and half would confirm."""
    spare, unlabelled = map(others.at, np.array_split(np.arange(len(others)), 2))
    contents = [
        f"{train.group_names[g]}\x1f{text}"
        for g, text in zip(train.groups, train.texts, strict=True)
    ]
    order = np.argsort(lots_of(contents, "order"))
    marks = {"turn": np.argsort(order), "fold": folds_of(train.labels, order)}
    marks["is_picked"] = np.zeros(len(train), bool)
    return Problem(
        Options(**settings),
        ROW_FORMAT,
        replace(train, marks=marks),
        train.at(np.arange(0)),
        stand_ins={name: {"group": name} for name in train.group_names},
        privileged=0,
        spare=spare,
        unlabelled=unlabelled,
        is_cross_validated=True,
        columns=learn_from_rows([*train.features(), *others.features()], COLUMNS),
        services=Services(score),
    )
