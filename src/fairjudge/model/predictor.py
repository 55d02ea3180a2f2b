"""What a method fits: rows in, answers out. Runs, the gate and saved classifiers all use this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.prompts import Prompt, RowFormat
from fairjudge.core.scoring import Scorer, classify, log_probs_of
from fairjudge.core.votes import margins_of
from fairjudge.errors import InputError
from fairjudge.model.features import Values
from fairjudge.model.head import Head
from fairjudge.table.alike import Alike, as_read
from fairjudge.table.coded import Coded, rows_of
from fairjudge.table.row_texts import EMPTY

Predictions = tuple[Ints, Floats]
"""Each row's prediction, and its scores of shape (rows, labels), to which the threshold applies.

A row's scores add up to 1. `probabilities_of` turns them into probabilities.
"""

# A margin is a feature, so one that stands for "no chance at all" must not outweigh the rest.
_WIDEST_MARGIN = 20.0


class Models(Protocol):
    """The language model and the other readers. Each is opened only if it is asked."""

    @property
    def score(self) -> Scorer: ...

    def score_with_states(self, depths: Sequence[int]) -> Scorer:
        """Further columns hold the hidden state after each of `depths` layers."""

    def embed(self, texts: list[str]) -> Floats: ...

    def entail(self, texts: list[str], sentences: Sequence[str]) -> Floats:
        """(texts, sentences): the log-odds that each text bears out each sentence."""


@dataclass(frozen=True)
class Predictor:
    """A prompt, a head, or a head that reads what a prompt gives."""

    prompt: Prompt
    row_format: RowFormat
    """How a row is written into the prompt."""
    offsets: Sequence[float] = ()
    head: Head | None = None
    alike: Mapping[str, Alike] = field(default_factory=dict)
    """What it reads alike, by column."""

    @property
    def asks_model(self) -> bool:
        return self.head is None or self.head.reads_margins

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        shown = self.row_format.columns if self.asks_model else ()
        return list(dict.fromkeys([*shown, *(self.head.columns if self.head else ())]))

    def as_read(self, rows: Values) -> Values:
        """Turn rows as the user wrote them into rows as the head and the prompt get them."""
        return as_read(self.alike, rows)

    def answers_to(self, models: Models, rows: Values) -> Predictions:
        texts = [self.row_format.text(row) for row in rows] if self.asks_model else []
        return self.answers(models, texts, lambda: rows)

    def answers(
        self, models: Models, texts: Sequence[str], values: Callable[[], Values]
    ) -> Predictions:
        """`texts` are the rows in `row_format`. Only a head needs their `values`."""
        if self.head is None:
            return classify(models.score, self.prompt, texts, self.offsets)
        rows = values()
        columns = {name: Coded.of(row[name] for row in rows) for name in self.columns}
        return self.answers_by_column(models, columns, len(rows), texts)

    def answers_by_column(
        self, models: Models, columns: Mapping[str, Coded], row_count: int, texts: Sequence[str]
    ) -> Predictions:
        """Answer rows that are given as whole columns. Only a language model needs their `texts`."""
        if self.head is None:
            return classify(models.score, self.prompt, texts, self.offsets)
        columns = dict(columns)
        for name in self.alike.keys() & columns.keys():
            columns[name] = columns[name].with_values(self.alike[name].read(columns[name].values))
        if self.alike and self.asks_model:
            texts = [self.row_format.text(row) for row in rows_of(columns)]
        further = self._from_models(self.head, models, columns, row_count, texts)
        scores = self.head.scores(columns, further)
        return (scores + (self.offsets or 0)).argmax(axis=1), softmax(scores)

    def _from_models(
        self,
        head: Head,
        models: Models,
        columns: Mapping[str, Coded],
        row_count: int,
        texts: Sequence[str],
    ) -> Floats:
        """Give the features that follow those of the encoded columns."""
        parts: list[Floats] = [np.zeros((row_count, 0))]
        parts += [models.embed(columns[name].to_list()) for name in head.embedded]
        if head.entailed:
            joined = joined_texts([columns[name].to_list() for name in head.entailed])
            parts.append(odds_of_labels(models, joined, head.definitions))
        if head.reads_margins:
            labels = len(head.label.intercepts)
            parts += margins_and_states(models, self.prompt, texts, labels, head.depths)
        features = np.hstack(parts)
        width = head.encoded_width + features.shape[1]
        if width != head.width:
            raise InputError(
                f"This classifier's head reads {head.width:,} numbers for a row, and gets "
                f"{width:,}. Use the model and the embedder that it was fitted with, or fit it again."
            )
        return features


def joined_texts(columns: Sequence[Sequence[str]]) -> list[str]:
    """Join each row's cells into one text, without the empty ones."""
    return [" ".join(cell for cell in row if cell != EMPTY) for row in zip(*columns, strict=True)]


def odds_of_labels(
    models: Models, texts: list[str], definitions: Sequence[Sequence[str]]
) -> Floats:
    """(texts, labels): the mean log-odds that each text bears out each label's wordings."""
    odds = models.entail(texts, [sentence for wordings in definitions for sentence in wordings])
    of_each = np.split(odds, np.cumsum([len(wordings) for wordings in definitions])[:-1], axis=1)
    return np.column_stack([own.mean(axis=1) for own in of_each])


def margins_and_states(
    models: Models, prompt: Prompt, texts: Sequence[str], label_count: int, depths: Sequence[int]
) -> tuple[Floats, Floats]:
    """Of shapes (rows, labels - 1) and (rows, depths × the model's width), from one pass."""
    score = models.score_with_states(depths) if depths else models.score
    outputs = log_probs_of(score, prompt, texts).astype(np.float64)
    return margins_of(outputs[:, :label_count], _WIDEST_MARGIN), outputs[:, label_count:]
