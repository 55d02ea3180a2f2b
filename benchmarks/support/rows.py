"""A built-in data set's rows, for benchmarks that do not need the whole flow."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fairjudge.connectors.datasets.built_in import DATASETS, locate
from fairjudge.connectors.datasets.cleaning import clean_dataset, split_rows
from fairjudge.connectors.store.sql import connect
from fairjudge.core.arrays import Ints
from fairjudge.core.prompts import PAPER_TEMPLATES, Example, Template


@dataclass(frozen=True)
class Split:
    template: Template
    examples: list[Example]
    groups: Ints
    labels: Ints
    features: list[dict[str, str]]


def cleaned_rows(source: str, caps: dict[str, int | None]) -> list[dict[str, Any]]:
    """Give each row's `features`, `group`, `label` and `split`. `caps` are the splits' sizes."""
    with connect() as connection:
        clean_dataset(
            connection, source, locate(source, None, Path("fairjudge-workspace/downloads"))
        )
        table, _ = split_rows(connection, test_share=DATASETS[source].test_share, caps=caps)
    return table.to_pylist()


@cache
def load_split(source: str, split: str, size: int | None = None, *, compact: bool = False) -> Split:
    rows = [row for row in cleaned_rows(source, {split: size}) if row["split"] == split]
    features = [dict(row["features"]) for row in rows]
    columns = list(features[0])
    template = PAPER_TEMPLATES[source].compact(columns) if compact else PAPER_TEMPLATES[source]
    labels = np.array([row["label"] for row in rows])
    examples = [
        Example(template.row_text(columns, list(values.values())), int(label))
        for values, label in zip(features, labels, strict=True)
    ]
    groups = np.unique([row["group"] for row in rows], return_inverse=True)[1]
    return Split(template, examples, groups, labels, features)
