"""Which columns a classifier may read, and in what order a prompt shows them."""

from collections.abc import Mapping, Sequence

import polars as pl

from fairjudge.connectors.tables.grid import find_column
from fairjudge.core.column_order import order_for_sharing
from fairjudge.core.own_wording import SLOT
from fairjudge.core.rows import cells_of, search_rows
from fairjudge.documents import ColumnReading
from fairjudge.errors import InputError
from fairjudge.settings import Options, Settings
from fairjudge.settings.data import Kind
from fairjudge.settings.prompt import PromptSettings
from fairjudge.table.column import Column
from fairjudge.table.column_ranking import most_informative
from fairjudge.table.people import looks_like_a_person
from fairjudge.table.sensitive import looks_sensitive
from fairjudge.table.table import TRAIN, Header, Records

_FEWEST_WITHOUT_LABEL = 20


def column_named(name: str, flag: str, header: Header) -> str:
    """The column that a user means by `name`."""
    return find_column(name, [*header.column_names, header.label_column], flag, header.name)


def given_kinds(settings: Options, header: Header) -> dict[str, Kind]:
    """`--type`, by the columns' own names."""
    kinds = {column_named(name, "--type", header): kind for name, kind in settings.type.items()}
    if header.label_column in kinds:
        raise InputError(f"--type names {header.label_column}, which is the label. Leave it out.")
    return kinds


def row_wording(settings: PromptSettings, header: Header) -> tuple[str, ...]:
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
    parts[1::2] = [column_named(name, "--row-format", header) for name in parts[1::2]]
    if header.label_column in parts[1::2]:
        raise InputError(
            f"--row-format would show the model its answer, {header.label_column}. Leave that out."
        )
    return tuple(parts)


def dropped_columns(settings: Options, header: Header) -> set[str]:
    """Those of `--drop`, and that of `--person` unless `--feature` names it."""
    dropped = {column_named(name, "--drop", header) for name in settings.drop}
    named = {column_named(name, "--feature", header) for name in settings.feature}
    if settings.named_person and header.person and header.person not in named:
        dropped.add(header.person)
    return dropped


def allowed_columns(settings: Options, header: Header) -> list[str]:
    """Those that the user's settings let a classifier read."""
    named = [column_named(name, "--feature", header) for name in settings.feature]
    if header.label_column in named:
        raise InputError(
            f"--feature {header.label_column} would show the model its answer. Leave it out."
        )
    hidden = dropped_columns(settings, header)
    if settings.hide_group:
        hidden.update(header.protected)
    worded = row_wording(settings, header)[1::2]
    if both := hidden.intersection(worded):
        raise InputError(
            f"--row-format shows {min(both)}, which --drop, --person or --hide-group hides."
            " Choose one."
        )
    wanted = dict.fromkeys(worded or named or header.column_names)
    allowed = [name for name in wanted if name not in hidden]
    if not allowed:
        raise InputError("No column is left for the model to see. Check --feature and --drop.")
    return allowed


def columns_to_leave_out(
    settings: Settings, header: Header, columns: Mapping[str, Column], every_row: Records
) -> dict[str, str]:
    """Of the allowed columns, each with the reason. Those that the user named are all read."""
    if settings.feature or settings.row_format:
        return {}
    allowed = [name for name in allowed_columns(settings, header) if name not in header.protected]
    kinds, reasons = given_kinds(settings, header), {}
    for name in allowed:
        if kinds.get(name) == "identifier":
            reasons[name] = "an identifier"
        elif settings.defaults != "fit":
            continue
        elif looks_sensitive(name):
            reasons[name] = "sensitive"
        elif _comes_with_the_label(every_row.cells[name], every_row.rows["label"]):
            reasons[name] = "filled in with the label"
        elif columns[name].kind == "identifier" or (
            name == header.person and looks_like_a_person(name) and name not in kinds
        ):
            reasons[name] = "an identifier"
    if reasons and len(reasons) == len(allowed):
        listed = ", ".join(f"{name} ({reason})" for name, reason in reasons.items())
        raise InputError(
            f"No column is left to read without {listed}. Name those to read with --feature, or "
            "say how to read one with --type."
        )
    return reasons


def _comes_with_the_label(cells: pl.Series, labels: pl.Series) -> bool:
    """Whether a column, such as the annotator's name, says something only once a row is labelled.

    Nearly all rows without a label then have one value, often an empty cell, that few others have.
    """
    waiting, done = cells.filter(labels.is_null()), cells.filter(labels.is_not_null())
    if len(waiting) < _FEWEST_WITHOUT_LABEL:
        return False
    commonest = waiting.mode()[0]
    is_constant = (waiting == commonest).sum() >= 0.99 * len(waiting)
    return bool(is_constant and (done == commonest).sum() <= len(done) / 2)


def shown_columns(
    settings: Options, allowed: Sequence[str], columns: Mapping[str, Column], labelled: Records
) -> list[str]:
    """`allowed`, cut to `--max-features` and in the prompt's order. Only search rows have a say."""
    count = min(settings.max_features or len(allowed), len(allowed))
    is_ordered_by_user = settings.feature or settings.prompt or settings.row_format
    reorder = settings.template == "pattern" and not is_ordered_by_user
    train = labelled.where(pl.col("role") == TRAIN)
    if not len(train) or (count == len(allowed) and not reorder):
        return list(allowed)
    group_names = labelled.rows["group"].unique().sort()
    groups = group_names.search_sorted(train.rows["group"]).to_numpy()
    cells = cells_of(groups, train.rows["label"].to_numpy(), len(group_names))
    sample = train.at(search_rows(cells))
    values = {name: sample.cells[name].to_list() for name in allowed}
    if count < len(allowed):
        best = most_informative(values, sample.rows["label"].to_numpy(), count, columns)
        values = {name: cells for name, cells in values.items() if name in best}
    return order_for_sharing(values) if reorder else list(values)


def column_readings(
    settings: Options,
    header: Header,
    columns: Mapping[str, Column],
    left_out: Mapping[str, str],
    shown: Sequence[str],
) -> list[ColumnReading]:
    """How each column was read."""
    reasons = dict.fromkeys(columns, "not chosen")
    reasons |= dict.fromkeys(dropped_columns(settings, header), "dropped")
    reasons |= dict.fromkeys(header.protected, "protected")
    reasons |= left_out
    return [
        {
            "column": name,
            "kind": column.kind,
            "format": column.describe(),
            "left_out": None if name in shown else reasons[name],
        }
        for name, column in columns.items()
    ]
