"""Judge each batch that a task's champion answers, and keep a history of the batches."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.classifier import Classifier
from fairjudge.clock import now
from fairjudge.connectors.outputs.batches import Batch, Batches
from fairjudge.connectors.sources.source import MissingSourceError
from fairjudge.connectors.store.files import digest, replacing
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import Grid, NoRowsError
from fairjudge.connectors.tracking.registry import Version
from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.bounds import gap_interval
from fairjudge.core.fairness.limits import NO_GAP_LIMIT, Limits
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.methods import METHODS
from fairjudge.model.problem import USUAL_LIMIT
from fairjudge.model.queries import new_rows_of
from fairjudge.progress import say
from fairjudge.refreshing.reference import MOST_COMPARED, SCORE, Reference, reference_of
from fairjudge.refreshing.state import FAILED, TaskState
from fairjudge.report.batches import draw_batches
from fairjudge.settings import Settings
from fairjudge.table.grouping import groups_of
from fairjudge.table.storing import table_of_run
from fairjudge.verdicts.answers import UNLABELLED, Answers, weights_of
from fairjudge.verdicts.drift import (
    BROKEN_FEED,
    LIMIT_BROKEN,
    UsualColumn,
    batches_over_limit,
    changes_in,
)
from fairjudge.verdicts.limits import measure

_FIGURES = ("key", "rows", "score_drift", "counts", "gap", "low", "high", "max_gap")


class BrokenFeedError(InputError):
    """A batch is so unlike the fit's rows that its answers would be wrong."""


@dataclass(frozen=True)
class Champion:
    settings: Settings
    """The task's."""
    workspace: Workspace
    version: Version
    classifier: Classifier


class Watch:
    """Looks at one batch on its way to the output. `batch` is then its entry in the history."""

    def __init__(self, champion: Champion) -> None:
        self._champion = champion
        self.state = TaskState(champion.workspace, champion.version.name)
        self.batch: Record | None = None

    def check(self, batches: Batches) -> Batches:
        """Pass the rows on, and raise `BrokenFeedError` after the last, unless `anyway` was given."""
        rng = np.random.default_rng(0)
        sample = None
        row_count = 0
        for rows, answers in batches:
            yield rows, answers
            row_count += len(rows)
            part = pl.DataFrame({str(place): cells for place, cells in enumerate(rows.cells)})
            part = part.hstack(pl.DataFrame(answers.select(["prediction", "score"])))
            part = part.with_columns(draw=rng.random(len(rows)))
            sample = pl.concat([part] if sample is None else [sample, part])
            sample = sample.top_k(MOST_COMPARED, by="draw")
        if sample is None:
            return
        table = sample.to_arrow()
        cells = [
            table[place].combine_chunks().cast(pa.string()) for place in range(len(rows.cells))
        ]
        self.batch = self._judged((Grid(rows.source, rows.names, cells), table), row_count)
        if self.batch["outcome"] == BROKEN_FEED and not self._champion.classifier.anyway:
            raise BrokenFeedError(
                f"{self.batch['reason']} Nothing was written. Mend the rows, or fit again if the "
                "change is meant. --anyway answers all the same."
            )

    def entry(self, outcome: str, reason: str, **figures: Any) -> Record:
        entry = {"when": now(), "version": self._champion.version.version, "drift": {}}
        unknown = dict.fromkeys(_FIGURES)
        return entry | {"outcome": outcome, "reason": reason} | unknown | figures

    def _judged(self, sample: Batch, row_count: int) -> Record:
        champion = self._champion
        rows, answers = sample
        saved = champion.classifier.saved
        reference = reference_of(champion.workspace, champion.version.run_id, saved)
        if not reference:
            return self.entry("unchecked", "The champion's rows are lost.", rows=row_count)
        usual = dict(reference.columns)
        columns = reference.values_of(rows)
        if (scores := self._usual_scores(reference)) is not None:
            usual[SCORE] = UsualColumn(scores, "score")
            columns[SCORE] = answers["score"].to_numpy()
        changes = changes_in(usual, columns)
        drift = {name: round(change.distance, 4) for name, change in changes.items()}
        # The same rows give the same key, so that a repeat takes the place of its first entry.
        key = digest(champion.version.version, rows.digest_in_any_order())
        figures = {"key": key, "rows": row_count, "score_drift": drift.pop(SCORE, None)}
        figures["drift"] = drift

        if fault := reference.fault_among(changes):
            return self.entry(BROKEN_FEED, f"The rows look broken: {fault}.", **figures)
        drifted = [name for name, change in changes.items() if change.has_drifted]
        reason = f"Drifted from the fit: {', '.join(drifted).lower()}. " if drifted else ""
        outcome = "drifted" if drifted else "steady"
        counts = self._counts(reference, sample)
        if counts is None:
            return self.entry(outcome, f"{reason}The rows' groups are not known.", **figures)

        limits = _limits_of(champion.settings)
        present = counts[counts.any(axis=(1, 2))]
        low, high = gap_interval(present, limits.gap)
        gap = measure(present, limits.gap)["gap"]
        max_gap = limits.max_gap if limits.max_gap < NO_GAP_LIMIT else None
        figures |= {"gap": gap, "low": low, "high": high, "max_gap": max_gap}
        reason += f"The gap in selection rates is {gap:.3f}."
        earlier = [
            batch["counts"]
            for batch in self.state.batches()
            if batch["version"] == champion.version.version and batch["key"] != key
            if np.shape(batch["counts"]) == counts.shape
        ]
        if number := batches_over_limit([*earlier, counts], limits):
            outcome = LIMIT_BROKEN
            which = "This batch is" if number == 1 else f"The last {number} batches together are"
            reason += f" {which} clearly over the limit."
        elif gap and gap > limits.max_gap:
            outcome = "in doubt"
            reason += " That is over the limit, but may be chance."
        return self.entry(outcome, reason, counts=counts.tolist(), **figures)

    def _usual_scores(self, reference: Reference) -> Floats | None:
        """Score the fit's rows, or if that needs a model, take the run's held-out scores."""
        champion = self._champion
        if not champion.classifier.saved.roles:
            return np.asarray(champion.classifier.answer_table(reference.rows)["score"])
        held_out = table_of_run(champion.workspace, champion.version.run_id, "predictions")
        if held_out is None or "score" not in held_out.columns or not held_out["score"].count():
            return None
        return held_out["score"].to_numpy()

    def _counts(self, reference: Reference, sample: Batch) -> Floats | None:
        """Count the answers in each of the fit's groups, if the rows name at least two of those."""
        rows, answers = sample
        settings = self._champion.settings
        saved = self._champion.classifier.saved

        def groups_in(grid: Grid) -> pl.Series:
            cells, _ = new_rows_of(saved).values(grid, reference.protected)
            if set(reference.protected) <= cells.keys():
                with suppress(InputError):  # Values that make no groups leave the gap unknown.
                    return groups_of(grid, {n: cells[n] for n in reference.protected}, settings)
            return pl.repeat(None, len(grid), dtype=pl.String, eager=True)

        names = sorted(groups_in(reference.rows).drop_nulls().unique())
        people = pl.int_range(pl.len())
        if reference.person in rows.columns:  # A person's rows count once.
            named = pl.Series(rows.columns[reference.person]).rank("dense")
            people = pl.lit(named).fill_null(-people)
        groups = groups_in(rows).cast(pl.Enum(names), strict=False).to_physical()
        known = pl.DataFrame(answers.select(["prediction"]))
        known = known.with_columns(group=groups, person=people).drop_nulls()
        if known["group"].n_unique() < 2:
            return None
        return Answers(
            known["group"].to_numpy().astype(np.int64),
            np.full(len(known), UNLABELLED),
            known["prediction"].to_numpy(),
            names,
            saved.labels,
            weights_of(known["person"].to_numpy()),
        ).counts()


def _limits_of(settings: Settings) -> Limits:
    """New rows have no labels, so only a limit on the selection rates can be checked."""
    usual = USUAL_LIMIT if METHODS[settings.method].keeps_to_limit else NO_GAP_LIMIT
    is_on_rates = settings.fairness == "demographic-parity"
    max_gap = (settings.max_gap or usual) if is_on_rates else NO_GAP_LIMIT
    return Limits("dp_gap", max_gap, min_ratio=settings.min_ratio)


@contextmanager
def watching(champion: Champion, *, is_recorded: bool = True) -> Iterator[Watch]:
    """Enter the batch in the task's history once it is written, or refused."""
    watch = Watch(champion)

    def record(batch: Record | None) -> None:
        if batch and is_recorded:
            batches = watch.state.add_batch(batch)
            with replacing(watch.state.plot_file) as partial:
                draw_batches(champion.version.name, batches).savefig(partial, format="png")

    try:
        yield watch
    except (NoRowsError, MissingSourceError):
        raise
    except InputError as error:
        if not isinstance(error, BrokenFeedError):
            watch.batch = watch.entry(FAILED, str(error))
        record(watch.batch)
        raise
    record(watch.batch)
    if watch.batch:
        say(f"{watch.batch['outcome'].capitalize()}. {watch.batch['reason']}")
