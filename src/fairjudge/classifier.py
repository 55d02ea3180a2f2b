"""A finished run's classifier, applied to new rows."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa

from fairjudge.addresses import is_address, place_of
from fairjudge.connectors.models.callables import with_callables_named
from fairjudge.connectors.models.saved_model import SavedModels, settings_for
from fairjudge.connectors.models.servers.dialects import chat_messages
from fairjudge.connectors.sources.source import Source
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.core.arrays import Bools, Floats
from fairjudge.core.threshold import positive_threshold
from fairjudge.errors import InputError
from fairjudge.model.file import SavedClassifier
from fairjudge.model.problem import Predictions
from fairjudge.pipeline.predict.answering import Answerer
from fairjudge.pipeline.predict.queries import Queries, new_rows_of, queries_for
from fairjudge.progress import progress, say
from fairjudge.settings import Settings
from fairjudge.settings.declaring import Role
from fairjudge.settings.field_types import absolute_source
from fairjudge.verdicts.judging import advises_against


def load(run_dir: str | os.PathLike[str], **settings: Any) -> "Classifier":
    """Open the classifier in a run's folder. Its model loads on the first prediction.

    `settings` may replace `model`, `revision`, `device`, `dtype`, `base_url`, `server`, `scoring`,
    `concurrency`, `max_calls` and `embedder`; give `table`, `query`, `encoding` and `decimal` for
    reading rows; and name a `workspace` in which to store scores.
    A run that names a `python:` model imports that module.
    """
    return Classifier(run_dir, **settings)


class Classifier:
    """Made by `fairjudge.load`.

    Rows are a pandas or Polars frame, a path or an address, a dictionary or a list of them. They
    need no label.
    """

    def __init__(self, run_dir: str | os.PathLike[str] | SavedClassifier, **settings: Any) -> None:
        allowed = Settings.names(Role.AT_LOAD)
        if unknown := settings.keys() - set(allowed):
            raise InputError(f"{min(unknown)} cannot be set here. These can: {', '.join(allowed)}.")
        if isinstance(run_dir, SavedClassifier):
            self._saved = run_dir
        else:
            self._saved = SavedClassifier.read(place_of(run_dir))
        self._settings = settings_for(self._saved, with_callables_named(settings))
        self._models = SavedModels(self._saved, self._settings)
        self._stores_scores = "workspace" in settings
        self._has_warned = False

    @property
    def labels(self) -> list[str]:
        """What each value of `prediction` stands for."""
        return list(self._saved.labels)

    @property
    def threshold(self) -> float | None:
        """The probability above which the answer is label 1. None with more than two labels."""
        if len(self.labels) > 2 or self._settings.scoring == "text":
            return None
        return positive_threshold(self._saved.offsets or [0.0, 0.0])

    @property
    def verdict(self) -> dict[str, Any] | None:
        """The run's `level`, `headline` and `reasons`, and as `limit` its verdict on the limits."""
        return deepcopy(self._saved.verdict)

    @property
    def demonstrations(self) -> list[dict[str, Any]] | None:
        """The rows in the prompt, each with its `row_id`, `text`, `group` and `label`."""
        return deepcopy(self._saved.demonstrations)

    def render(self, row: Any) -> str:
        """The very text that the model is given for one row."""
        return self._saved.prompt.fill(self._text_of(row))

    def messages(self, row: Any) -> list[dict[str, str]]:
        """The same as chat messages in OpenAI's form, without any local model's chat template."""
        text, prompt, settings = self._text_of(row), self._saved.prompt, self._settings
        if settings.uses_chat and not settings.base_url:
            prompt = self._models.model.frame.taken_off(prompt)
        return chat_messages(prompt.fill(text), settings.system)

    def predict(self, rows: Any) -> Any:
        """A frame with `row_id`, `prediction`, `probability`, `answer` and `answer_note`, in order.

        It is of Polars for a Polars frame, and else of pandas. `answer_note` says why an answer is
        null, or how a row's values are unlike the run's.
        """
        table = self._predict(self._grid(rows))
        if isinstance(rows, pl.DataFrame):
            return pl.DataFrame(table)
        frame = table.to_pandas()
        if table["prediction"].null_count:
            frame = frame.astype({"prediction": "Int64"})
        return frame.set_index(rows.index) if isinstance(rows, pd.DataFrame) else frame

    def predict_proba(self, rows: Any) -> Floats:
        """(rows, labels): the probabilities, before `threshold`. NaN for an empty row."""
        if self._settings.scoring == "text":
            raise InputError("A run with --scoring text has no probabilities. Use predict.")
        queries = queries_for(self._saved, self._grid(rows))
        return self._answer(queries, skip=queries.is_empty)[1]

    def _grid(self, rows: Any) -> Grid:
        if isinstance(rows, list) and not rows:
            rows = {column: [] for column in self._saved.needed_columns}
        if not isinstance(rows, str | os.PathLike):
            return read_frame(rows)
        grid = new_rows_of(self._saved).read(self._source(rows))
        for notice in grid.notices:
            say(f"Warning: {notice}")
        return grid

    def _text_of(self, row: Any) -> str:
        if not self._saved.predictor.asks_model:
            raise InputError("This classifier asks no language model, so it has no prompt to show.")
        texts = queries_for(self._saved, self._grid(row)).texts
        if len(texts) != 1:
            raise InputError(f"A prompt is for one row, and {len(texts):,} were given. Give one.")
        return texts[0]

    def _source(self, rows: str | os.PathLike[str]) -> Source:
        address = os.fspath(rows)
        given = absolute_source(address) if is_address(address) else str(Path(address).expanduser())
        return Source.at(given, self._settings)

    @property
    def _answerer(self) -> Answerer:
        return Answerer(self._saved, self._models, self._settings.scoring != "text")

    def _predict(self, grid: Grid) -> pa.Table:
        with self._predicting(len(grid)) as (workspace, on_asked):
            table, remarks = self._answerer.table(workspace, grid, on_asked)
        for warning in remarks.warnings():
            say(warning)
        return table

    def _answer(self, queries: Queries, *, skip: Bools) -> Predictions:
        """A row that is skipped gets the prediction that is no label."""
        with self._predicting(len(skip)) as (workspace, on_asked):
            found, remarks = self._answerer.answers(workspace, queries, skip, on_asked)
        for warning in remarks.warnings():
            say(warning)
        return found

    @contextmanager
    def _predicting(self, rows: int) -> Iterator[tuple[Workspace, Callable[[int], None]]]:
        """Yields where scores are stored, and what to tell of each batch."""
        self._warn_of_verdict()
        with tempfile.TemporaryDirectory() as folder, progress("Predicting", rows) as bar:
            root = self._settings.workspace if self._stores_scores else Path(folder)
            yield Workspace(root), bar.advance

    def _warn_of_verdict(self) -> None:
        verdict = self._saved.verdict
        if verdict and advises_against(verdict, verdict["limit"]) and not self._has_warned:
            self._has_warned = True
            say(f"Warning: the run's verdict was not to use it. {verdict['headline']}")
