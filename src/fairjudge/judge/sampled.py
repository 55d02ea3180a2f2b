"""The baselines that draw demonstrations at random and ask the model nothing."""

from dataclasses import replace

import numpy as np

from fairjudge.core.rows import round_robin
from fairjudge.core.streams import Stream
from fairjudge.errors import InputError
from fairjudge.model.problem import Method, Problem, Selection, Setup, Work
from fairjudge.settings.methods import InstructSettings

_PLEA = "Be as fair as possible: do not let {attribute} influence your prediction."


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
    train, k, rng = problem.train, problem.settings.k, problem.rng(Stream.COUNTERFACTUAL)
    members = rng.permutation(np.flatnonzero(train.groups == problem.privileged))
    lots = rng.permutation(problem.shape[1])
    originals = round_robin(
        members[np.argsort(lots[train.labels[members]], kind="stable")], train.labels
    )
    others = [group for group in range(problem.shape[0]) if group != problem.privileged]
    flipped_to = [others[place // 2 % len(others)] if place % 2 else None for place in range(k)]
    return Selection(originals.repeat(2)[:k].tolist(), flipped_to=flipped_to)


def _plan_counterfactual(setup: Setup) -> Work:
    if not set(setup.protected) & set(setup.row_format.columns):
        raise InputError(
            "counterfactual flips the protected column, which this prompt does not show. Show it, "
            "or choose another --method."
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
