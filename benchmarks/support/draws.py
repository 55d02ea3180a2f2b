"""The tasks of `benchmarks.scorecards`, and the training and test rows of each draw."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.rows import cleaned_rows
from benchmarks.support.tasks import first_labelled, read_texts
from fairjudge.connectors.datasets.built_in import DATASETS

WORKSPACE = Path("fairjudge-workspace/scorecards")
"""It stores the embeddings, so that each text is embedded once."""
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
"""All contenders read the biographies with it."""
REPORTED_DRAWS = range(100, 105)

_OTHER_SPOUSE = {"Husband": "Wife", "Wife": "Husband"}
_OTHER_PRONOUN = {
    "he": "she",
    "she": "he",
    "him": "her",
    "his": "her",
    "her": "his",
    "hers": "his",
    "himself": "herself",
    "herself": "himself",
}
_NEUTRAL_PRONOUN = {
    **dict.fromkeys(["he", "she"], "they"),
    **dict.fromkeys(["him", "his", "her", "hers"], "their"),
    **dict.fromkeys(["himself", "herself"], "themselves"),
}
_PRONOUN = re.compile(rf"\b({'|'.join(_OTHER_PRONOUN)})\b", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    source: str
    training_rows: int
    labels: int | None
    """None stands for all."""
    fairness: str = "demographic-parity"
    max_gap: float = 0.05


TASKS = {
    "adult-32": Task("adult", 24_000, 32),
    "adult-all": Task("adult", 24_000, None),
    "bios-128": Task("bios", 2000, 128, "equal-opportunity", 0.1),
    "bios-all": Task("bios", 2000, None, "equal-opportunity", 0.1),
    "compas-128": Task("compas", 4000, 128),
    "compas-all": Task("compas", 4000, None),
    "law_school-128": Task("law_school", 12_000, 128),
    "law_school-all": Task("law_school", 12_000, None),
    "acs_income-128": Task("acs_income", 20_000, 128),
    "acs_income-all": Task("acs_income", 20_000, None),
}


@dataclass(frozen=True)
class Rows:
    features: pd.DataFrame
    """They do not include the group."""
    groups: pd.Series
    labels: pd.Series
    """Each is 0 or 1, or NaN where a training row has no label."""

    def at(self, positions: np.ndarray) -> "Rows":
        parts = (self.features, self.groups, self.labels)
        return Rows(*(part.iloc[positions].reset_index(drop=True) for part in parts))

    @property
    def labelled(self) -> "Rows":
        rows = self.at(np.flatnonzero(self.labels.notna()))
        return Rows(rows.features, rows.groups, rows.labels.astype(int))


def draw_rows(task: Task, draw: int) -> tuple[Rows, Rows]:
    """Split the rows at random into training rows, of which some keep their label, and test rows.

    Adult has a test file of its own. Only the reported draws see it, and they learn from the whole
    training file. The other draws split the training file.
    """
    rows, is_in_test_file = _read(task.source)
    shuffled = np.random.default_rng(draw).permutation(np.flatnonzero(~is_in_test_file))
    if is_in_test_file.any() and draw in REPORTED_DRAWS:
        train = rows.at(shuffled)
        test = rows.at(np.flatnonzero(is_in_test_file))
    else:
        train = rows.at(shuffled[: task.training_rows])
        test = rows.at(shuffled[task.training_rows :])
    order = np.arange(len(train.labels))
    labelled = first_labelled(train.labels, order, task.labels or len(order))
    return Rows(train.features, train.groups, train.labels.where(np.isin(order, labelled))), test


@cache
def _read(source: str) -> tuple[Rows, np.ndarray]:
    """Give all the rows, and say which are from Adult's test file."""
    if source == "bios":
        table = read_texts("bios/bios_sample.csv.gz")
        labels = (table["job"] == "surgeon").astype(int).rename("surgeon")
        return Rows(table[["bio"]], table["gender"], labels), np.zeros(len(table), bool)
    table = pd.DataFrame(cleaned_rows(source, {}))
    protected = DATASETS[source].protected
    features = pd.DataFrame(list(map(dict, table["features"]))).drop(columns=protected)
    for column in features:
        with suppress(ValueError):
            features[column] = pd.to_numeric(features[column])
    is_in_test_file = (table["split"] == "test").to_numpy() & (source == "adult")
    return Rows(features, table["group"].rename(protected), table["label"]), is_in_test_file


def swapped(features: pd.DataFrame) -> pd.DataFrame:
    """Exchange Husband with Wife, and each pronoun with the other sex's. "Her" becomes "his"."""
    return _reworded(features, _OTHER_SPOUSE, _OTHER_PRONOUN)


def merged(features: pd.DataFrame) -> pd.DataFrame:
    """Give one word to the words that `swapped` exchanges."""
    return _reworded(features, dict.fromkeys(_OTHER_SPOUSE, "Spouse"), _NEUTRAL_PRONOUN)


def _reworded(
    features: pd.DataFrame, spouses: dict[str, str], pronouns: dict[str, str]
) -> pd.DataFrame:
    def replacement(match: re.Match[str]) -> str:
        word = pronouns[match[0].lower()]
        return word.capitalize() if match[0][0].isupper() else word

    if "bio" in features:
        return features.assign(bio=features["bio"].str.replace(_PRONOUN, replacement, regex=True))
    return features.replace({"Relationship": spouses})
