"""Fairlearn and OxonFair, set up for balanced accuracy and to answer without a row's group.

Each takes a task and its training rows, and returns a function from new rows to their answers.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.support.draws import EMBEDDER, WORKSPACE, Rows, Task, merged
from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.store.workspace import Workspace

Predict = Callable[[pd.DataFrame], pd.DataFrame]
"""It gives a `prediction` of 0 or 1 for each row, and perhaps the `probability` of a 1."""
Contender = Callable[[Task, Rows, int], Predict]


def fairlearn(task: Task, train: Rows, seed: int) -> Predict:
    """Fit `ExponentiatedGradient`, which has no use for rows without a label."""
    from fairlearn import reductions

    encode = _encoder(train.features)
    known = train.labelled
    if task.fairness == "demographic-parity":
        parity = reductions.DemographicParity
        counted = known.groups
    else:
        parity = reductions.TruePositiveRateParity
        counted = known.groups[known.labels == 1]
    # Its bound is on a group's distance from the overall rate. This one allows two groups `max_gap`.
    bound = task.max_gap * counted.value_counts(normalize=True).max()
    base_rate = known.labels.mean()
    costs = {"fp": 0.5 / (1 - base_rate), "fn": 0.5 / base_rate}
    model = reductions.ExponentiatedGradient(
        LogisticRegression(max_iter=1000),
        parity(difference_bound=bound),
        objective=reductions.ErrorRate(costs=costs),
    )
    model.fit(encode(known.features), known.labels, sensitive_features=known.groups)
    # Its answers are random. With one seed, a row and its swapped copy get the same lot.
    return lambda rows: pd.DataFrame({"prediction": model.predict(encode(rows), random_state=seed)})


def oxonfair(task: Task, train: Rows, seed: int) -> Predict:
    """Fit a regression, and shift its score by the group that a second regression infers.

    The second learns from all the training rows. OxonFair needs a label for each row on which it
    measures the gap. Selection rates do not depend on labels, so for those the rows without one
    take part too, with the first regression's answer in its place.
    """
    from oxonfair import DataDict, FairPredictor, group_metrics

    encode = _encoder(train.features)
    known = train.labelled
    score = LogisticRegression(max_iter=1000, class_weight="balanced")
    score.fit(encode(known.features), known.labels)
    features = encode(train.features)
    group_model = LogisticRegression(max_iter=1000).fit(features, train.groups)
    if task.fairness == "demographic-parity":
        gap = group_metrics.demographic_parity
        targets = train.labels.fillna(pd.Series(score.predict(features))).astype(int)
        validation = DataDict(targets, features, train.groups)
    else:
        gap = group_metrics.equal_opportunity
        validation = DataDict(known.labels, encode(known.features), known.groups)
    # The slow search shifts a score by the group's probability. It did better on the tuning draws.
    model = FairPredictor(score, validation, inferred_groups=group_model, use_fast=False)
    model.fit(group_metrics.balanced_accuracy, gap, task.max_gap)
    return lambda rows: pd.DataFrame({"prediction": model.predict(encode(rows))})


def with_merged_words(rival: Contender) -> Contender:
    """Make a rival that reads Husband as it reads Wife, and "he" as it reads "she"."""

    def fit(task: Task, train: Rows, seed: int) -> Predict:
        predict = rival(task, Rows(merged(train.features), train.groups, train.labels), seed)
        return lambda rows: predict(merged(rows))

    return fit


def _encoder(features: pd.DataFrame) -> Callable[[pd.DataFrame], Any]:
    """Embed a biography as `fit` does. In a table, scale the numbers and one-hot encode the rest."""
    if "bio" in features:
        return lambda rows: _embedder().stored(Workspace(WORKSPACE), rows["bio"].tolist())
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include=np.number)),
        remainder=OneHotEncoder(min_frequency=20, handle_unknown="infrequent_if_exist"),
        sparse_threshold=0,  # Fairlearn takes no sparse matrix.
    )
    return encoder.fit(features).transform


@cache
def _embedder() -> Embedder:
    return Embedder(EMBEDDER, "cpu")
