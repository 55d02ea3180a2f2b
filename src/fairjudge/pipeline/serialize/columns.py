"""Which columns a prompt shows, and in what order. Only training rows have a say in either."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.grid import find_column
from fairjudge.core.arrays import Ints
from fairjudge.core.column_order import order_for_sharing
from fairjudge.core.own_wording import SLOT
from fairjudge.core.rows import cells_of, search_rows
from fairjudge.errors import InputError
from fairjudge.pipeline.records import ColumnsNote, RowsNote
from fairjudge.settings import Options, Settings
from fairjudge.settings.prompt import PromptSettings
from fairjudge.table.column import Column, learn_columns
from fairjudge.table.row_texts import every_row, feature_columns

_VERSION = 1


def column_named(name: str, flag: str, note: RowsNote) -> str:
    """The column that a user means by `name`."""
    return find_column(name, [*note.columns, note.label_column], flag, note.name)


def columns_of(workspace: Workspace, settings: Settings, rows: TableRef) -> dict[str, Column]:
    """Learn how to read each column of the stored rows."""
    note = workspace.read_note(rows, RowsNote)
    cells = feature_columns(every_row(workspace, rows, ["features"]), note.columns)
    kinds = {column_named(name, "--type", note): kind for name, kind in settings.type.items()}
    binned = {column_named(name, "--bins", note) for name in settings.bins}
    commas = note.reading.with_decimal_commas(note.columns) if note.reading else ()
    return learn_columns(cells, kinds, commas, set(note.protected) - binned)


def row_wording(settings: PromptSettings, note: RowsNote) -> tuple[str, ...]:
    """`--row-format` as `RowFormat.wording`."""
    if not settings.row_format:
        return ()
    parts = SLOT.split(settings.row_format)
    if len(parts) == 1 or any("{{" in text and "}}" not in text for text in parts[::2]):
        raise InputError("--row-format needs each column's name in double braces, as in {{age}}.")
    if settings.feature or settings.max_features:
        raise InputError(
            "--row-format chooses the columns. Leave out --feature and --max-features."
        )
    parts[1::2] = [column_named(name, "--row-format", note) for name in parts[1::2]]
    if note.label_column in parts[1::2]:
        raise InputError(
            f"--row-format would show the model its answer, {note.label_column}. Leave that out."
        )
    return tuple(parts)


def shown_columns(workspace: Workspace, settings: Settings, rows: TableRef) -> tuple[str, ...]:
    """In the prompt's order."""
    columns = allowed_columns(settings, workspace.read_note(rows, RowsNote))
    count = min(settings.max_features or len(columns), len(columns))
    reorder = settings.template == "pattern" and not (
        settings.feature or settings.prompt or settings.row_format
    )
    if count == len(columns) and not reorder:
        return tuple(columns)

    choice = TableRef.of("columns", _VERSION, rows, columns, count, reorder)
    if not workspace.has_note(choice):
        values, labels = _training_sample(workspace, rows, columns)
        if count < len(columns):
            from fairjudge.table.column_ranking import most_informative

            best = most_informative(values, labels, count, columns_of(workspace, settings, rows))
            columns = [name for name in columns if name in best]
        if reorder and len(labels):
            columns = order_for_sharing({name: values[name] for name in columns})
        workspace.write_note(choice, ColumnsNote(columns=tuple(columns)))
    return workspace.read_note(choice, ColumnsNote).columns


def allowed_columns(settings: Options, note: RowsNote) -> list[str]:
    named = list(dict.fromkeys(column_named(name, "--feature", note) for name in settings.feature))
    if (label := note.label_column) in named:
        raise InputError(f"--feature {label} would show the model its answer. Leave it out.")
    hidden = {column_named(name, "--drop", note) for name in settings.drop}
    if settings.named_person and note.person and note.person not in named:
        hidden.add(note.person)
    if settings.hide_group:
        hidden.update(note.protected)
    if worded := list(dict.fromkeys(row_wording(settings, note)[1::2])):
        if both := hidden.intersection(worded):
            raise InputError(
                f"--row-format shows {min(both)}, which --drop, --person or --hide-group hides."
                " Choose one."
            )
        return worded
    columns = [column for column in named or note.columns if column not in hidden]
    if not columns:
        raise InputError("No column is left for the model to see. Check --feature and --drop.")
    return columns


def _training_sample(
    workspace: Workspace, rows: TableRef, columns: Sequence[str]
) -> tuple[dict[str, list[str]], Ints]:
    """The values of `columns` in the search rows, and those rows' labels."""
    table = workspace.read(rows, ["split", "group", "label", "features"])
    group_names = sorted(table["group"].unique().to_pylist())
    train = table.filter(pc.equal(table["split"], "train"))
    groups = pc.index_in(train["group"], pa.array(group_names)).to_numpy()
    cells = cells_of(groups, train["label"].to_numpy(), len(group_names))
    train = train.take(search_rows(cells))
    values = feature_columns(train, workspace.read_note(rows, RowsNote).columns)
    return {name: values[name].to_list() for name in columns}, train["label"].to_numpy()
