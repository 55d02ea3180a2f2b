"""A finished run's prompt, applied to new rows."""

import os
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.stored_scores import stored_scorer
from fairjudge.connectors.store.classifier_file import OVERRIDES, SavedClassifier
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.scoring import classify, reported_probability
from fairjudge.errors import InputError
from fairjudge.pipeline.new_rows import NewRows, filled
from fairjudge.pipeline.row_texts import row_texts
from fairjudge.progress import progress, say
from fairjudge.settings import Options
from fairjudge.settings.parsing import parse


def load(run_dir: str | os.PathLike[str], **settings: Any) -> "Classifier":
    """Open the classifier in a run's folder. Its model loads on the first prediction.

    `settings` may replace `model`, `revision`, `device`, `dtype`, `base_url`, `server`,
    `concurrency` and `max_calls`; give `table`, `encoding` and `decimal` for reading files; and
    name a `workspace` in which to store scores.
    A run that names a `python:` model imports that module.
    """
    return Classifier(run_dir, **settings)


class Classifier:
    """Made by `fairjudge.load`."""

    def __init__(self, run_dir: str | os.PathLike[str], **settings: Any) -> None:
        if unknown := settings.keys() - set(OVERRIDES):
            raise InputError(
                f"{min(unknown)} cannot be set here. These can: {', '.join(OVERRIDES)}."
            )
        self._saved = SavedClassifier.read(Path(run_dir).expanduser())
        own = self._saved.model_settings
        if "model" in settings or "base_url" in settings:
            own = {name: own[name] for name in ("model", "chat", "dtype")}
        self._settings = parse(Options, own | settings)
        saved = self._saved
        self._new_rows = NewRows(saved.source, saved.reading, saved.row_format.columns)
        self._stores_scores = "workspace" in settings

    @property
    def labels(self) -> list[str]:
        """What each value of `prediction` stands for."""
        return list(self._saved.labels)

    def predict(self, rows: Any) -> Any:
        """Predict each row of a pandas or Polars frame, or of a data file. No label is needed.

        Returns a frame of the same kind (pandas for a file) with the columns `row_id`,
        `prediction`, `probability` and `answer`, in the order of `rows`.
        """
        is_path = isinstance(rows, str | os.PathLike)
        table = self._predict(self._read(Path(rows).expanduser()) if is_path else read_frame(rows))
        if isinstance(rows, pl.DataFrame):
            return pl.DataFrame(table)
        frame = table.to_pandas()
        return frame.set_index(rows.index) if hasattr(rows, "iloc") else frame

    def _read(self, path: Path) -> Grid:
        grid = self._new_rows.read(path, self._settings)
        for notice in grid.notices:
            say(f"Warning: {notice}")
        return grid

    def _predict(self, grid: Grid) -> pa.Table:
        saved, texts = self._saved, self._texts(grid)
        predictions: Ints = np.zeros(0, np.int64)
        probabilities: Floats = np.zeros((0, len(saved.labels)))
        with ExitStack() as stack:
            root = self._settings.workspace
            if not self._stores_scores:
                root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            if texts:
                words = saved.label_words
                score = stack.enter_context(stored_scorer(Workspace(root), self._model, words))
                with progress("Predicting", len(set(texts))) as bar:
                    score.on_asked = bar.advance
                    predictions, probabilities = classify(score, saved.prompt, texts, saved.offsets)
                for warning in score.warnings("prediction"):
                    say(f"Warning: {warning}")
        return pa.table(
            {
                "row_id": np.arange(len(texts)),
                "prediction": predictions,
                "probability": reported_probability(predictions, probabilities),
                "answer": pa.array(saved.labels).take(predictions),
            }
        )

    def _texts(self, grid: Grid) -> list[str]:
        return row_texts(filled(self._new_rows.values(grid)), self._saved.row_format).to_list()

    @cached_property
    def _model(self) -> Model:
        model = make_model(self._settings)
        if model.description["revision"] != self._saved.model_revision:
            say(
                f"Warning: {model.description['name']} is not the revision that the run measured, "
                "so the run's figures may not hold for these predictions."
            )
        return model
