"""The paper's tasks as plain tables, each cut into rows to tune on, to learn from and to test on."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.rows import load_split
from fairjudge.core.arrays import Ints

TASKS = ("adult", "compas", "law_school", "acs_income")
_PAST_LABELS = {
    "adult": ("Income", "low", "high"),
    "acs_income": ("Income", "low", "high"),
    "compas": ("Reoffended", "no", "yes"),
    "law_school": ("Bar exam", "fail", "pass"),
}
_SENSITIVE = ["Race", "Gender", "Sex", "Native Country", "Place of Birth", "Year of Birth"]
_MOST_TRAINING_ROWS = 30_000


@dataclass(frozen=True)
class Task:
    """Each frame has the `columns`, the `label` and `group`."""

    label: str
    positive: str
    max_gap: float
    tuning: pd.DataFrame
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def columns(self) -> list[str]:
        return [name for name in self.train.columns if name not in (self.label, "group")]


def load_task(name: str) -> Task:
    label, *words = _PAST_LABELS[name]
    parts = []
    for split, size in (("validation", 3000), ("train", _MOST_TRAINING_ROWS), ("test", 6000)):
        found = load_split(name, split, size)
        frame = pd.DataFrame(found.features).drop(columns=_SENSITIVE, errors="ignore")
        frame[label], frame["group"] = np.take(words, found.labels), found.groups.astype(str)
        parts.append(frame.sample(frac=1, random_state=0, ignore_index=True))
    return Task(label, words[1], 0.05, *parts)


def first_labelled(labels: pd.Series, order: Ints, count: int) -> Ints:
    """Take the first `count` rows, and more until each label has two, as `fit` asks."""
    in_order = labels.to_numpy()[order]
    enough = max(np.flatnonzero(in_order == label)[1] + 1 for label in np.unique(in_order))
    return order[: max(count, enough)]


def read_texts(file: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["FAIRJUDGE_DATA"], file))
