"""An audit of a saved classifier or of a prompt: its answers to the rows, and the swap test."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.auditing.answers import NO_LABEL, label_codes
from fairjudge.auditing.source import Source
from fairjudge.connectors.config.prompt_file import read_prompt
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.saved_model import SavedModels, settings_for
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.sources.snapshots import copy_or_original
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import plain
from fairjudge.core.arrays import Ints
from fairjudge.core.rows import PERSON, Rows
from fairjudge.documents import Flips, Record
from fairjudge.errors import InputError
from fairjudge.fitting.serializing import worded
from fairjudge.model.file import (
    Reading,
    SavedClassifier,
    SavedRow,
)
from fairjudge.model.queries import Queries, queries_for
from fairjudge.progress import progress
from fairjudge.settings import Options, Settings
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.declaring import Role
from fairjudge.settings.models import ModelSettings
from fairjudge.settings.parsing import flag_of
from fairjudge.settings.prompt import OwnPromptSettings
from fairjudge.swaps.groups import stand_ins_of
from fairjudge.swaps.pairs import swap_test, swapped_pairs
from fairjudge.swaps.swapper import Swapper
from fairjudge.table.choosing_columns import allowed_columns
from fairjudge.table.spelling import category_key, distinct
from fairjudge.table.table import Header

_USUAL_WORDS = ("no", "yes")
_MOST_SAMPLED = 20_000


@dataclass(frozen=True)
class Asked:
    """A classifier, with the audit's rows as it reads them."""

    saved: SavedClassifier
    models: SavedModels
    queries: Queries
    workspace: Workspace

    @property
    def labels(self) -> list[str]:
        return self.saved.labels

    @property
    def description(self) -> Record:
        """What it reads, and the model that it asks."""
        asks_model = self.saved.predictor.asks_model
        model = self.models.model.description if asks_model else None
        return {"columns": self.saved.needed_columns, "model": model}

    def answers(self) -> pl.Series:
        """Each row's label in words. Null for an empty row."""
        rows = np.flatnonzero(~self.queries.is_empty)
        with self._opened("Answering", len(rows)) as models:
            given, _ = self.saved.predictor.answers_to(models, self.queries.values(rows))
        words = pl.Series([*self.labels, NO_LABEL]).gather(given)
        return words.clear(len(self.queries.texts)).scatter(rows, words)

    def swap_test(self, source: Source, people: Ints | None) -> tuple[Flips, pa.Table] | None:
        """None if nothing that it reads tells the group."""
        settings, spelled, read = source.settings, source.spelled, self.queries.columns
        usable = np.flatnonzero(spelled.groups.is_not_null().to_numpy() & ~self.queries.is_empty)
        most = max(_MOST_SAMPLED, settings.flip_rows)
        sample = np.sort(np.random.default_rng(0).permutation(usable)[:most])
        groups, values = spelled.groups.gather(sample), self.queries.values(sample)
        if len(names := sorted(distinct(groups))) < 2:
            return None
        codes = groups.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
        texts = [self.queries.texts[row] for row in sample]
        marks = {} if people is None else {PERSON: people[sample]}
        rows = Rows(sample, texts, 0 * codes, codes, names, lambda: values, marks)
        # A classifier may call the column Sex, and spell its values otherwise.
        its_names = {plain(name): name for name in read}
        protected = {}
        for name in spelled.protected:
            own = its_names.get(name, name)
            protected[own] = read.get(own, spelled.columns[name]).gather(sample)
        swapper = Swapper(rows, stand_ins_of(groups, protected), settings.swap)
        predictor = self.saved.predictor
        if not (pairs := swapped_pairs(rows, swapper, predictor.columns, settings.flip_rows)).twins:
            return None
        with self._opened("Swapping", 2 * len(pairs.twins)) as models:
            return swap_test(pairs, predictor, models, self.labels)

    @contextmanager
    def _opened(self, title: str, prompts: int) -> Iterator[StoredModels]:
        with (
            progress(title, prompts) as bar,
            StoredModels(
                self.workspace, self.models, self.saved.label_words, bar.advance
            ) as models,
        ):
            self.models.require_as_fitted(models)
            yield models


def open_classifier(workspace: Workspace, source: Source, module_folders: Sequence[str]) -> Asked:
    settings = source.settings
    changed = AuditSettings.model_fields.keys() - settings.at_default()
    given = settings.model_dump(include=changed & ModelSettings.model_fields.keys())
    if settings.classifier:
        fixed = changed & {*OwnPromptSettings.model_fields, *given} - {*Options.names(Role.AT_LOAD)}
        if fixed:
            raise InputError(f"--classifier has its own wording. Leave out {flag_of(min(fixed))}.")
        saved = SavedClassifier.read(copy_or_original(settings.classifier))
    else:
        saved, given = _of_prompt(source, module_folders), {}
    models = SavedModels(saved, settings_for(saved, given), module_folders)
    queries = queries_for(saved, source.grid)
    source.spelled.warnings.extend(
        f"In {flags.sum():,} rows, {text}." for text, flags in queries.oddities.items()
    )
    return Asked(saved, models, queries, workspace)


def _of_prompt(source: Source, module_folders: Sequence[str]) -> SavedClassifier:
    """The prompt as it stands, without demonstrations or a threshold."""
    settings, spelled = source.settings, source.spelled
    assert settings.prompt
    shared = {*OwnPromptSettings.model_fields, *ModelSettings.model_fields, "source", "person"}
    own = Settings(**settings.model_dump(include=shared))
    labels = [*map(category_key, settings.label_words or _USUAL_WORDS)]
    labels = label_codes(source, [])[1] if source.label else labels
    columns = [name for name in spelled.columns if name not in source.roles]
    note = Header(
        name=settings.source_name,
        label_column=plain(settings.label or "label"),
        labels=labels,
        protected=spelled.protected,
        column_names=columns,
        person=settings.named_person and plain(settings.named_person),
    )
    shown = worded(own, note, tuple(allowed_columns(own, note)), read_prompt(settings.prompt))
    model = make_model(own, module_folders)
    template = shown.template
    if own.uses_chat and not own.base_url:
        template = replace(template, frame=model.frame)
    return SavedClassifier(
        source=f"./{note.name}",
        prompt=template.prompt([]),
        row=SavedRow.of(shown),
        labels=labels,
        offsets=[],
        label_words=template.labels,
        reading=Reading(words=spelled.words),
        model_settings=own.model_dump(mode="json", include=set(ModelSettings.model_fields)),
        model_revision=model.description["revision"],
    )
