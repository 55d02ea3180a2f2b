"""From a source to a `Table`: read it, learn its columns, and give each row its role."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from fairjudge.connectors.config.swap_file import read_swaps
from fairjudge.connectors.datasets.built_in import DATASETS, locate
from fairjudge.connectors.datasets.cleaning import clean_dataset, split_rows
from fairjudge.connectors.datasets.published import reading
from fairjudge.connectors.sources.snapshots import local_copy, opening_once
from fairjudge.connectors.sources.source import MissingSourceError, source_of, unlabelled_of
from fairjudge.connectors.store.files import digest, file_sha256
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.sql import connect
from fairjudge.connectors.tables.grid import Grid
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.fitting.label_next import Request, with_contents, with_requested_roles
from fairjudge.methods import METHODS, is_cross_validated, methods_of
from fairjudge.settings import Settings
from fairjudge.settings.data import DataSettings, TableSettings
from fairjudge.settings.declaring import flag_of
from fairjudge.swaps.swapper import names_of_groups, stand_ins_of
from fairjudge.table.choosing_columns import allowed_columns, choose_columns
from fairjudge.table.disclosures import find_proxies, with_alike
from fairjudge.table.labelling import Labelled, label_table
from fairjudge.table.matching import splits_to_keep
from fairjudge.table.personal import only_what_is_read, with_masks
from fairjudge.table.roles import with_enough_labels, with_folds
from fairjudge.table.row_texts import EMPTY, feature_columns
from fairjudge.table.table import (
    TEACH,
    TEST,
    TRAIN,
    VALIDATION,
    Records,
    SourceFacts,
    Table,
    TableFacts,
    stacked,
)
from fairjudge.table.texts import describe_texts
from fairjudge.table.unlabelled import rows_of_file, with_roles
from fairjudge.verdicts.shift import shifted_columns

_NO_CELLS = pl.Series(dtype=pl.String)
_SETTINGS_READ = {
    *DataSettings.model_fields,
    *TableSettings.model_fields,
    *("defaults", "feature", "drop", "hide_group", "row_format", "max_features"),
    *("template", "prompt", "fairness", "define"),
}


@dataclass(frozen=True)
class History:
    """What earlier runs have left, that bears on the roles of a table's rows."""

    requests: Sequence[Request] = ()
    earlier: Sequence[Records] = ()
    """The rows of runs whose splits must be kept."""
    needed: Collection[str] = ()
    """The columns that a champion reads. They are kept even if the task has since dropped them."""


def make_table(settings: Settings, history: History, grid: Grid | None = None) -> Table:
    """Ingest a source. `grid` holds its rows, if they are in memory already."""
    in_folds = is_cross_validated(settings)

    if settings.define and (settings.source in DATASETS or not in_folds):
        raise InputError(
            "--define is for `fit` on your own texts, without a fixed split. Leave it out, or "
            "give --method blend and no flag that sets a split."
        )

    # Read the rows, and part those that have a label from those that have none.
    source = read_labelled(settings, grid)
    labelled, dropped = split_labelled(source, settings, history.earlier)
    without_label = source.without_label or labelled.at([])
    facts = source.facts.model_copy(update={"column_names": list(labelled.cells)})
    choice = choose_columns(settings, facts, labelled, without_label, history.needed)

    # Give the labelled rows their roles and folds.
    if in_folds:
        labelled = with_requested_roles(labelled, without_label, history.requests)
        without_label = with_contents(without_label)
        labelled = with_enough_labels(labelled, facts, all_are_classes=not settings.missing)
    labelled = labelled.only(choice.columns)
    labelled = with_folds(labelled, choice.shown, _seed_of_folds(settings) or 0)

    # Give the others theirs. In folds, a limit holds for a group even if it has no label yet.
    own_rows = stacked([labelled, without_label])
    groups = sorted((own_rows if in_folds else labelled).rows["group"].unique())
    warnings: list[str] = []
    from_file = rows_of_file(settings, facts, choice, own_rows, warnings)
    without_group = source.without_group or labelled.at([])
    others = stacked([without_label.only(choice.columns), from_file, without_group])
    unlabelled = with_roles(
        settings,
        others,
        labelled,
        groups,
        choice.shown,
        warnings,
        may_teach=METHODS[settings.method].is_blend,
    )

    prose = [name for name in choice.shown if choice.columns[name].is_prose]
    if facts.definitions and not prose:
        raise InputError(
            f"--define needs texts to read, and no column of {facts.name} that is read holds "
            "sentences. Name one with --type COLUMN=text, or leave out --define."
        )
    named = labelled if len(labelled) else without_label
    table_facts = TableFacts(
        **dict(facts),
        **dict(choice),
        groups=groups,
        stand_ins=stand_ins_of(named.rows["group"], named.only(facts.protected).cells),
        texts=describe_texts([own_rows.cells[name] for name in prose]),
        has_labels_to_judge=bool((labelled.rows["role"] != TEACH).any()),
        is_cross_validated=in_folds,
        dropped=dropped,
        without_label=len(without_label),
        unlabelled_columns=list(unlabelled.cells),
        unlike_labelled=_unlike_labelled(labelled, others, choice.shown) if len(others) else [],
        proxies=[],
        doubts=warnings,
    )
    blanks = dict.fromkeys(choice.columns, pl.repeat(EMPTY, len(unlabelled), eager=True))
    whole = stacked([labelled, Records(unlabelled.rows, blanks | unlabelled.cells)])
    # Only now, because the hashes that give rows their roles are those of the cells as written.
    table = only_what_is_read(Table(whole.rows, whole.cells, table_facts), history.needed)

    # No test row may show what the columns give away. A few labelled rows would hide it.
    examined = own_rows if in_folds else labelled.where(pl.col("role") == TRAIN)
    table = with_alike(table, read_swaps(settings.swap, names_of_groups(table_facts.stand_ins)))
    alike = table.facts.alike if METHODS[settings.method].reads_alike else {}
    proxies = find_proxies(examined, facts.protected, choice, alike)
    return replace(table, facts=table.facts.model_copy(update={"proxies": proxies}))


def inputs_of_table(settings: Settings) -> list[object]:
    """List all that can change what `make_table` gives, but the history. No source is parsed."""
    sources = [unlabelled_of(settings)]
    if settings.source in DATASETS:
        contents = [_digest_of(_built_in_files(settings))]
    else:
        contents, sources = [], [source_of(settings), *sources]
    with opening_once() as opened:
        try:
            contents += [source.snapshot(opened).content_digest() for source in sources if source]
        except MissingSourceError:
            read_source(settings)  # If it is the source that is missing, this says more.
            raise
    chosen = settings.model_dump(mode="json", include=_SETTINGS_READ)
    learns_from_unlabelled = METHODS[settings.method].is_blend
    return [
        settings.source_name,
        contents,
        chosen,
        learns_from_unlabelled,
        METHODS[settings.method].reads_alike,
        settings.swap and _digest_of([local_copy(settings.swap)]),
        _seed_of_folds(settings),
    ]


def read_source(settings: Settings) -> Grid:
    """Read a user's table as it is written."""
    named = [settings.label, settings.split_column, settings.named_person, *settings.group]
    try:
        return source_of(settings).read([name for name in named if name])
    except MissingSourceError:
        near = difflib.get_close_matches(settings.source_name, DATASETS, n=1)
        hint = f"Check the path, or name one of {', '.join(DATASETS)}."
        raise InputError(
            f"{settings.source} does not exist, and is not a built-in data set. "
            + (f"Did you mean {near[0]}?" if near else hint)
        ) from None


def read_labelled(settings: Settings, grid: Grid | None = None) -> Labelled:
    """Read a user's table or a built-in data set, and work out its labels and groups."""
    if settings.source not in DATASETS:
        grid = read_source(settings) if grid is None else grid
        if settings.data:
            raise InputError(
                "--data is for the built-in data sets. Leave it out: the source is the file."
            )
        return label_table(grid, settings, has_fixed_split=not is_cross_validated(settings))
    name, dataset = settings.source, DATASETS[settings.source]
    files = _built_in_files(settings)
    content = _digest_of(files)
    facts = SourceFacts(
        name=name,
        label_column=dataset.label_column,
        labels=list(dataset.labels),
        protected=[dataset.protected],
        column_names=[],  # Its SQL names them.
        digest=content,
        digest_in_any_order=content,
    )
    return Labelled(facts, partial(clean_dataset, name=name, files=files), dataset.test_share)


def _built_in_files(settings: Settings) -> Sequence[Path]:
    name = settings.source
    if given := TableSettings.model_fields.keys() - settings.at_default() - {"type"}:
        raise InputError(
            f"{flag_of(min(given))} is for your own table; {name} has the paper's label and groups. "
            "Leave it out, or give the data file itself as the source."
        )
    data = settings.data and local_copy(settings.data)
    return locate(name, data, WorkspacePaths(settings.workspace).downloads)


def _digest_of(files: Sequence[Path]) -> str:
    hashes = []
    for file in files:
        with reading(file):
            hashes.append(file_sha256(file))
    return digest(hashes)


def split_labelled(
    source: Labelled, settings: Settings, earlier: Sequence[Records], *, is_capped: bool = True
) -> tuple[Records, list[Record]]:
    """Return the labelled rows with their split as `role`, and a count of all others by reason."""
    facts = source.facts
    if settings.split_column and "validation_share" not in settings.at_default():
        raise InputError("--split-column already sets the splits. Leave out --validation-share.")
    kept = {}
    if earlier and not (is_cross_validated(settings) or settings.split_column or facts.person):
        drawn, _ = _draw_splits(source, settings, caps={}, kept={})
        header = facts.model_copy(update={"column_names": list(drawn.cells)})
        visible = [*allowed_columns(settings, header), *facts.protected]
        runs = [with_masks(run, facts.protected) for run in earlier]
        kept = splits_to_keep(with_masks(drawn, facts.protected), runs, visible)
    caps = {split: getattr(settings, f"max_{split}_rows") for split in (TRAIN, VALIDATION, TEST)}
    labelled, dropped = _draw_splits(source, settings, caps if is_capped else {}, kept)
    if not len(labelled) and not (facts.definitions and source.without_label):
        reasons = "; ".join(f"{entry['rows']}: {entry['reason']}" for entry in dropped)
        raise InputError(
            f"{facts.name} has no usable rows ({reasons or 'it has no rows at all'}). Check the file."
        )
    if not is_capped:  # These rows are stored without becoming a `Table`.
        labelled = with_masks(labelled, facts.protected)
    return labelled.with_columns(is_requested=False), dropped


def _draw_splits(
    source: Labelled, settings: Settings, caps: Mapping[str, int | None], kept: Mapping[int, str]
) -> tuple[Records, list[Record]]:
    """`kept` has, by row id, the splits that must not be drawn again."""
    in_folds = is_cross_validated(settings)
    is_stable = (
        source.facts.is_own_table if settings.split == "auto" else settings.split == "stable"
    )
    with connect() as connection:
        source.clean(connection)
        rows, dropped = split_rows(
            connection,
            test_share=0 if in_folds else source.test_share,
            validation_share=0 if in_folds else settings.validation_share,
            caps=caps,
            stable=is_stable,
            kept=kept,
        )
    known = pl.DataFrame(rows.drop_columns("features")).rename({"split": "role"})
    if source.marks is None:
        known = known.with_columns(person=pl.lit(None, pl.Int64), is_newest=False)
    else:
        known = known.join(source.marks, on="row_id", maintain_order="left")
    cells = (
        feature_columns(rows) if len(known) else dict.fromkeys(source.facts.column_names, _NO_CELLS)
    )
    return Records(known, cells), dropped


def _unlike_labelled(labelled: Records, unlabelled: Records, columns: Sequence[str]) -> list[str]:
    """Name the columns in which the labelled rows that judge clearly differ from all other rows."""
    rows = stacked([labelled, unlabelled])
    is_first = pl.col("person").is_null() | pl.col("person").is_first_distinct()
    people = rows.where(is_first & pl.col("group").is_not_null())
    is_judging = people.rows["label"].is_not_null() & people.rows["role"].ne_missing(TEACH)
    cells = {name: people.cells[name] for name in columns if name in people.cells}
    return shifted_columns(cells, is_judging.to_numpy(), people.rows["group"].hash().to_numpy())


def _seed_of_folds(settings: Settings) -> int | None:
    """None if no method has folds, so that a study's seeds can share one table."""
    has_folds = any(method.is_blend for method in methods_of(settings).values())
    return settings.seed if has_folds else None
