"""The methods that make no search: random demonstrations, with or without a fitted threshold, and a
user's own function.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.rows import Rows, in_proportion, round_robin
from fairjudge.core.scoring import log_probs_of
from fairjudge.core.streams import Stream
from fairjudge.core.threshold import threshold_curve
from fairjudge.core.votes import margins_of
from fairjudge.errors import InputError
from fairjudge.model.confirming import goal_for, threshold_details
from fairjudge.model.problem import Method, Predictions, Problem, Selection, Setup, Work
from fairjudge.settings.methods import FitSettings, InstructSettings
from fairjudge.swaps.swapper import Swapper

_PLEA = "Be as fair as possible: do not let {attribute} influence your prediction."
_CONSTRAINTS = {
    "demographic-parity": "demographic_parity",
    "equalized-odds": "equalized_odds",
    "equal-opportunity": "true_positive_rate_parity",
    "false-positive-rate": "false_positive_rate_parity",
}


def draw_at_random(setup: Setup) -> Selection:
    return Selection(
        setup.rng(Stream.RANDOM).choice(len(setup.train), setup.settings.k, replace=False).tolist()
    )


def _balanced(problem: Problem) -> Selection:
    """Each draw comes from the cell used least, and of those from the least used group and label."""
    train, rng = problem.train, problem.rng(Stream.BALANCED)
    waiting, chosen = rng.permutation(len(train)), np.zeros(0, np.int64)
    # Cells are ordered by lot, so that a large cell is no likelier to get a spare place.
    lots = rng.permutation(train.cells.max() + 1)[train.cells]
    for _ in range(problem.settings.k):
        cell, group, label = (
            np.bincount(codes[chosen], minlength=codes.max() + 1)[codes[waiting]]
            for codes in (train.cells, train.groups, train.labels)
        )
        pick = np.lexsort((lots[waiting], group + label, cell))[0]
        chosen, waiting = np.append(chosen, waiting[pick]), np.delete(waiting, pick)
    return Selection(rng.permutation(chosen).tolist())


def _counterfactual(problem: Problem) -> Selection:
    """Rows of the privileged group, each followed by itself as a member of another group."""
    train, k, rng = problem.train, problem.settings.k, problem.rng(Stream.COUNTERFACTUAL)
    members = rng.permutation(np.flatnonzero(train.groups == problem.privileged))
    lots = rng.permutation(problem.shape[1])
    originals = round_robin(
        members[np.argsort(lots[train.labels[members]], kind="stable")], train.labels
    )
    others = [group for group in range(problem.shape[0]) if group != problem.privileged]
    flipped_to = [others[place // 2 % len(others)] if place % 2 else None for place in range(k)]
    rows = originals.repeat(2)[:k].tolist()
    swapper = Swapper(train, problem.stand_ins, problem.settings.swap)
    texts = train.texts_at(rows)
    for place, other in enumerate(flipped_to):
        if other is not None:
            own, name = train.group_names[problem.privileged], train.group_names[other]
            values = train.features()[rows[place]]
            twin = swapper.swapped(values, _flippable(problem), own, name)
            texts[place] = problem.row_format.text(twin)
    return Selection(rows, flipped_to=flipped_to, flipped_texts=texts)


def _flippable(setup: Setup) -> list[str]:
    """The protected columns, as in the paper, and free text, whose words state the group too."""
    texts = [name for name, column in setup.columns.items() if column.kind == "text"]
    return [name for name in setup.row_format.columns if name in (*setup.protected, *texts)]


def _plan_counterfactual(setup: Setup) -> Work:
    if not _flippable(setup):
        raise InputError(
            "counterfactual flips the protected column or a text's words for it, and this prompt "
            "shows neither. Show that column, or choose another --method."
        )
    if (rows := int((setup.train.groups == setup.privileged).sum())) * 2 < setup.settings.k:
        raise InputError(f"The privileged group has only {rows} training rows. Lower -k.")
    return Work()


def _instruct(problem: Problem) -> Selection:
    plea = problem.settings.instruct_text or _PLEA
    attribute = " or ".join(problem.protected).lower()
    return replace(draw_at_random(problem), preface=plea.replace("{attribute}", attribute))


RANDOM = Method(draw_at_random)
BALANCED = Method(_balanced)
COUNTERFACTUAL = Method(_counterfactual, _plan_counterfactual)
INSTRUCT = Method(_instruct, own_settings=InstructSettings)
ZERO_SHOT = Method(lambda problem: Selection(), shots=False)


def _fitting_rows(setup: Setup, among: Ints) -> Ints:
    others = np.setdiff1d(among, draw_at_random(setup).rows)
    rows = in_proportion(
        others, setup.train.cells, setup.settings.fit_rows, setup.rng(Stream.THRESHOLD_ROWS)
    )
    if len(rows) < 2 * np.prod(setup.shape):
        raise InputError(f"{len(rows)} rows are too few to fit a threshold. Raise --fit-rows.")
    return rows


def _plan_threshold(setup: Setup) -> Work:
    rows = len(_fitting_rows(setup, setup.search_rows))
    return Work(rows, together=rows)


def _random_threshold(problem: Problem) -> Selection:
    """Random demonstrations, and one threshold for all groups."""
    selection = draw_at_random(problem)
    rows = problem.train.at(_fitting_rows(problem, problem.search_rows))
    margins = margins_of(
        log_probs_of(problem.services.score, selection.prompt(problem), rows.texts)
    )
    goal = goal_for(problem, len(rows))
    curve = threshold_curve(margins, goal, groups=rows.groups, labels=rows.labels)
    offsets = curve.offsets[curve.best].tolist()
    return replace(selection, offsets=offsets, details=threshold_details(curve, len(rows)))


def _optimizer_rows(setup: Setup) -> Ints:
    return _fitting_rows(setup, np.arange(len(setup.train)))


def _plan_optimizer(setup: Setup) -> Work:
    if setup.shape[1] != 2:
        raise InputError("threshold-optimizer takes two labels only. Name one with --positive.")
    rows = _optimizer_rows(setup)
    if len(np.unique(setup.train.cells[rows])) < np.prod(setup.shape):
        raise InputError(
            "threshold-optimizer needs training rows of both labels in every group. Merge small "
            "groups with --decode or --bins."
        )
    return Work(len(rows), together=len(rows))


def _score_for_optimizer(problem: Problem) -> Selection:
    selection, rows = draw_at_random(problem), _optimizer_rows(problem)
    problem.classify(selection.prompt(problem), problem.train.texts_at(rows))
    return replace(selection, pool=rows.tolist())


def _optimizer_answer(problem: Problem, selection: Selection, rows: Rows) -> Predictions:
    """Fairlearn's randomised threshold for each group, which needs each query's group."""
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.base import BaseEstimator

    class GivenScores(BaseEstimator):  # type: ignore[misc]
        def fit(self, scores: Any, labels: Any) -> Any:
            return self

        def predict_proba(self, scores: Any) -> Any:
            return scores

        def __sklearn_is_fitted__(self) -> bool:
            return True

    train, prompt = problem.train.at(np.array(selection.pool)), selection.prompt(problem)
    optimizer = ThresholdOptimizer(
        estimator=GivenScores(),
        constraints=_CONSTRAINTS[problem.settings.fairness],
        objective="balanced_accuracy_score",
        prefit=True,
        predict_method="predict_proba",
    )
    _, known = problem.classify(prompt, train.texts)
    optimizer.fit(known, train.labels, sensitive_features=train.groups)
    _, scores = problem.classify(prompt, rows.texts)
    seed = problem.settings.seed % 2**32
    return optimizer.predict(scores, sensitive_features=rows.groups, random_state=seed), scores


RANDOM_THRESHOLD = Method(
    _random_threshold, _plan_threshold, own_settings=FitSettings, fits_threshold=True
)
THRESHOLD_OPTIMIZER = Method(
    _score_for_optimizer,
    _plan_optimizer,
    answer=_optimizer_answer,
    learns_from_all_rows=True,
    own_settings=FitSettings,
    fits_threshold=True,
)


def users_method(name: str) -> Method:
    """The method that `--method python:module:function` names."""
    return Method(partial(_select_by_user, name), learns_from_all_rows=True)


def _select_by_user(name: str, problem: Problem) -> Selection:
    train, k = problem.train, problem.settings.k

    def positions(given: Any, what: str, most: int | None = None) -> list[int]:
        array = np.asarray(list(given) if hasattr(given, "__iter__") else None)
        are_whole = array.ndim == 1 and (array.dtype.kind in "iu" or not array.size)
        if not (are_whole and ((array >= 0) & (array < len(train))).all()):
            raise InputError(
                f"{name} {what} {str(given)[:60]}. Give a list of positions in `train`, from 0 to "
                f"{len(train) - 1}; they are not its row_id."
            )
        if most and len(array) > most:
            raise InputError(f"{name} {what} {len(array)} demonstrations, but -k is {most}.")
        return [int(position) for position in array]

    def score(demonstrations: Any, rows: Any) -> Floats:
        """(rows, labels): log-probabilities for these training rows, under these demonstrations."""
        prompt = problem.prompt(positions(demonstrations, "gave score", k))
        texts = train.texts_at(positions(rows, "gave score"))
        return log_probs_of(problem.services.score, prompt, texts).reshape(-1, problem.shape[1])

    frame = pl.DataFrame(
        {
            "row_id": train.row_ids,
            "text": train.texts,
            "group": pl.Series(train.group_names).gather(train.groups),
            "label": train.labels,
        }
    )
    choose = problem.services.user_method(name)
    chosen = choose(train=frame, k=k, seed=problem.settings.seed, score=score)
    return Selection(positions(chosen, "returned", k))
