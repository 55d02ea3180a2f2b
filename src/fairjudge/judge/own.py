"""`--method python:module:function`: a user's own way of choosing demonstrations."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairjudge.core.arrays import Floats
from fairjudge.core.scoring import log_probs_of
from fairjudge.errors import InputError
from fairjudge.model.problem import Method, Problem, Selection


def own_method(name: str) -> Method:
    return Method(partial(_select, name), learns_from_all_rows=True, is_users=True)


def _select(name: str, problem: Problem) -> Selection:
    train, k = problem.train, problem.settings.k

    def positions(given: Any, what: str, most: int | None = None) -> list[int]:
        found = np.asarray(list(given) if hasattr(given, "__iter__") else None)
        are_whole = found.ndim == 1 and (found.dtype.kind in "iu" or not found.size)
        if not (are_whole and ((found >= 0) & (found < len(train))).all()):
            raise InputError(
                f"{name} {what} {str(given)[:60]}. Give a list of positions in `train`, from 0 to "
                f"{len(train) - 1}; they are not its row_id."
            )
        if most and len(found) > most:
            raise InputError(f"{name} {what} {len(found)} demonstrations, but -k is {most}.")
        return [int(position) for position in found]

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
