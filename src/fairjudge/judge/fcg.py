"""FCG (Hu et al., arXiv 2408.09757): cluster each cell, then evolve its rows' scores."""

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import GAP_OF, count_metrics, gap_rates, tally
from fairjudge.core.rows import in_proportion, round_robin
from fairjudge.core.streams import Stream
from fairjudge.errors import InputError
from fairjudge.judge.clusters import distances_to_centroids
from fairjudge.model.problem import Method, Problem, Selection, Setup, ToEmbed, Work
from fairjudge.settings.methods import FcgSettings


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


def _plan(setup: Setup) -> Work:
    if not len(setup.validation):
        raise InputError("fcg needs validation rows, and there are none. Mark some in the table.")
    own, cells = setup.settings, _used_cells(setup)
    kept = sum(min(len(rows), own.fcg_neighbours * own.fcg_clusters) for rows in cells)
    if kept < own.k:
        raise InputError(
            f"fcg keeps at most {kept} rows, fewer than -k. Lower -k, or raise --fcg-neighbours."
        )
    trials = 1 + len(cells) * own.fcg_rounds
    rows = len(_development_rows(setup))
    return Work(trials * rows, other_rows=trials * own.k, together=rows)


def _rows_of_used_cells(setup: Setup) -> ToEmbed:
    rows = setup.train.at(np.concatenate(_used_cells(setup)))
    return rows.row_ids, setup.descriptions(rows)


def _central_rows(problem: Problem, cell: Ints, texts: list[str]) -> Ints:
    """The rows nearest each centroid, each text once, nearest first."""
    own = problem.settings
    cell = np.array(list({texts[row]: row for row in cell[::-1]}.values()))[::-1]
    vectors = problem.services.embed([texts[row] for row in cell])
    distances = distances_to_centroids(vectors, own.fcg_clusters, own.seed)
    kept = np.unique(distances.argsort(axis=0, kind="stable")[: own.fcg_neighbours])
    central: Ints = cell[kept[distances[kept].min(axis=1).argsort(kind="stable")]]
    return central


def _quality(problem: Problem, shown: Ints, rows: Ints) -> Floats:
    """Pred and Fair on the development rows."""
    own, validation = problem.settings, problem.validation
    votes = problem.trial_votes(problem.prompt(shown), validation.at(rows))
    counts = tally(validation.groups[rows], validation.labels[rows], votes, problem.shape)
    rates = gap_rates(counts, GAP_OF[own.fcg_fairness])
    ratios = np.fmin.reduce(rates) / (np.fmax.reduce(rates) + 1e-6)
    return np.nan_to_num([count_metrics(counts)[own.fcg_performance], np.fmin.reduce(ratios)])


def _select(problem: Problem) -> Selection:
    own, rng = problem.settings, problem.rng(Stream.FCG)
    texts, development = problem.descriptions(problem.train), _development_rows(problem)
    zero_shot = _quality(problem, np.zeros(0, np.int64), development)
    kept, scores = [], []
    for cell in _used_cells(problem):
        rows = _central_rows(problem, cell, texts)
        score, draws = np.full(len(rows), own.fcg_floor), np.zeros(len(rows))
        for _ in range(own.fcg_rounds):
            drawn = rng.choice(len(rows), min(own.k, len(rows)), False, score / score.sum())
            gains = _quality(problem, rows[drawn], development) - zero_shot
            evolved = np.maximum(gains, own.fcg_floor) @ [own.fcg_alpha, 1 - own.fcg_alpha]
            draws[drawn] += 1
            score[drawn] += (evolved - score[drawn]) / draws[drawn]
        kept.append(rows)
        scores.append(score.round(12))
    rows, score = np.concatenate(kept), np.concatenate(scores)
    ranked = rows[np.argsort(-score, kind="stable")]
    chosen = round_robin(ranked, problem.train.cells)[: own.k]
    ids = problem.train.row_ids[rows].tolist()
    table = [{"row_id": i, "score": s} for i, s in zip(ids, score.tolist(), strict=True)]
    return Selection(chosen.tolist(), details={"scores": table})


FCG = Method(
    _select,
    _plan,
    _rows_of_used_cells,
    own_settings=FcgSettings,
    learns_from_all_rows=True,
    uses_validation_rows=True,
)
