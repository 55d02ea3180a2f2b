"""A saved classifier's answers to new rows, with a note on each row that is odd."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fairjudge.connectors.models.saved_model import SavedModels
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.export import NOTE_COLUMN
from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Bools
from fairjudge.model.file import SavedClassifier
from fairjudge.model.predictor import Predictions
from fairjudge.pipeline.predict.answer_columns import answer_columns
from fairjudge.pipeline.predict.queries import Queries, queries_for


@dataclass
class Remarks:
    """What the user should know of some answers."""

    rows: int = 0
    odd_rows: dict[str, int] = field(default_factory=dict)
    """For each note, how many rows have it."""
    of_model: list[str] = field(default_factory=list)

    def __add__(self, other: "Remarks") -> "Remarks":
        """One part's warnings about the model stand for those of all."""
        odd_rows = dict(Counter(self.odd_rows) + Counter(other.odd_rows))
        return Remarks(self.rows + other.rows, odd_rows, self.of_model or other.of_model)

    def warnings(self) -> list[str]:
        odd = [
            f"in {count:,} of {self.rows:,} rows, {text}." for text, count in self.odd_rows.items()
        ]
        return [f"Warning: {text}" for text in (*self.of_model, *odd)]


@dataclass(frozen=True)
class Answerer:
    saved: SavedClassifier
    models: SavedModels
    gives_probabilities: bool

    def answers(
        self, workspace: Workspace, queries: Queries, skip: Bools, on_asked: Callable[[int], None]
    ) -> tuple[Predictions, Remarks]:
        """A row that is skipped gets the prediction that is no label."""
        saved, asked, count = self.saved, np.flatnonzero(~skip), len(skip)
        predictions = np.full(count, len(saved.labels))
        probabilities = np.full((count, len(saved.labels)), np.nan)
        with StoredModels(workspace, self.models, saved.label_words, on_asked) as models:
            if len(asked):
                self.models.require_as_fitted(models)
                texts = [queries.texts[row] for row in asked]
                found = saved.predictor.answers(models, texts, lambda: queries.values(asked))
                predictions[asked], probabilities[asked] = found
        return (predictions, probabilities), Remarks(count, {}, models.warnings("prediction"))

    def table(
        self, workspace: Workspace, grid: Grid, on_asked: Callable[[int], None]
    ) -> tuple[pa.Table, Remarks]:
        queries, labels = queries_for(self.saved, grid), self.saved.labels
        (predictions, chances), remarks = self.answers(
            workspace, queries, queries.is_empty, on_asked
        )
        columns = answer_columns(
            predictions, chances if self.gives_probabilities else None, len(labels)
        )
        needed = "the classifier reads" if self.saved.head else "the prompt shows"
        oddities = {
            f"every column that {needed} is empty, so there is no answer": queries.is_empty,
            "the model's reply was no label": (predictions == len(labels)) & ~queries.is_empty,
            **queries.oddities,
        }
        notes: list[str | None] = [None] * len(grid)
        for text, flags in oddities.items():
            for row in np.flatnonzero(flags):
                notes[row] = "; ".join(filter(None, [notes[row], text]))
            if flags.any():
                remarks.odd_rows[text] = int(flags.sum())
        content = {
            "row_id": np.arange(len(grid)),
            **columns,
            "answer": pa.array(labels).take(columns["prediction"]),
            NOTE_COLUMN: pa.array(notes, pa.string()),
        }
        return pa.table(content), remarks
