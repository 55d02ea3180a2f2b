"""The two baselines that cluster the training rows' embeddings.

FCG (Hu et al., arXiv 2408.09757) clusters each cell, then evolves its rows' scores. FADS (Wang et
al., 2024), rebuilt from its outline in the JUDGE paper, filters clusters and then retrieves.
"""

import math
import warnings

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import GAP_OF, count_metrics, gap_rates, tally
from fairjudge.core.rows import Rows, in_proportion, round_robin
from fairjudge.core.streams import Stream
from fairjudge.errors import InputError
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
from fairjudge.settings.methods import FadsSettings, FcgSettings


def _distances_to_centroids(vectors: Floats, count: int, seed: int) -> Floats:
    """K-means, as distances of shape (rows, clusters). There are never more clusters than rows."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Duplicate rows leave some empty.
        means = KMeans(min(count, len(vectors)), random_state=seed % 2**32)
        distances: Floats = means.fit_transform(vectors)
    return distances


def _used_cells(setup: Setup) -> list[Ints]:
    """Cells evolve apart, so those that no demonstration will come from are skipped."""
    train = setup.train
    used = (train.groups != setup.privileged) | (setup.settings.fcg_cells == "all")
    return [np.flatnonzero(train.cells == cell) for cell in np.unique(train.cells[used])]


def _development_rows(setup: Setup) -> Ints:
    rows = setup.validation
    return in_proportion(
        np.arange(len(rows)), rows.cells, setup.settings.fcg_rows, np.random.default_rng(0)
    )


def _plan_fcg(setup: Setup) -> Work:
    if not len(setup.validation):
        raise InputError("fcg needs validation rows, and there are none. Mark some in the table.")
    settings, cells = setup.settings, _used_cells(setup)
    kept = sum(min(len(rows), settings.fcg_neighbours * settings.fcg_clusters) for rows in cells)
    if kept < settings.k:
        raise InputError(
            f"fcg keeps at most {kept} rows, fewer than -k. Lower -k, or raise --fcg-neighbours."
        )
    trials = 1 + len(cells) * settings.fcg_rounds
    rows = len(_development_rows(setup))
    return Work(trials * rows, other_rows=trials * settings.k, together=rows)


def _rows_of_used_cells(setup: Setup) -> ToEmbed:
    rows = setup.train.at(np.concatenate(_used_cells(setup)))
    return rows.row_ids, setup.descriptions(rows)


def _central_rows(problem: Problem, cell: Ints, texts: list[str]) -> Ints:
    """The rows nearest each centroid, each text once, nearest first."""
    settings = problem.settings
    cell = np.array(list({texts[row]: row for row in cell[::-1]}.values()))[::-1]
    vectors = problem.services.embed([texts[row] for row in cell])
    distances = _distances_to_centroids(vectors, settings.fcg_clusters, settings.seed)
    kept = np.unique(distances.argsort(axis=0, kind="stable")[: settings.fcg_neighbours])
    central: Ints = cell[kept[distances[kept].min(axis=1).argsort(kind="stable")]]
    return central


def _quality(problem: Problem, shown: Ints, rows: Ints) -> Floats:
    """Pred and Fair on the development rows."""
    settings, validation = problem.settings, problem.validation
    votes = problem.trial_votes(problem.prompt(shown), validation.at(rows))
    counts = tally(validation.groups[rows], validation.labels[rows], votes, problem.shape)
    rates = gap_rates(counts, GAP_OF[settings.fcg_fairness])
    ratios = np.fmin.reduce(rates) / (np.fmax.reduce(rates) + 1e-6)
    return np.nan_to_num([count_metrics(counts)[settings.fcg_performance], np.fmin.reduce(ratios)])


def _select_fcg(problem: Problem) -> Selection:
    settings, rng = problem.settings, problem.rng(Stream.FCG)
    texts, development = problem.descriptions(problem.train), _development_rows(problem)
    zero_shot = _quality(problem, np.zeros(0, np.int64), development)
    kept, scores = [], []
    for cell in _used_cells(problem):
        rows = _central_rows(problem, cell, texts)
        score, draws = np.full(len(rows), settings.fcg_floor), np.zeros(len(rows))
        for _ in range(settings.fcg_rounds):
            drawn = rng.choice(len(rows), min(settings.k, len(rows)), False, score / score.sum())
            gains = _quality(problem, rows[drawn], development) - zero_shot
            evolved = np.maximum(gains, settings.fcg_floor) @ [
                settings.fcg_alpha,
                1 - settings.fcg_alpha,
            ]
            draws[drawn] += 1
            score[drawn] += (evolved - score[drawn]) / draws[drawn]
        kept.append(rows)
        scores.append(score.round(12))
    rows, score = np.concatenate(kept), np.concatenate(scores)
    ranked = rows[np.argsort(-score, kind="stable")]
    chosen = round_robin(ranked, problem.train.cells)[: settings.k]
    ids = problem.train.row_ids[rows].tolist()
    table = [{"row_id": i, "score": s} for i, s in zip(ids, score.tolist(), strict=True)]
    return Selection(chosen.tolist(), details={"scores": table})


FCG = Method(
    _select_fcg,
    _plan_fcg,
    _rows_of_used_cells,
    own_settings=FcgSettings,
    learns_from_all_rows=True,
    uses_validation_rows=True,
)


def _plan_fads(setup: Setup) -> Work:
    settings, rows = setup.settings, len(setup.train)
    if not settings.fads_model_clusters <= settings.fads_data_clusters <= settings.fads_clusters:
        raise InputError(
            "FADS filters its clusters twice, so --fads-model-clusters may not exceed "
            "--fads-data-clusters, nor that --fads-clusters."
        )
    if set(setup.row_format.columns) <= set(setup.protected):
        raise InputError("fads needs a column to cluster besides the protected one. Show another.")
    return Work(rows * settings.fads_data_clusters // settings.fads_clusters, rows)


def _rows_without_group(setup: Setup) -> ToEmbed:
    return setup.train.row_ids, setup.descriptions(setup.train, blind=True)


def _data_bias(problem: Problem, rows: Ints) -> float:
    """How unevenly a cluster's rows fall into the cells."""
    counts = np.bincount(problem.train.cells[rows], minlength=math.prod(problem.shape))
    return float(np.abs(counts - counts.mean()).sum() / len(rows))


def _model_bias(problem: Problem, rows: Ints, votes: Ints) -> float:
    """The zero-shot ΔDP. A cluster of one group has none to measure, and ranks last."""
    train = problem.train
    present, groups = np.unique(train.groups[rows], return_inverse=True)
    counts = tally(groups, train.labels[rows], votes, (len(present), problem.shape[1]))
    return float(np.ptp(gap_rates(counts, "dp_gap"), axis=0).max()) if len(present) > 1 else 2.0


def _select_fads(problem: Problem) -> Selection:
    settings, train = problem.settings, problem.train
    vectors = problem.services.embed(problem.descriptions(train, blind=True))
    nearest = _distances_to_centroids(vectors, settings.fads_clusters, settings.seed).argmin(axis=1)
    clusters = [np.flatnonzero(nearest == cluster) for cluster in np.unique(nearest)]
    clusters.sort(key=lambda rows: _data_bias(problem, rows))
    kept = clusters[: settings.fads_data_clusters]
    asked, votes = np.sort(np.concatenate(kept)), np.zeros(len(train), np.int64)
    votes[asked] = problem.trial_votes(problem.prompt([]), train.at(asked))
    model_bias = [_model_bias(problem, rows, votes[rows]) for rows in kept]
    order = [*np.argsort(model_bias, kind="stable"), *range(len(model_bias), len(clusters))]

    pool = np.concatenate([clusters[c] for c in order[: settings.fads_model_clusters]])
    quota = math.ceil(settings.k / len(np.unique(train.cells)))
    for rows in (clusters[c] for c in order[settings.fads_model_clusters :]):
        short = np.bincount(train.cells[pool], minlength=math.prod(problem.shape)) < quota
        pool = np.append(pool, rows[short[train.cells[rows]] | (len(pool) < settings.k)])
    described = [
        {
            "rows": len(clusters[c]),
            "data_bias": _data_bias(problem, clusters[c]),
            "model_bias": model_bias[c] if c < len(model_bias) and model_bias[c] <= 1 else None,
            "kept": place < settings.fads_model_clusters,
        }
        for place, c in enumerate(order)
    ]
    return Selection(pool=np.sort(pool).tolist(), details={"clusters": described})


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit


def _answer_fads(problem: Problem, selection: Selection, rows: Rows) -> Predictions:
    pool, texts = np.array(selection.pool), problem.descriptions(problem.train, blind=True)
    stored = _unit(problem.services.embed([texts[row] for row in pool]))
    cells, shown = problem.train.cells[pool], []
    for query in _unit(problem.services.embed(problem.descriptions(rows, blind=True))):
        similarity = stored @ query
        chosen = round_robin(np.argsort(-similarity, kind="stable"), cells)[: problem.settings.k]
        shown.append(pool[chosen[similarity[chosen].argsort(kind="stable")]])
    return ask_each(problem, shown, rows, selection.offsets)


FADS = Method(
    _select_fads,
    _plan_fads,
    _rows_without_group,
    answer=_answer_fads,
    own_settings=FadsSettings,
    learns_from_all_rows=True,
)
