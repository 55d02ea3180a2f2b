"""What `--compare` takes besides methods: a user's prompt file, and an earlier run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fairjudge.addresses import Place, place_of
from fairjudge.classifier import Answers, Classifier
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.sources.snapshots import copy_or_original
from fairjudge.connectors.sources.source import source_of
from fairjudge.connectors.store.files import read_json_if_whole
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.cost import Cost
from fairjudge.core.prompts import Example
from fairjudge.core.rows import PLACE
from fairjudge.core.scoring import classify
from fairjudge.errors import InputError
from fairjudge.fitting.ingesting import read_source
from fairjudge.fitting.job import Job
from fairjudge.fitting.serializing import held_back_rows, row_format
from fairjudge.model.features import Values
from fairjudge.model.file import SavedClassifier
from fairjudge.model.queries import new_rows_of, queries_for
from fairjudge.progress import progress
from fairjudge.table.matching import matched, with_their_copies
from fairjudge.table.personal import with_masks
from fairjudge.table.storing import rows_of_run
from fairjudge.table.table import TEST, Table
from fairjudge.verdicts.held_out import answers_table


def outside_rivals(job: Job, table: Table) -> "list[PromptRival | EarlierRun]":
    """Open each, and refuse one that cannot be compared. No model is asked."""
    rivals: list[PromptRival | EarlierRun] = []
    for name, path in job.outside_rivals.items():
        if (folder := copy_or_original(path)).is_dir():
            rivals.append(EarlierRun(job, table, name, folder))
        else:
            rivals.append(PromptRival(job, table, name, path))
    return rivals


def ask_saved(job: Job, saved: SavedClassifier, rows: Values, title: str) -> Answers:
    """Ask a saved classifier, with its own models and threshold, on this job's machine."""
    names = {"device", "concurrency"}
    names |= {"workspace"} if job.cache else set()
    names |= {"max_calls"} if saved.model_settings.get("base_url") else set()
    classifier = Classifier(saved, open_models=job.models, **job.settings.model_dump(include=names))
    with progress(title, len(rows)) as bar:
        return classifier.answer(rows, bar.advance)


class PromptRival:
    """The user's wording on this run's model and rows. Its `{{examples}}` are this run's."""

    def __init__(self, job: Job, table: Table, name: str, path: Place) -> None:
        self._job = job
        self._table = table
        self._name = name
        with_prompt = job.changed(prompt=path, instruction=None)
        self._template = row_format(with_prompt, table.facts).template
        self._test = held_back_rows(table)
        self.prompts = len(self._test)

    def answers(self, demonstrations: Sequence[Example]) -> tuple[pl.DataFrame, Cost]:
        job, prompt = self._job, self._template.prompt(demonstrations)
        with (
            progress("Comparing", self.prompts) as bar,
            StoredModels(job.cache, job, self._template.labels, bar.advance) as models,
        ):
            predictions, probabilities = classify(models.score, prompt, self._test.texts)
        chances = None if job.settings.scoring == "text" else probabilities
        places = self._test.marks[PLACE]
        return answers_table(self._table, self._name, places, predictions, chances), models.cost


class EarlierRun:
    """A run as it was shipped, on those test rows that had no part in choosing it.

    If it ran on the very same rows, its stored answers stand, and no model is asked.
    """

    def __init__(self, job: Job, table: Table, name: str, folder: Place) -> None:
        self._job = job
        self._table = table
        self._name = name
        self._folder = folder
        self._test = held_back_rows(table)
        result = self._checked_result()
        self._tested = pl.read_parquet((folder / "predictions.parquet").read_bytes())
        self._saved: SavedClassifier | None = None
        if result.get("order_digest", result["data"]["digest"]) == table.facts.digest:
            is_unused = np.isin(self._test.row_ids, self._tested["row_id"].to_numpy())
        else:
            self._saved = SavedClassifier.read(folder)
            self._values = self._as_it_reads_them(self._saved)
            is_unused = self._unused_by(result, self._saved)
        self._positions: Ints = np.flatnonzero(is_unused)
        asks_model = self._saved and self._saved.predictor.asks_model
        self.prompts = len(self._positions) if asks_model else 0
        if not len(self._positions):
            raise InputError(
                f"No test row of this run is known to have had no part in choosing {folder}. Split "
                "the rows as that run did, or leave it out of --compare."
            )

    def _checked_result(self) -> Any:
        result, facts = read_json_if_whole(self._folder / "result.json"), self._table.facts
        if not (result and (self._folder / "predictions.parquet").is_file()):
            raise InputError(f"{self._folder} is not a run's folder. Check --compare.")
        theirs = result["data"]
        if (theirs["label_column"], theirs["labels"]) != (facts.label_column, facts.labels):
            raise InputError(
                f"{self._folder} predicts {theirs['label_column']} ({', '.join(theirs['labels'])}), "
                f"and this run {facts.label_column} ({', '.join(facts.labels)}). Leave it out of "
                "--compare."
            )
        return result

    def _as_it_reads_them(self, saved: SavedClassifier) -> Values:
        settings, facts = self._job.settings, self._table.facts
        if lost := [name for name in saved.needed_columns if name not in facts.column_names]:
            raise InputError(
                f"{facts.name} has no column {lost[0]}, which {self._folder} shows. Leave it out of "
                "--compare."
            )
        if not facts.is_own_table:
            return self._test.features()
        if read_source(settings).digest() != facts.digest:
            raise InputError(f"{facts.name} has changed during the run. Run it again.")
        queries = queries_for(saved, new_rows_of(saved).read(source_of(settings)))
        return queries.values(self._test.row_ids)

    def _unused_by(self, result: Any, saved: SavedClassifier) -> Bools:
        """Mark its own test rows and, if its workspace can tell them, rows that are new since."""
        root, facts = place_of(result["settings"]["workspace"]), self._table.facts
        there = Workspace(root) if WorkspacePaths(root).format_file.exists() else self._job.cache
        if there and (earlier := rows_of_run(there, result["mlflow_run_id"])):
            earlier = with_masks(earlier, facts.protected)
            known = matched(self._table.labelled, earlier, [*facts.shown, *facts.protected])
            chose = known.filter(pl.col("split") != TEST)["row_id"].implode()
            has_chosen = with_their_copies(self._table, self._table.rows["row_id"].is_in(chose))
            return has_chosen.not_().gather(self._test.marks[PLACE]).to_numpy()
        texts = pl.Series([saved.row_format.text(row) for row in self._values])
        return texts.is_in(self._tested["text"].implode()).to_numpy()

    def answers(self, demonstrations: Sequence[Example]) -> tuple[pl.DataFrame, Cost]:
        chances: Floats | None = None
        if self._saved:
            rows = [self._values[position] for position in self._positions]
            asked = ask_saved(self._job, self._saved, rows, "Comparing")
            predictions, cost = asked.predictions, asked.cost
            if self._saved.model_settings.get("scoring") != "text":
                chances = asked.probabilities
        else:
            stored = self._tested.filter(pl.col("row_id").is_in(self._test.row_ids.tolist()))
            label_count, chance = len(self._table.facts.labels), stored["probability"]
            predictions, cost = stored["prediction"].fill_null(label_count).to_numpy(), Cost()
            if label_count == 2 and not chance.has_nulls():
                chances = np.stack([1 - chance.to_numpy(), chance.to_numpy()], axis=1)
        places = self._test.marks[PLACE][self._positions]
        return answers_table(self._table, self._name, places, predictions, chances), cost
