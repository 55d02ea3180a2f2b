"""Six real tasks as plain tables, each cut into rows to tune on, to learn from and to test on.

The two of text are read from `reviews/` and `bios/` under $FAIRJUDGE_DATA.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.rows import load_split
from fairjudge.core.arrays import Ints

TASKS = ("reviews", "bios", "adult", "compas", "law_school", "acs_income")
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
    if name == "reviews":
        raw = read_texts("reviews/clothing_reviews_sample.csv.gz").dropna(subset="Review Text")
        raw = raw[raw["Review Text"].str.split().str.len() <= 50]
        rows = {
            "title": raw["Title"].fillna(""),
            "review": raw["Review Text"],
            "recommended": raw["Recommended IND"].map({0: "no", 1: "yes"}),
            "group": pd.cut(raw["Age"], [0, 34, 49, 200], labels=["young", "middle", "older"]),
        }
        return Task("recommended", "yes", 0.05, *_cut(pd.DataFrame(rows)))
    if name == "bios":
        raw = read_texts("bios/bios_sample.csv.gz").rename(columns={"gender": "group"})
        return Task("job", "surgeon", 1.0, *_cut(raw[["bio", "job", "group"]]))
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


def _cut(rows: pd.DataFrame) -> list[pd.DataFrame]:
    rows = rows.astype(str).sample(frac=1, random_state=0)
    return [part.reset_index(drop=True) for part in (rows[:400], rows[900:], rows[400:900])]
