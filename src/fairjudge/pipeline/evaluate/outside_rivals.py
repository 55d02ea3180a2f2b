"""What `--compare` takes besides methods: a user's prompt file, and an earlier run."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.models.stored_models import ModelOwner, StoredModels
from fairjudge.connectors.sources.source import source_of
from fairjudge.connectors.store.files import digest, read_json_if_whole
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Ints
from fairjudge.core.cost import Cost
from fairjudge.core.prompts import Template
from fairjudge.core.rows import Rows
from fairjudge.core.scoring import classify
from fairjudge.errors import InputError
from fairjudge.model.features import Values
from fairjudge.model.file import SavedClassifier
from fairjudge.model.predictor import Predictions
from fairjudge.pipeline.evaluate.earlier_rows import earlier_splits, rows_of_run
from fairjudge.pipeline.evaluate.held_out import Output
from fairjudge.pipeline.ingest.stage import read_source
from fairjudge.pipeline.predict.queries import new_rows_of, queries_for
from fairjudge.pipeline.records import RowsNote
from fairjudge.progress import progress
from fairjudge.settings import Settings

Apply = Callable[[SavedClassifier, Values, str], tuple[Predictions, Cost]]


def _output(positions: Ints, found: Predictions, scoring: str | None) -> Output:
    return Output(positions, found[0], None if scoring == "text" else found[1])


class PromptRival:
    """The user's wording on this run's model and rows. Its `{{examples}}` are this run's."""

    def __init__(
        self, workspace: Workspace, models: ModelOwner, template: Template, test: Rows, scoring: str
    ) -> None:
        self._opened = partial(StoredModels, workspace, models, template.labels)
        self._template, self._texts, self._scoring = template, test.texts, scoring
        self.key, self.prompts = digest(asdict(template)), len(test)

    def answers(self, demonstrations: Rows) -> tuple[Output, Cost]:
        prompt = self._template.prompt(demonstrations.examples(range(len(demonstrations))))
        with progress("Comparing", self.prompts) as bar, self._opened(bar.advance) as models:
            found = classify(models.score, prompt, self._texts)
        return _output(np.arange(self.prompts), found, self._scoring), models.cost


class EarlierRun:
    """With its own model and threshold, on those test rows that had no part in choosing it."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        rows: TableRef,
        test: Rows,
        folder: Place,
        apply: Apply,
    ) -> None:
        self._settings, self._test, self._folder, self._apply = settings, test, folder, apply
        self._note = workspace.read_note(rows, RowsNote)
        result = self._checked_result()
        self._tested = pl.read_parquet((folder / "predictions.parquet").read_bytes())
        self.key = digest(result["mlflow_run_id"])
        self._saved: SavedClassifier | None = None
        if result.get("order_digest", result["data"]["digest"]) == self._note.digest:
            is_unused = np.isin(test.row_ids, self._tested["row_id"].to_numpy())
        else:
            self._saved = SavedClassifier.read(folder)
            self._values = self._as_it_reads_them(self._saved)
            self._texts = [self._saved.row_format.text(row) for row in self._values]
            is_unused = self._unused_by(result, workspace, rows)
        self.positions: Ints = np.flatnonzero(is_unused)
        self.prompts = (
            len(self.positions) if self._saved and self._saved.predictor.asks_model else 0
        )
        if not len(self.positions):
            raise InputError(
                f"No test row of this run is known to have had no part in choosing {folder}. Split "
                "the rows as that run did, or leave it out of --compare."
            )

    def _checked_result(self) -> Any:
        result, note = read_json_if_whole(self._folder / "result.json"), self._note
        if not (result and (self._folder / "predictions.parquet").is_file()):
            raise InputError(f"{self._folder} is not a run's folder. Check --compare.")
        theirs = result["data"]
        if (theirs["label_column"], theirs["labels"]) != (note.label_column, note.labels):
            raise InputError(
                f"{self._folder} predicts {theirs['label_column']} ({', '.join(theirs['labels'])}), "
                f"and this run {note.label_column} ({', '.join(note.labels)}). Leave it out of "
                "--compare."
            )
        return result

    def _as_it_reads_them(self, saved: SavedClassifier) -> Values:
        settings = self._settings
        if lost := [name for name in saved.needed_columns if name not in self._note.columns]:
            raise InputError(
                f"{self._note.name} has no column {lost[0]}, which {self._folder} shows. Leave it "
                "out of --compare."
            )
        if not self._note.is_own_table:
            return self._test.features()
        if read_source(settings).digest() != self._note.digest:
            raise InputError(f"{self._note.name} has changed during the run. Run it again.")
        queries = queries_for(saved, new_rows_of(saved).read(source_of(settings)))
        return queries.values(self._test.row_ids)

    def _unused_by(self, result: Any, workspace: Workspace, rows: TableRef) -> Any:
        """Its own test rows and, if its workspace can tell them, rows that are new since."""
        root = place_of(result["settings"]["workspace"])
        there = Workspace(root) if WorkspacePaths(root).format_file.exists() else workspace
        if earlier := rows_of_run(there, result["mlflow_run_id"]):
            known = earlier_splits(workspace, self._settings, rows, there, earlier)
            used = known.filter(pl.col("split") != "test")["row_id"].to_numpy()
            return ~np.isin(self._test.row_ids, used)
        return pl.Series(self._texts).is_in(self._tested["text"].implode()).to_numpy()

    def answers(self, demonstrations: Rows) -> tuple[Output, Cost]:
        if saved := self._saved:
            values = [self._values[position] for position in self.positions]
            found, cost = self._apply(saved, values, "Comparing")
            return _output(self.positions, found, saved.model_settings.get("scoring")), cost
        rows = self._tested.filter(pl.col("row_id").is_in(self._test.row_ids.tolist()))
        labels, chance = len(self._note.labels), rows["probability"].to_numpy()
        is_whole = labels == 2 and not rows["probability"].has_nulls()
        chances = np.stack([1 - chance, chance], axis=1) if is_whole else None
        return Output(
            self.positions, rows["prediction"].fill_null(labels).to_numpy(), chances
        ), Cost()
