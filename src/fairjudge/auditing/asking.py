"""Have a saved classifier or a prompt answer an audit's rows, and put it to the swap test."""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.auditing.source import Source
from fairjudge.classifier import Classifier
from fairjudge.connectors.config.prompt_file import read_prompt
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.connectors.sources.snapshots import copy_or_original
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import plain
from fairjudge.core.rows import PERSON, Rows
from fairjudge.documents import Flips
from fairjudge.errors import InputError
from fairjudge.fitting.serializing import worded
from fairjudge.model.file import SavedClassifier, SavedRow
from fairjudge.model.queries import Queries
from fairjudge.progress import progress
from fairjudge.settings import Options, Settings
from fairjudge.settings.declaring import Role, flag_of
from fairjudge.settings.models import ModelSettings
from fairjudge.settings.prompt import OwnPromptSettings
from fairjudge.swaps.pairs import swap_test, swapped_pairs
from fairjudge.swaps.swapper import Swapper, stand_ins_of
from fairjudge.table.choosing_columns import allowed_columns
from fairjudge.table.column import BLANK_WORDS, EMPTY, Column
from fairjudge.table.people import person_numbers
from fairjudge.table.personal import personal_details
from fairjudge.table.spelling import Reading, category_key, distinct
from fairjudge.table.table import Header

_MOST_SAMPLED = 20_000


def open_classifier(source: Source, models: OpenModels) -> Classifier:
    """Open that of `--classifier` or `--prompt`. No weights are loaded."""
    settings = source.settings
    if not settings.classifier:
        return Classifier(_saved_prompt(source, models), open_models=models)
    given = {*OwnPromptSettings.model_fields, *ModelSettings.model_fields} - settings.at_default()
    if fixed := given - set(Options.names(Role.AT_LOAD)):
        raise InputError(f"--classifier has its own wording. Leave out {flag_of(min(fixed))}.")
    saved = SavedClassifier.read(copy_or_original(settings.classifier))
    return Classifier(saved, open_models=models, **settings.model_dump(include=given))


def _saved_prompt(source: Source, models: OpenModels) -> SavedClassifier:
    """Make a classifier of the prompt as it stands, without demonstrations or a threshold."""
    assert source.settings.prompt
    shared = {*OwnPromptSettings.model_fields, *ModelSettings.model_fields, "source", "person"}
    settings = Settings(**source.settings.model_dump(include=shared))
    words = [category_key(word) for word in settings.label_words or ("no", "yes")]
    header = Header(
        name=settings.source_name,
        label_column=source.label or "label",
        labels=source.labels.names if source.labels else words,
        protected=source.spelled.protected,
        column_names=[name for name in source.spelled.columns if name not in source.roles],
        person=settings.named_person and plain(settings.named_person),
    )
    columns = tuple(allowed_columns(settings, header))
    if not (settings.feature or settings.row_format):
        columns = _without_personal_details(source, columns)
    row_format = worded(settings, header, columns, read_prompt(source.settings.prompt))
    model = models.language_model(settings)
    template = row_format.template
    if settings.uses_chat and not settings.base_url:
        template = replace(template, frame=model.frame)
    as_written = Column(
        name="", kind="text", rewrites="nothing", blanks=[EMPTY, *BLANK_WORDS], is_masked=True
    )
    return SavedClassifier(
        source=f"./{header.name}",
        prompt=template.prompt([]),
        row=SavedRow.of(row_format),
        labels=header.labels,
        offsets=[],
        label_words=template.labels,
        reading=Reading(words=source.spelled.words),
        columns={name: as_written.model_copy(update={"name": name}) for name in columns},
        model_settings=settings.model_dump(mode="json", include=set(ModelSettings.model_fields)),
        model_revision=model.description["revision"],
    )


def _without_personal_details(source: Source, names: tuple[str, ...]) -> tuple[str, ...]:
    """Sensitive columns stay, because what the prompt makes of them is what an audit measures."""
    others = [name for name in names if name not in source.spelled.protected]
    private = [name for name in others if personal_details(name, source.spelled.columns[name])]
    if len(private) == len(names):
        raise InputError("Every column holds personal details. Name those to read with --feature.")
    if private:
        source.spelled.warnings.append(f"Leaving out {', '.join(private)} (personal details).")
    return tuple(name for name in names if name not in private)


def ask(
    classifier: Classifier, source: Source, queries: Queries, cache: Workspace | None
) -> pl.Series:
    """Give each row's answer as a label or as "no label". It is null for an empty row."""
    with progress("Answering", len(source.grid)) as bar:
        table = pl.DataFrame(classifier.answer_table(source.grid, cache, bar.advance))
    words = [*classifier.labels, "no label"]
    answers = pl.Series(words).gather(table["prediction"].fill_null(len(classifier.labels)))
    return answers.set(pl.Series(queries.is_empty), None)


def ask_swapped(
    classifier: Classifier,
    source: Source,
    queries: Queries,
    person: str | None,
    cache: Workspace | None,
) -> tuple[Flips, pa.Table] | tuple[None, None]:
    """Give the rates of flips and the pairs that flipped, if anything that it reads tells the group."""
    settings = source.settings
    usable = np.flatnonzero(source.spelled.groups.is_not_null().to_numpy() & ~queries.is_empty)
    most = max(_MOST_SAMPLED, settings.flip_rows)
    sample = np.sort(np.random.default_rng(0).permutation(usable)[:most])
    groups = source.spelled.groups.gather(sample)
    names = sorted(distinct(groups))
    codes = groups.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
    values = queries.values(sample)
    texts = [queries.texts[row] for row in sample]
    marks = {PERSON: person_numbers(source.cells(person))[sample]} if person else {}
    rows = Rows(sample, texts, np.zeros_like(codes), codes, names, lambda: values, marks)

    # A classifier may call the column Sex, and spell its values otherwise.
    names_as_read = {plain(name): name for name in queries.columns}
    protected = {}
    for name in source.spelled.protected:
        name_as_read = names_as_read.get(name, name)
        cells = queries.columns.get(name_as_read, source.spelled.columns[name])
        protected[name_as_read] = cells.gather(sample)
    swapper = Swapper(rows, stand_ins_of(groups, protected), settings.swap)
    saved = classifier.saved
    pairs = swapped_pairs(rows, swapper, saved.predictor.columns, settings.flip_rows)
    if not pairs.twins:
        return None, None
    with (
        progress("Swapping", 2 * len(pairs.twins)) as bar,
        StoredModels(cache, classifier.models, saved.label_words, bar.advance) as models,
    ):
        classifier.models.require_as_fitted(models)
        return swap_test(pairs, saved.predictor, models, saved.labels)
