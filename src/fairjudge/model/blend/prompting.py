"""The prompts that a blend may read, and the jury that chooses one by what it does to the head."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.folds import FOLDS
from fairjudge.core.own_wording import OwnTemplate
from fairjudge.core.prompts import RowFormat
from fairjudge.core.rows import round_robin
from fairjudge.core.streams import Stream
from fairjudge.model.blend.budget import budget_of, readable_columns, sample_of
from fairjudge.model.blend.learning import taught
from fairjudge.model.blend.weighing import Block, block_of
from fairjudge.model.head import MODEL
from fairjudge.model.problem import Problem, Setup

JURORS = 64
# A small model loses its way in a longer row.
_MOST_COLUMNS = 6
# Sentences cost more tokens, and their demonstrations matter less.
_CANDIDATES_FOR_PROSE = 3
_MARGIN_WIDTH, _STATES_WIDTH = 0.8, 2.0
# The other blocks were taught by the margin, and so repeat much of what it says.
_MARGIN_WEIGHT_WITH_STATES = 0.5


def prompt_format(setup: Setup) -> RowFormat:
    """Sentences and words before numbers, which a model reads worst. No label is used.

    Those with the fewest values come first, so that rows share their first tokens.
    """
    shown, columns = setup.row_format, readable_columns(setup)
    if shown.wording or isinstance(shown.template, OwnTemplate):
        return shown.showing(columns)
    rows = sample_of(setup)
    cells = {column: [row[column] for row in rows] for column in columns}
    read_as = setup.columns
    ranked = sorted(columns, key=lambda c: (not read_as[c].is_prose, bool(read_as[c].parser)))
    # Roughly, so that a few new rows do not change the order, and with it every prompt.
    return shown.showing(
        sorted(ranked[:_MOST_COLUMNS], key=lambda c: len(set(cells[c])).bit_length())
    )


def candidate_count(has_prose: bool) -> int:
    return _CANDIDATES_FOR_PROSE if has_prose else FOLDS


def seat_jury(setup: Setup, vectors: Floats) -> Ints:
    """The first of the labelled rows: enough for a full jury, whichever fold is held out."""
    order, wanted = setup.order, JURORS + setup.settings.k
    of_each_fit = [order[setup.folds[order] != fold][:wanted] for fold in range(FOLDS)]
    return order[np.isin(order, np.concatenate(of_each_fit))]


def draw_candidates(setup: Setup, vectors: Floats, jury: Ints) -> Ints:
    """A few sets of demonstrations in a row, each with about as many rows of every label.

    Each set lies within a fold of its own. So whichever fold is held out, the other sets remain.
    """
    labels, order, label_count = setup.train.labels, setup.order, setup.shape[1]
    sets = [np.zeros(0, np.int64)]
    for fold in range(candidate_count(budget_of(setup).has_prose)):
        rows = order[(setup.folds[order] == fold) & ~setup.is_requested[order]]
        fewest = np.bincount(labels[rows], minlength=label_count).min()
        if fewest:
            size = min(setup.settings.k, label_count * (fewest + 1) - 1)
            drawn = round_robin(rows, labels)[:size]
            sets.append(setup.rng(Stream.BLEND_ORDER, fold).permutation(drawn))
    return np.concatenate(sets)


def candidate_sets(problem: Problem) -> list[Ints]:
    """The sets that `draw_candidates` drew."""
    folds = problem.folds[problem.candidates]
    return [problem.candidates[folds == fold] for fold in np.unique(folds)]


def margin_block(margins: Floats, weight: float = 1.0) -> Block:
    """Before any label is seen, the model is taken to be right."""
    labels = margins.shape[1] + 1
    expected = weight * np.eye(labels)[1:]
    block = block_of("the model's answer", margins, _MARGIN_WIDTH)
    return replace(block, expected=expected, reader=MODEL)


def with_model(table: list[Block], margins: Floats, states: Floats) -> list[Block]:
    """The table's blocks and the model's, in the order of a head's features. All hold the same rows."""
    if not states.shape[1]:
        return [*table, margin_block(margins)]
    hidden = block_of("the model's hidden state", states, _STATES_WIDTH, each=True)
    hidden = replace(hidden, reader=MODEL)
    *table, hidden = taught([*table, hidden], np.arange(len(margins)), margins)
    return [*table, margin_block(margins, _MARGIN_WEIGHT_WITH_STATES), hidden]


def losses(logits: Floats, labels: Ints) -> Floats:
    """Each row's log loss with all labels equally likely, weighted so that each counts equally."""
    rows = np.bincount(labels, minlength=logits.shape[1])
    chances = softmax(logits - np.log(rows + 1))[np.arange(len(labels)), labels]
    weights = len(labels) / (np.count_nonzero(rows) * rows[labels])
    # No single row, which may be labelled wrongly, should decide.
    weighted: Floats = -np.log(np.maximum(chances, 0.01)) * weights
    return weighted


def gain_in_loss(first: Floats, second: Floats, labels: Ints) -> tuple[float, float]:
    """How much lower the loss of the `first` logits is, and half the width of its 95% interval.

    The rarest label's rows weigh most, so their number gives the degrees of freedom.
    """
    gains = losses(second, labels) - losses(first, labels)
    freedom = max(np.unique(labels, return_counts=True)[1].min() - 1, 1)
    return float(gains.mean()), float(stdtrit(freedom, 0.975) * gains.std() / np.sqrt(len(gains)))
