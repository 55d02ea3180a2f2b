"""From a source to a `Table`: read it, learn its columns, and give each row its role."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from fairjudge.connectors.datasets.built_in import DATASETS, locate
from fairjudge.connectors.datasets.cleaning import clean_dataset
from fairjudge.connectors.datasets.published import reading
from fairjudge.connectors.sources.snapshots import local_copy, opening_once
from fairjudge.connectors.sources.source import MissingSourceError, source_of, unlabelled_of
from fairjudge.connectors.store.files import digest, file_sha256
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.tables.grid import Grid
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.methods import METHODS, is_cross_validated, methods_of
from fairjudge.model.file import Reading
from fairjudge.report.column_warnings import about_copies, column_warning
from fairjudge.report.personal_details import personal_details_warning
from fairjudge.settings import Settings
from fairjudge.settings.data import DataSettings, TableSettings
from fairjudge.settings.parsing import flag_of
from fairjudge.swaps.groups import stand_ins_of
from fairjudge.table import choosing_columns as choosing
from fairjudge.table.column import Column, learn_columns
from fairjudge.table.disclosures import find_proxies
from fairjudge.table.label_requests import Request, with_contents, with_requested_roles
from fairjudge.table.labelling import Labelled, label_table
from fairjudge.table.matching import splits_to_keep
from fairjudge.table.repeats import case_codes, copies_in, copies_without_labels
from fairjudge.table.roles import draw_splits, halved, require_enough_labels, with_folds
from fairjudge.table.row_texts import EMPTY
from fairjudge.table.table import (
    CONFIRM,
    TEACH,
    TEST,
    TRAIN,
    VALIDATION,
    Records,
    SourceFacts,
    Table,
    TableFacts,
    split_of_role,
    stacked,
)
from fairjudge.table.unlabelled import rows_of_file, usable_rows

_SETTINGS_READ = {
    *DataSettings.model_fields,
    *TableSettings.model_fields,
    *("defaults", "feature", "drop", "hide_group", "row_format", "max_features"),
    *("template", "prompt", "fairness"),
}


@dataclass(frozen=True)
class History:
    """What earlier runs have left, that bears on the roles of a table's rows."""

    requests: Sequence[Request] = ()
    earlier: Sequence[Records] = ()
    """The rows of runs whose splits must be kept."""
    needed: Collection[str] = field(default_factory=list)
    """The columns that a champion reads. They are kept even if the task has since dropped them."""


def inputs_of_table(settings: Settings) -> list[object]:
    """All but the history that can change what `make_table` gives. No source is parsed for it."""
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
    return [
        settings.source_name,
        contents,
        chosen,
        _learns_from_unlabelled(settings),
        _seed_of_folds(settings),
    ]


def make_table(settings: Settings, history: History, grid: Grid | None = None) -> Table:
    """`grid` holds the rows, if they are not to be read from the settings' source."""
    in_folds = is_cross_validated(settings)
    source = read_labelled(settings, grid)
    labelled, dropped = split_labelled(source, settings, history.earlier)
    facts = source.facts.model_copy(update={"column_names": list(labelled.cells)})
    own_unlabelled = source.without_label or labelled.at([])
    every_row = stacked([labelled, own_unlabelled])

    columns = _learn_columns(settings, facts, every_row)
    left_out = choosing.columns_to_leave_out(settings, facts, columns, every_row)
    allowed = [name for name in choosing.allowed_columns(settings, facts) if name not in left_out]
    shown = choosing.shown_columns(settings, allowed, columns, labelled)
    shown_columns = {name: columns[name] for name in shown}
    private = {*choosing.dropped_columns(settings, facts), *left_out} if facts.is_own_table else ()
    kept = [n for n in columns if n not in private or n in (*facts.protected, *history.needed)]

    labelled = labelled.with_columns(is_requested=False)
    if in_folds:
        labelled = with_requested_roles(with_contents(labelled), history.requests)
        own_unlabelled = with_contents(own_unlabelled)
        require_enough_labels(labelled, facts)
    labelled, own_unlabelled = labelled.only(kept), own_unlabelled.only(kept)
    copies = 1.0
    if facts.is_own_table and not (facts.person or settings.person):
        choices = [[*names, *facts.protected] for names in (kept, allowed, shown)]
        copies = copies_in(labelled, choices)
    labelled = with_folds(labelled, shown, _seed_of_folds(settings) or 0, copies)

    # Under cross-validation, a limit holds for a group even if none of its rows has a label yet.
    groups = sorted((every_row if in_folds else labelled).rows["group"].unique())
    doubts = _doubts(labelled, shown_columns) if facts.is_own_table else []
    from_file = rows_of_file(settings, facts, columns, shown, every_row.only(kept), doubts)
    unlabelled = stacked([own_unlabelled, from_file] if from_file else [own_unlabelled])
    unlabelled, unlabelled_copies = _unlabelled_roles(
        settings, unlabelled, labelled, groups, shown, doubts
    )
    if copies * unlabelled_copies > 1:
        doubts.insert(0, about_copies(copies * unlabelled_copies))

    # No test row may show what the columns give away. A few labelled rows would hide it.
    examined = every_row if in_folds else labelled.where(pl.col("role") == TRAIN)
    details = {name: personal_details_warning(name, examined.cells[name]) for name in shown}
    protected = {name: labelled.cells[name] for name in facts.protected}
    table_facts = TableFacts(
        **dict(facts),
        columns={name: columns[name] for name in kept},
        read_as=choosing.column_readings(settings, facts, columns, left_out, shown),
        left_out=left_out,
        shown=shown,
        groups=groups,
        stand_ins=stand_ins_of(labelled.rows["group"], protected),
        is_cross_validated=in_folds,
        dropped=dropped,
        without_label=len(own_unlabelled),
        unlabelled_columns=list(unlabelled.cells),
        copies=copies,
        unlabelled_copies=copies * unlabelled_copies,
        proxies=find_proxies(examined, facts.protected, shown_columns),
        personal_details={name: text for name, text in details.items() if text},
        doubts=doubts,
    )
    blank = pl.repeat(EMPTY, len(unlabelled), eager=True)
    filled = Records(unlabelled.rows, {name: unlabelled.cells.get(name, blank) for name in kept})
    whole = stacked([labelled, filled])
    return Table(whole.rows, whole.cells, table_facts)


def read_source(settings: Settings) -> Grid:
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
    """The labelled rows in their splits, and a count of all other rows by reason."""
    facts = source.facts
    if settings.split_column and "validation_share" not in settings.at_default():
        raise InputError("--split-column already sets the splits. Leave out --validation-share.")
    in_folds = is_cross_validated(settings)
    shares = (0, 0) if in_folds else (source.test_share, settings.validation_share)
    is_stable = settings.split == "stable" or (settings.split == "auto" and facts.is_own_table)
    draw = partial(draw_splits, source.clean, shares, is_stable=is_stable)
    kept = {}
    if earlier and not (in_folds or settings.split_column or facts.person):
        drawn, _ = draw()
        header = facts.model_copy(update={"column_names": list(drawn.cells)})
        visible = [*choosing.allowed_columns(settings, header), *facts.protected]
        kept = splits_to_keep(drawn, earlier, visible)
    caps = {split: getattr(settings, f"max_{split}_rows") for split in (TRAIN, VALIDATION, TEST)}
    labelled, dropped = draw(caps=caps if is_capped else {}, kept=kept)
    if not len(labelled):
        reasons = "; ".join(f"{entry['rows']}: {entry['reason']}" for entry in dropped)
        raise InputError(
            f"{facts.name} has no usable rows ({reasons or 'it has no rows at all'}). Check the file."
        )
    if source.marks is None:
        return labelled.with_columns(person=pl.lit(None, pl.Int64), is_newest=False), dropped
    rows = labelled.rows.join(source.marks, on="row_id", maintain_order="left")
    return Records(rows, labelled.cells), dropped


def _learn_columns(settings: Settings, facts: SourceFacts, rows: Records) -> dict[str, Column]:
    binned = {choosing.column_named(name, "--bins", facts) for name in settings.bins}
    return learn_columns(
        rows.cells,
        choosing.given_kinds(settings, facts),
        comma_columns=(facts.reading or Reading()).with_decimal_commas(facts.column_names),
        groups=[name for name in facts.protected if name not in binned],
    )


def _learns_from_unlabelled(settings: Settings) -> bool:
    return METHODS[settings.method].is_blend


def _seed_of_folds(settings: Settings) -> int | None:
    """None if no method has folds, so that a study's seeds can share one table."""
    has_folds = any(method.is_blend for method in methods_of(settings).values())
    return settings.seed if has_folds else None


def _unlabelled_roles(
    settings: Settings,
    unlabelled: Records,
    labelled: Records,
    groups: Sequence[str],
    shown: Sequence[str],
    doubts: list[str],
) -> tuple[Records, float]:
    """Those that can teach or confirm, and how much more often they repeat than the labelled rows."""
    roles = [TEACH] if _learns_from_unlabelled(settings) else []
    if settings.fairness == "demographic-parity":
        roles.append(CONFIRM)
    if settings.unlabelled and not roles:
        raise InputError(
            f"A gap in {settings.fairness} needs labels, so --unlabelled cannot help. Leave it out."
        )
    if not (roles and len(unlabelled)):
        return unlabelled.at([]), 1.0
    usable = usable_rows(unlabelled, labelled, groups, doubts)
    copies = 1.0
    if len(usable) and not settings.person and usable.rows["person"].has_nulls():
        copies = copies_without_labels(usable.cells, labelled.cells)
    usable = halved(usable, shown) if TEACH in roles else usable.with_columns(role=pl.lit(CONFIRM))
    return usable.where(pl.col("role").is_in(roles)), copies


def _doubts(labelled: Records, shown: dict[str, Column]) -> list[str]:
    """Warnings of columns that should not be shown, and of test rows that training rows repeat."""
    train = labelled.where(split_of_role() == TRAIN)
    test = labelled.where(pl.col("role") == TEST)
    labels = train.rows["label"].to_numpy()
    found = [column_warning(name, train.cells[name].to_list(), labels) for name in shown]
    known = case_codes(train.cells[name] for name in shown)
    if repeats := case_codes(test.cells[name] for name in shown).is_in(known.implode()).sum():
        found.append(
            f"{repeats:,} of the {len(test):,} test rows are duplicates of a training row, as "
            "the model sees them. If they are the same cases, remove the repeats, or the test flatters."
        )
    return [warning for warning in found if warning]
