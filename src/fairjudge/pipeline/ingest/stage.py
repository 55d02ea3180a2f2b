"""From raw files to cleaned, sampled and split rows."""

import difflib
from collections import Counter
from collections.abc import Callable, Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.datasets.built_in import DATASETS, locate
from fairjudge.connectors.datasets.cleaning import clean_dataset, clean_table, split_rows
from fairjudge.connectors.datasets.published import reading
from fairjudge.connectors.sources.snapshots import local_copy
from fairjudge.connectors.sources.source import MissingSourceError, source_of
from fairjudge.connectors.store.files import digest, file_sha256
from fairjudge.connectors.store.sql import Connection, connect
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.rows import PERSON
from fairjudge.errors import InputError
from fairjudge.methods import is_cross_validated
from fairjudge.model.file import Reading
from fairjudge.pipeline.ingest.erasing import columns_to_erase, without_erased
from fairjudge.pipeline.records import MARKS, NO_LABEL, MarksNote, RowsNote, SourceFacts
from fairjudge.settings import Settings
from fairjudge.settings.data import TableSettings
from fairjudge.settings.parsing import flag_of
from fairjudge.table.labelling import Labelled, label_table
from fairjudge.table.people import splits_of
from fairjudge.table.row_texts import as_arrow
from fairjudge.tasks.job import Job

_VERSION = 1
_TEST_SHARE = 0.2
_TABLE_SETTINGS = set(TableSettings.model_fields)


def store_rows(
    job: Job,
    tell: Callable[[str], None] = lambda notice: None,
    kept_splits: Mapping[int, str] = {},
    needed: Collection[str] = (),
) -> TableRef:
    """`tell` gets notices about the file's form, which has no part in the stored table.

    `kept_splits` are by row id, for rows that must not be drawn again. The values of the `needed`
    columns are stored even if they are dropped.
    """
    if job.settings.source in DATASETS:
        return _built_in(job.workspace, job.settings, kept_splits)
    return _own_table(job.workspace, job.settings, tell, kept_splits, needed)


def _built_in(workspace: Workspace, settings: Settings, kept_splits: Mapping[int, str]) -> TableRef:
    name = settings.source
    dataset = DATASETS[name]
    if given := _TABLE_SETTINGS - settings.at_default():
        raise InputError(
            f"{flag_of(min(given))} is for your own table; {name} has the paper's label and groups. "
            "Leave it out, or give the data file itself as the source."
        )
    data = settings.data and local_copy(settings.data)
    files = locate(name, data, workspace.downloads)
    hashes = []
    for file in files:
        with reading(file):
            hashes.append(file_sha256(file))
    facts = SourceFacts(
        name=name,
        digest=digest(hashes),
        label_column=dataset.label_column,
        labels=list(dataset.labels),
        protected=[dataset.protected],
        warnings=[],
    )
    return _store(
        workspace,
        settings,
        facts,
        dataset.test_share,
        lambda sql: clean_dataset(sql, name, files),
        kept_splits,
    )


def read_source(settings: Settings) -> Grid:
    wanted = [
        *filter(None, [settings.label, settings.split_column, settings.named_person]),
        *settings.group,
    ]
    return source_of(settings).read(wanted)


def _own_table(
    workspace: Workspace,
    settings: Settings,
    tell: Callable[[str], None],
    kept_splits: Mapping[int, str],
    needed: Collection[str],
) -> TableRef:
    name = settings.source_name
    try:
        grid = read_source(settings)
    except MissingSourceError:
        near = difflib.get_close_matches(name, DATASETS, n=1)
        hint = (
            f"Did you mean {near[0]}?"
            if near
            else f"Check the path, or name one of {', '.join(DATASETS)}."
        )
        raise InputError(
            f"{settings.source} does not exist, and is not a built-in data set. {hint}"
        ) from None
    if settings.data:
        raise InputError(
            "--data is for the built-in data sets. Leave it out: the source is the file."
        )
    for notice in grid.notices:
        tell(notice)
    if not (settings.label and settings.group):
        raise InputError(
            "Name the column to predict with --label, and the protected one with --group. "
            f"{name} has: {', '.join(list(grid.columns)[:30])}."
        )
    labelled = label_table(grid, settings)
    spelled = Reading(decimal=grid.decimal, words=labelled.words)
    if grid.comma_columns:
        spelled.comma_columns = grid.comma_columns
    facts = SourceFacts(
        name=name,
        # Of the table as read, so that saving it in another form does not count as a change.
        digest=grid.digest(),
        label_column=labelled.label_column,
        labels=labelled.label_names,
        protected=labelled.protected,
        warnings=labelled.warnings,
        reading=spelled,
    )
    cleaned = labelled.cleaned
    if labelled.person:
        facts = facts.model_copy(update={"person": labelled.person})
        cleaned = _split_by_person(settings, labelled)
    if erased := columns_to_erase(settings, grid, [*labelled.protected, *needed]):
        facts = facts.model_copy(update={"erased": erased})
    table = _store(
        workspace,
        settings,
        facts,
        _TEST_SHARE,
        lambda sql: clean_table(sql, cleaned),
        kept_splits,
        labelled.group_count,
        grid,
    )
    _keep_rows_without_label(workspace, table, labelled.cleaned, is_cross_validated(settings))
    if labelled.marks and not workspace.has_with_note(marks := table.sibling(MARKS)):
        workspace.write_note(marks, MarksNote(newest_period=labelled.newest_period))
        workspace.write(marks, pa.table(labelled.marks))
    return table


def _split_by_person(settings: Settings, labelled: Labelled) -> pa.Table:
    cleaned = labelled.cleaned
    if settings.split_column or is_cross_validated(settings):
        return cleaned
    splits = splits_of(labelled.marks[PERSON], _TEST_SHARE, settings.validation_share)
    place = cleaned.column_names.index("given_split")
    return cleaned.set_column(place, "given_split", as_arrow(splits))


def _keep_rows_without_label(
    workspace: Workspace, rows: TableRef, cleaned: pa.Table, with_contents: bool
) -> None:
    """They are in no split, but can confirm a gap in how often groups get an answer."""
    is_test = pc.field("given_split").isin(["test"])
    kept = cleaned.filter(pc.field("label").is_null() & pc.field("group").is_valid() & ~is_test)
    if len(kept) and not workspace.has(table := rows.sibling(NO_LABEL)):
        kept, note = (
            kept.select(["row_id", "group", "features"]),
            workspace.read_note(rows, RowsNote),
        )
        workspace.write(table, without_erased(kept, note, with_contents))


def _store(
    workspace: Workspace,
    settings: Settings,
    facts: SourceFacts,
    test_share: float,
    clean: Callable[[Connection], None],
    kept_splits: Mapping[int, str],
    group_count: int = 0,
    grid: Grid | None = None,
) -> TableRef:
    known = facts.model_dump(exclude_unset=True)
    caps = {name: getattr(settings, f"max_{name}_rows") for name in ("train", "validation", "test")}
    stable = settings.split == "stable" or (settings.split == "auto" and facts.is_own_table)
    task = settings.for_digest(_TABLE_SETTINGS - {"encoding"} | {"validation_share"})
    share = settings.validation_share
    if settings.split_column and "validation_share" in task:
        raise InputError("--split-column already sets the splits. Leave out --validation-share.")
    if is_cross_validated(settings):
        task["is_cross_validated"], test_share, share = True, 0, 0
    if kept_splits:
        task["kept_splits"] = digest(kept_splits)
    table = _table_for(workspace, facts, caps, stable, task)
    if workspace.has_with_note(table):
        groups = {cell["group"] for cell in workspace.read_note(table, RowsNote).cells}
        if len(groups) >= group_count:
            return table
        # The caps of an earlier release could lose a rare group.
        table = TableRef.of("rows", table, "every group")
    if workspace.has_with_note(table):
        return table
    with connect() as connection:
        clean(connection)
        rows, dropped = split_rows(
            connection,
            test_share=test_share,
            validation_share=share,
            caps=caps,
            stable=stable,
            kept=kept_splits,
        )
    if not len(rows):
        reasons = "; ".join(f"{entry['rows']}: {entry['reason']}" for entry in dropped)
        raise InputError(
            f"{facts.name} has no usable rows ({reasons or 'it has no rows at all'}). Check the file."
        )
    splits = Counter(rows["split"].to_pylist())
    cells = Counter(zip(rows["group"].to_pylist(), rows["label"].to_pylist(), strict=True))
    note = RowsNote(
        **known,
        digest_in_any_order=None if grid is None else grid.digest_in_any_order(),
        rows=len(rows),
        dropped=sum(entry["rows"] for entry in dropped),
        dropped_by_reason=dropped,
        splits={split: splits[split] for split in ("train", "validation", "test")},
        cells=[{"group": g, "label": y, "rows": n} for (g, y), n in sorted(cells.items())],
        columns=[column for column, _ in rows["features"][0].as_py()],
    )
    workspace.write_note(table, note)
    workspace.write(table, without_erased(rows, note, is_cross_validated(settings)))
    return table


def _table_for(workspace: Workspace, facts: SourceFacts, *choices: object) -> TableRef:
    """A stored table of the same rows will do, though its name may rest on more or on less.

    Earlier releases also hashed the warnings' sentences and the numbers' styles, and a run may have
    dropped fewer columns. The notes show what those were.
    """
    # Which columns had decimal commas changes no row, and earlier tables are named without it.
    known = facts.model_dump(exclude_unset=True, exclude={"reading": {"comma_columns"}})

    def named(like: SourceFacts, warnings: list[str]) -> TableRef:
        own = known | {"warnings": warnings, "erased": like.erased}
        if like.reading:
            own["reading"] = known["reading"] | {"styles": {}}
        if not like.erased:
            del own["erased"]
        return TableRef.of("rows", _VERSION, own, *choices)

    notes = [workspace.read_note(table, RowsNote) for table in workspace.noted("rows")]
    alike = [n for n in notes if n.digest == facts.digest and set(n.erased) <= set(facts.erased)]
    alike.sort(key=lambda note: -len(note.erased))
    earlier = (named(note, warnings) for note in alike for warnings in (note.warnings, []))
    return next(filter(workspace.has_with_note, earlier), named(facts, []))
