"""The prompt that a blend puts to the language model, and the blocks that come of its answers."""

from dataclasses import replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.folds import FOLDS
from fairjudge.core.own_wording import OwnTemplate
from fairjudge.core.prompts import RowFormat
from fairjudge.core.rows import round_robin
from fairjudge.core.streams import Stream
from fairjudge.model.blend.budget import readable_columns, sample_of
from fairjudge.model.blend.learning import taught
from fairjudge.model.blend.weighing import Block, block_of
from fairjudge.model.head import MODEL
from fairjudge.model.problem import Setup

# A small model loses its way in a longer row.
_MOST_COLUMNS = 6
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


def draw_demonstrations(setup: Setup, known: Ints) -> Ints:
    """Draw about as many rows of every label. A jury's choice among such sets gains nothing.

    They lie within one fold, so that the fits to all other folds share their prompts.
    """
    labels, order, label_count = setup.train.labels, setup.order, setup.shape[1]
    eligible = order[np.isin(order, known)]
    for fold in range(FOLDS):
        rows = eligible[setup.folds[eligible] == fold]
        if fewest := np.bincount(labels[rows], minlength=label_count).min():
            size = min(setup.settings.k, label_count * (fewest + 1) - 1)
            return setup.rng(Stream.BLEND_ORDER, fold).permutation(round_robin(rows, labels)[:size])
    return np.zeros(0, np.int64)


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
