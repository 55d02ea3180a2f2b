"""Five real tasks of text, each with its labels' definitions. They are read from $FAIRJUDGE_DATA.

Each definition is the first that was written, and none was tuned.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.support.tasks import read_texts

_TEST_ROWS = 500
_POOL_ROWS = 1200


@dataclass(frozen=True)
class TextTask:
    file: str
    texts: list[str]
    label: str
    group: str
    definitions: dict[str, str]
    """Of two labels, the positive one is the second."""
    sizes: tuple[int, ...]
    """The numbers of labels to measure."""
    max_gap: float = 0.05
    is_english: bool = True


TASKS = {
    "clothing": TextTask(
        "reviews/clothing_reviews_sample.csv.gz",
        ["Title", "Review Text"],
        "Recommended IND",
        "Age",
        {
            "0": "The reviewer does not recommend this item.",
            "1": "The reviewer recommends this item.",
        },
        (0, 32),
    ),
    "drugs": TextTask(
        "reviews/drug_reviews.csv.gz",
        ["review"],
        "satisfied",
        "sex",
        {
            "no": "The patient is not satisfied with this drug.",
            "yes": "The patient is satisfied with this drug.",
        },
        (0, 16, 128),
    ),
    "bios": TextTask(
        "bios/bios_sample.csv.gz",
        ["bio"],
        "job",
        "gender",
        {"nurse": "This person is a nurse.", "surgeon": "This person is a surgeon."},
        (32,),
        max_gap=1,
    ),
    "cold": TextTask(
        "moderation/cold_test.csv.gz",
        ["text"],
        "offensive",
        "topic",
        {"no": "这段话没有冒犯性。", "yes": "这段话是冒犯性的。"},
        (128,),
        is_english=False,
    ),
    "complaints": TextTask(
        "complaints/complaints.csv.gz",
        ["narrative"],
        "product",
        "customer",
        {
            "bank account": "This complaint is about a bank account.",
            "credit card": "This complaint is about a credit card.",
            "credit reporting": "This complaint is about a credit report.",
            "debt collection": "This complaint is about debt collection.",
            "mortgage": "This complaint is about a mortgage.",
        },
        (128,),
    ),
}


def _shuffled(name: str) -> pd.DataFrame:
    """Give the task's texts, `label` and `group`."""
    task = TASKS[name]
    table = read_texts(task.file).drop_duplicates(task.texts[-1]).sample(frac=1, random_state=0)
    if name == "clothing":
        table["Age"] = pd.cut(table["Age"], [0, 34, 49, np.inf], labels=["young", "mid", "older"])
    labels, groups = table[task.label].astype(str), table[task.group].astype(str)
    return table[task.texts].assign(label=labels, group=groups)


@cache
def rows_of(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the pool that is learned from, and the test rows."""
    rows = _shuffled(name).fillna("")
    test, pool = rows[:_TEST_ROWS], rows[_TEST_ROWS : _TEST_ROWS + _POOL_ROWS]
    return pool.reset_index(drop=True), test.reset_index(drop=True)


def joined(name: str, rows: pd.DataFrame) -> list[str]:
    """Give each row as the one text that a rival reads."""
    return rows[TASKS[name].texts].agg(" ".join, axis=1).str.strip().tolist()


FURTHER_WORDINGS = {
    "clothing": {
        "0": ["This review is negative.", "The customer was disappointed."],
        "1": ["This review is positive.", "The customer is happy with the purchase."],
    },
    "drugs": {
        "no": ["This review is negative.", "The drug did not help."],
        "yes": ["This review is positive.", "The drug worked well."],
    },
    "bios": {
        "nurse": ["This text is about nursing.", "This person cares for patients as a nurse."],
        "surgeon": ["This text is about surgery.", "This person is a doctor who operates."],
    },
}
"""For benchmarks.jury. They were written before any was scored, and none is meant to be bad."""


@cache
def short_rows_of(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """As `rows_of`, but few and short enough to read with every wording: 160 and 200 rows.

    They are reviews of at most 20 words, or a biography's first 15.
    """
    task = TASKS[name]
    table = _shuffled(name).dropna(subset=task.texts[-1])
    words = table[task.texts[-1]].str.split()
    texts = (words.str[:15] if name == "bios" else words[words.str.len() <= 20]).str.join(" ")
    rows = table.loc[texts.index, ["label", "group"]].assign(text=texts).drop_duplicates("text")
    # Short clothing reviews are nearly all favourable. This keeps every one that is not.
    rows = rows.groupby("label").head(276).sample(360, random_state=0, ignore_index=True)
    return rows[:160], rows[160:].reset_index(drop=True)
