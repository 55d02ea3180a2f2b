"""The fitted classifier: rows in, answers out."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from fairjudge.addresses import Place, is_address, place_of
from fairjudge.connectors.models.opening import READERS, OpenModels
from fairjudge.connectors.models.saved_model import SavedModels, settings_for
from fairjudge.connectors.models.servers.dialects import chat_messages
from fairjudge.connectors.models.servers.http import TooLong
from fairjudge.connectors.models.sources import with_callables_named
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.sources.source import Source
from fairjudge.connectors.store.files import require_writable
from fairjudge.connectors.store.run_folder import write_into
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.cost import Cost
from fairjudge.errors import InputError
from fairjudge.model.answer_table import answer_table, warnings_of
from fairjudge.model.features import Values
from fairjudge.model.file import CLASSIFIER_FILE, SavedClassifier
from fairjudge.model.head import probabilities_of, reported_scores, threshold_of
from fairjudge.model.queries import Queries, new_rows_of, queries_for
from fairjudge.model.reasons import reason_columns, require_reasons
from fairjudge.model.scorecard import require_scorecard, scorecard_rows
from fairjudge.progress import progress, say
from fairjudge.settings import Settings
from fairjudge.settings.declaring import Role
from fairjudge.settings.field_types import absolute_source
from fairjudge.verdicts.judging import advises_against


@dataclass(frozen=True)
class Answers:
    """What a classifier says of some rows."""

    predictions: Ints
    """Each row's label by its index, or the number of labels where there is no answer."""
    probabilities: Floats
    """Of shape (rows, labels)."""
    scores: Floats
    """Of the same shape. A row's add up to 1, and `reported_scores` makes `score` of them."""
    cost: Cost
    warnings: list[str]
    """About the model's replies."""
    too_long: Sequence[int] = ()
    """The rows that did not fit in the model's window."""
    reasons: Mapping[str, pa.Array] = field(default_factory=dict)
    """The columns `reason_1` and so on, if they were asked for."""


def load(run_dir: str | os.PathLike[str], *, anyway: bool = False, **settings: Any) -> "Classifier":
    """Open the classifier in a run's folder. Its model loads on the first prediction.

    One that gives everyone one answer or is no better than a guess is refused, and so is one whose
    model has changed, on its first prediction. With `anyway`, they answer.

    `settings` may replace `model`, `revision`, `device`, `dtype`, `base_url`, `server`, `scoring`,
    `concurrency`, `max_calls`, `embedder` and `entailment_model`; give `table`, `query`, `encoding`
    and `decimal` for reading rows; and name a `workspace` in which to store scores.
    A run that names a `python:` model imports that module.
    """
    return Classifier(run_dir, anyway=anyway, **settings)


class Classifier:
    """A fitted classifier, as `fairjudge.load` opens it.

    Rows are a pandas or Polars frame, a path or an address, a dictionary or a list of them. They
    need no label. Nothing is stored unless `settings` name a `workspace`. A run passes its
    `open_models`, so that no model is loaded twice.

    `anyway` is as for `load`. It is the default for a `SavedClassifier`, which audits and runs
    pass in order to measure it, however bad it is.
    """

    anyway = False
    _run_dir: Place | None = None

    def __init__(
        self,
        run_dir: str | os.PathLike[str] | SavedClassifier,
        *,
        open_models: OpenModels | None = None,
        anyway: bool | None = None,
        **settings: Any,
    ) -> None:
        allowed = Settings.names(Role.AT_LOAD)
        if unknown := settings.keys() - set(allowed):
            raise InputError(f"{min(unknown)} cannot be set here. These can: {', '.join(allowed)}.")
        if isinstance(run_dir, SavedClassifier):
            self.saved = run_dir
            self.anyway = anyway is not False
        else:
            self._run_dir = place_of(run_dir)
            self.saved = SavedClassifier.read(self._run_dir)
            self.anyway = bool(anyway)
            if self.saved.fault and not anyway:
                raise InputError(
                    f"This classifier {self.saved.fault}. Fit it again with more labels or better "
                    "columns. --anyway (in Python, anyway=True) answers all the same."
                )
        self.settings = settings_for(self.saved, with_callables_named(settings))
        self.models = SavedModels(
            self.saved, self.settings, open_models, self._run_dir, self.anyway
        )
        self._given_settings = set(settings)
        self._has_warned = False

    def __getstate__(self) -> dict[str, Any]:
        """Leave the open models out of a pickle."""
        return {name: value for name, value in vars(self).items() if name != "models"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.models = SavedModels(self.saved, self.settings, None, self._run_dir, self.anyway)

    @property
    def labels(self) -> list[str]:
        """What each value of `prediction` stands for."""
        return list(self.saved.labels)

    @property
    def threshold(self) -> float | None:
        """The `score` above which the answer is label 1. None with more than two labels."""
        if len(self.labels) > 2 or self.settings.scoring == "text":
            return None
        return threshold_of(self.saved.head, self.saved.offsets or [0.0, 0.0])

    @property
    def verdict(self) -> dict[str, Any] | None:
        """The run's `level`, `headline` and `reasons`, and as `limit` its verdict on the limits."""
        return deepcopy(self.saved.verdict)

    @property
    def demonstrations(self) -> list[dict[str, Any]] | None:
        """The rows in the prompt, each with its `row_id`, `text`, `group` and `label`."""
        return deepcopy(self.saved.demonstrations)

    def render(self, row: Any) -> str:
        """The very text that the model is given for one row."""
        return self.saved.prompt.fill(self._text_of(row))

    def messages(self, row: Any) -> list[dict[str, str]]:
        """The same as chat messages in OpenAI's form, without any local model's chat template."""
        text = self._text_of(row)
        prompt = self.saved.prompt
        if self.settings.uses_chat and not self.settings.base_url:
            prompt = self.models.model.frame.taken_off(prompt)
        return chat_messages(prompt.fill(text), self.settings.system)

    def scorecard(self) -> pd.DataFrame:
        """The `points` that each `value` of each `column` earns for a `label`.

        The base points and one entry of each column add up to a row's `score`. A range's bounds are
        also given as the numbers `above` and `up_to`.
        """
        require_scorecard(self.saved)
        return pd.DataFrame(scorecard_rows(self.saved)).astype({"above": float, "up_to": float})

    def predict(self, rows: Any, *, reasons: int = 0) -> Any:
        """A frame with `row_id`, `prediction`, `probability`, `answer`, `score` and `answer_note`.

        It is of Polars for a Polars frame, and else of pandas. `answer_note` says why an answer is
        null, or how a row's values are unlike the run's. With `reasons=4`, `reason_1` to `reason_4`
        name the columns that did most to give each row its answer.
        """
        self.check_reasons(reasons)
        grid = self._read(rows)
        self.warn_of_verdict()
        with self._progress(len(grid)) as advance:
            table = self.answer_table(grid, self._workspace(), advance, reasons)
        for warning in warnings_of([table]):
            say(warning)
        if isinstance(rows, pl.DataFrame):
            return pl.DataFrame(table)
        frame = table.to_pandas(use_threads=False)
        if table["prediction"].null_count:
            frame = frame.astype({"prediction": "Int64"})
        return frame.set_index(rows.index) if isinstance(rows, pd.DataFrame) else frame

    def predict_proba(self, rows: Any) -> Floats:
        """(rows, labels): the probabilities, NaN without an answer. `threshold` is not for these."""
        if self.settings.scoring == "text":
            raise InputError("A run with --scoring text has no probabilities. Use predict.")
        queries = queries_for(self.saved, self._read(rows))
        return self._answer(queries, skip=queries.is_unanswerable).probabilities

    def predict_every_row(self, rows: Any) -> tuple[Answers, Queries]:
        """Answer even the rows that `predict` would not. The queries say which those are."""
        queries = queries_for(self.saved, self._read(rows))
        return self._answer(queries, skip=np.zeros(len(queries), bool)), queries

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `classifier.json` into `folder`, so that `fairjudge.load(folder)` answers the same.

        A model that was put in place of the run's is saved in its place.
        """
        saved = self.saved
        if replaced := self._given_settings & {*READERS, *Settings.names(Role.SAVED)}:
            names = replaced | saved.model_settings.keys()
            model_settings = self.settings.model_dump(mode="json", include=names)
            saved = saved.model_copy(update={"model_settings": model_settings})
            if not saved.head and not self.anyway:
                with StoredModels(self._workspace(), self.models, saved.label_words) as models:
                    self.models.require_as_fitted(models)
                revision = self.models.model.description["revision"]
                saved = saved.model_copy(update={"model_revision": revision})
        require_writable(place_of(folder), "save(folder)")
        write_into(place_of(folder), CLASSIFIER_FILE, saved.model_dump_json(indent=2))

    def answer(self, rows: Values, on_asked: Callable[[int], None] = lambda count: None) -> Answers:
        """Answer rows that are already spelled as in the run. `on_asked` is told each batch's size."""
        with StoredModels(
            self._workspace(), self.models, self.saved.label_words, on_asked
        ) as models:
            predictions, scores = self.saved.predictor.answers_to(models, rows)
        return self._with_probabilities(predictions, scores, models)

    def answer_table(
        self,
        grid: Grid,
        workspace: Workspace | None = None,
        on_asked: Callable[[int], None] = lambda count: None,
        reasons: int = 0,
    ) -> pa.Table:
        """Make the table that `predict` gives, and store the scores in `workspace`."""
        queries = queries_for(self.saved, grid)
        skip = queries.is_unanswerable
        answers = self._answer_new_rows(queries, skip, workspace, on_asked, reasons)
        is_no_label = answers.predictions == len(self.labels)
        is_too_long = np.zeros(len(grid), bool)
        is_too_long[list(answers.too_long)] = True
        needed = "the classifier reads" if self.saved.head else "the prompt shows"
        notes = {
            f"every column that {needed} is empty, so there is no answer": queries.is_empty,
            "the model's reply was no label": is_no_label & ~queries.is_unanswerable & ~is_too_long,
            "the text is too long for the model's window": is_too_long,
            **queries.oddities,
        }
        probabilities = scores = None
        if self.settings.scoring != "text":
            probabilities = answers.probabilities
            scores = reported_scores(self.saved.head, self.saved.offsets, answers.scores)
        return answer_table(
            self.labels,
            answers.predictions,
            probabilities,
            scores,
            answers.reasons,
            notes,
            answers.warnings,
        )

    def source_at(self, address: str) -> Source:
        """Name the table at a path or an address, to be read with this classifier's settings."""
        if is_address(address):
            return Source.at(absolute_source(address), self.settings)
        return Source.at(str(Path(address).expanduser()), self.settings)

    def read_blocks(self, source: Source) -> Iterator[Grid]:
        """Read a table of any length a block at a time, and show each of the reader's notices once."""
        shown: set[str] = set()
        for block in new_rows_of(self.saved).blocks(source):
            for notice in block.notices:
                if notice not in shown:
                    shown.add(notice)
                    say(f"Warning: {notice}")
            yield block

    def warn_of_verdict(self) -> None:
        """Say once that the run advised against this classifier, if it did."""
        verdict = self.saved.verdict
        if verdict and advises_against(verdict, verdict["limit"]) and not self._has_warned:
            self._has_warned = True
            say(f"Warning: the run's verdict was not to use it. {verdict['headline']}")

    def check_reasons(self, count: int) -> None:
        """Refuse reasons that it cannot give, and warn of the columns that they will leave out."""
        require_reasons(self.saved, count)
        if count and (withheld := require_scorecard(self.saved).withheld):
            say(
                f"Warning: the score reads {', '.join(withheld)}, and no reason names a protected "
                "column. So the reasons may be incomplete. Fit it again with --drop."
            )

    def _read(self, rows: Any) -> Grid:
        if isinstance(rows, list) and not rows:
            rows = {column: [] for column in self.saved.needed_columns}
        if not isinstance(rows, str | os.PathLike):
            return read_frame(rows)
        grid = new_rows_of(self.saved).read(self.source_at(os.fspath(rows)))
        for notice in grid.notices:
            say(f"Warning: {notice}")
        return grid

    def _text_of(self, row: Any) -> str:
        if not self.saved.predictor.asks_model:
            raise InputError("This classifier asks no language model, so it has no prompt to show.")
        queries = queries_for(self.saved, self._read(row))
        if (count := len(queries)) != 1:
            raise InputError(f"A prompt is for one row, and {count:,} were given. Give one.")
        [values] = self.saved.predictor.as_read(queries.values(np.arange(1)))
        return self.saved.row_format.text(values)

    def _workspace(self) -> Workspace | None:
        return Workspace(self.settings.workspace) if "workspace" in self._given_settings else None

    @contextmanager
    def _progress(self, row_count: int) -> Iterator[Callable[[int], None]]:
        """Show a bar, unless there is no model to wait for."""
        if self.saved.roles:
            with progress("Predicting", row_count) as bar:
                yield bar.advance
        else:
            yield lambda count: None

    def _answer(self, queries: Queries, *, skip: Bools) -> Answers:
        """Answer new rows under a progress bar, and show the warnings."""
        self.warn_of_verdict()
        with self._progress(len(skip)) as advance:
            answers = self._answer_new_rows(queries, skip, self._workspace(), advance)
        for warning in answers.warnings:
            say(f"Warning: {warning}")
        return answers

    def _answer_new_rows(
        self,
        queries: Queries,
        skip: Bools,
        workspace: Workspace | None,
        on_asked: Callable[[int], None],
        reason_count: int = 0,
    ) -> Answers:
        """Answer all rows but those to `skip`, with models that are checked against the run's."""
        predictor = self.saved.predictor
        predictions = np.full(len(skip), len(self.labels))
        scores = np.full((len(skip), len(self.labels)), np.nan)
        asked = np.flatnonzero(~skip)
        too_long = []
        reasons = {}
        with StoredModels(workspace, self.models, self.saved.label_words, on_asked) as models:
            waiting = [asked] if len(asked) else []
            if waiting:
                self.models.require_as_fitted(models)
            while waiting:
                rows = waiting.pop()
                texts = [queries.texts[row] for row in rows] if predictor.asks_model else []
                columns = {name: cells.at(rows) for name, cells in queries.coded.items()}
                try:
                    answered = predictor.answers_by_column(models, columns, len(rows), texts)
                    predictions[rows], scores[rows] = answered
                except TooLong:  # Halving singles out the rows that are.
                    models.score([self.saved.prompt.fill("")])  # It raises if no row could fit.
                    if len(rows) == 1:
                        too_long.append(int(rows[0]))
                    else:
                        by_length = rows[np.argsort([len(text) for text in texts])]
                        waiting += reversed(np.array_split(by_length, 2))
            if reason_count:
                reasons = reason_columns(
                    self.saved, queries.coded, predictions, reason_count, models
                )
            for role in READERS.intersection(self.saved.roles if len(asked) else ()):
                # Or a server's memory would grow with each row.
                getattr(self.models, role).forget()
        answers = self._with_probabilities(predictions, scores, models)
        return replace(answers, too_long=too_long, reasons=reasons)

    def _with_probabilities(
        self, predictions: Ints, scores: Floats, models: StoredModels
    ) -> Answers:
        probabilities = probabilities_of(self.saved.head, predictions, scores)
        warnings = models.warnings("prediction")
        return Answers(predictions, probabilities, scores, models.cost, warnings)
