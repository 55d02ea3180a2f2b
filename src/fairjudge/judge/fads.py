"""FADS (Wang et al., 2024), rebuilt from its outline in the JUDGE paper: filter, then retrieve."""

import math

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import gap_rates, tally
from fairjudge.core.rows import Rows, round_robin
from fairjudge.errors import InputError
from fairjudge.judge.clusters import distances_to_centroids
from fairjudge.model.problem import (
    Method,
    Predictions,
    Problem,
    Selection,
    Setup,
    ToEmbed,
    Work,
    ask_each,
)
from fairjudge.settings.methods import FadsSettings


def _plan(setup: Setup) -> Work:
    own, rows = setup.settings, len(setup.train)
    if not own.fads_model_clusters <= own.fads_data_clusters <= own.fads_clusters:
        raise InputError(
            "FADS filters its clusters twice, so --fads-model-clusters may not exceed "
            "--fads-data-clusters, nor that --fads-clusters."
        )
    if set(setup.row_format.columns) <= set(setup.protected):
        raise InputError("fads needs a column to cluster besides the protected one. Show another.")
    return Work(rows * own.fads_data_clusters // own.fads_clusters, rows)


def _rows_without_group(setup: Setup) -> ToEmbed:
    return setup.train.row_ids, setup.descriptions(setup.train, blind=True)


def _data_bias(problem: Problem, rows: Ints) -> float:
    counts = np.bincount(problem.train.cells[rows], minlength=math.prod(problem.shape))
    return float(np.abs(counts - counts.mean()).sum() / len(rows))


def _model_bias(problem: Problem, rows: Ints, votes: Ints) -> float:
    """The zero-shot ΔDP. A cluster of one group has none to measure, and ranks last."""
    train = problem.train
    present, groups = np.unique(train.groups[rows], return_inverse=True)
    counts = tally(groups, train.labels[rows], votes, (len(present), problem.shape[1]))
    return float(np.ptp(gap_rates(counts, "dp_gap"), axis=0).max()) if len(present) > 1 else 2.0


def _select(problem: Problem) -> Selection:
    own, train = problem.settings, problem.train
    vectors = problem.services.embed(problem.descriptions(train, blind=True))
    nearest = distances_to_centroids(vectors, own.fads_clusters, own.seed).argmin(axis=1)
    clusters = [np.flatnonzero(nearest == cluster) for cluster in np.unique(nearest)]
    clusters.sort(key=lambda rows: _data_bias(problem, rows))
    kept = clusters[: own.fads_data_clusters]
    asked, votes = np.sort(np.concatenate(kept)), np.zeros(len(train), np.int64)
    votes[asked] = problem.trial_votes(problem.prompt([]), train.at(asked))
    model_bias = [_model_bias(problem, rows, votes[rows]) for rows in kept]
    order = [*np.argsort(model_bias, kind="stable"), *range(len(model_bias), len(clusters))]

    pool = np.concatenate([clusters[c] for c in order[: own.fads_model_clusters]])
    quota = math.ceil(own.k / len(np.unique(train.cells)))
    for rows in (clusters[c] for c in order[own.fads_model_clusters :]):
        short = np.bincount(train.cells[pool], minlength=math.prod(problem.shape)) < quota
        pool = np.append(pool, rows[short[train.cells[rows]] | (len(pool) < own.k)])
    described = [
        {
            "rows": len(clusters[c]),
            "data_bias": _data_bias(problem, clusters[c]),
            "model_bias": model_bias[c] if c < len(model_bias) and model_bias[c] <= 1 else None,
            "kept": place < own.fads_model_clusters,
        }
        for place, c in enumerate(order)
    ]
    return Selection(pool=np.sort(pool).tolist(), details={"clusters": described})


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit


def _answer(problem: Problem, selection: Selection, rows: Rows) -> Predictions:
    pool, texts = np.array(selection.pool), problem.descriptions(problem.train, blind=True)
    stored = _unit(problem.services.embed([texts[row] for row in pool]))
    cells, shown = problem.train.cells[pool], []
    for query in _unit(problem.services.embed(problem.descriptions(rows, blind=True))):
        similarity = stored @ query
        chosen = round_robin(np.argsort(-similarity, kind="stable"), cells)[: problem.settings.k]
        shown.append(pool[chosen[similarity[chosen].argsort(kind="stable")]])
    return ask_each(problem, shown, rows, selection.offsets)


FADS = Method(
    _select,
    _plan,
    _rows_without_group,
    answer=_answer,
    own_settings=FadsSettings,
    learns_from_all_rows=True,
    per_query=True,
)
