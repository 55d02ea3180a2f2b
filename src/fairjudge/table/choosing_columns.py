"""Which columns a classifier may read, and in what order a prompt shows them."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence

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
from fairjudge.table.column import Column, is_blank, learn_columns
from fairjudge.table.column_ranking import most_informative
from fairjudge.table.disclosures import deciding_the_label, stating_a_group
from fairjudge.table.kinds import NUMBER_LISTS
from fairjudge.table.people import looks_like_a_person
from fairjudge.table.personal import personal_details
from fairjudge.table.sensitive import has_sensitive_values, looks_sensitive
from fairjudge.table.table import TRAIN, ColumnChoice, Header, Records, SourceFacts, stacked

_FILLED_LATER = "filled in with the label"


def choose_columns(
    settings: Settings,
    facts: SourceFacts,
    labelled: Records,
    without_label: Records,
    needed: Collection[str],
) -> ColumnChoice:
    """Learn how to read each column, and choose those to show and those to keep.

    The protected and the `needed` columns are kept even if they are dropped.
    """
    binned = {column_named(name, "--bins", facts) for name in settings.bins}
    kinds = {column_named(name, "--type", facts): kind for name, kind in settings.type.items()}
    if facts.label_column in kinds:
        raise InputError(f"--type names {facts.label_column}, which is the label. Leave it out.")
    rows = stacked([labelled, without_label])
    columns = learn_columns(
        rows.cells,
        kinds,
        comma_columns=facts.reading.with_decimal_commas(facts.column_names)
        if facts.reading
        else (),
        groups=[name for name in facts.protected if name not in binned],
    )
    filled_later = filled_in_with_the_label(labelled, without_label)
    left_out = _columns_to_leave_out(settings, facts, rows, columns, kinds, filled_later)
    allowed = [name for name in allowed_columns(settings, facts) if name not in left_out]
    shown = _shown_columns(settings, allowed, columns, labelled)
    if _chooses_columns(settings, facts) and len(labelled):
        later = [name for name, reason in left_out.items() if reason == _FILLED_LATER]
        suspects = {name: columns[name] for name in [*shown, *later] if name not in facts.protected}
        _refuse_giveaways(deciding_the_label(labelled, suspects), shown, facts)

    dropped = _dropped_columns(settings, facts)
    reasons = dict.fromkeys(dropped, "dropped") | dict.fromkeys(facts.protected, "protected")
    reasons |= left_out
    read_as: list[ColumnReading] = [
        {
            "column": name,
            "kind": column.kind,
            "format": column.describe(),
            "left_out": None if name in shown else reasons.get(name, "not chosen"),
        }
        for name, column in columns.items()
    ]
    private = {*dropped, *left_out} - {*facts.protected, *needed} if facts.is_own_table else ()
    kept = {name: column for name, column in columns.items() if name not in private}
    return ColumnChoice(columns=kept, read_as=read_as, left_out=left_out, shown=shown)


def column_named(name: str, flag: str, header: Header) -> str:
    """Find the column that a user means by `name`."""
    return find_column(name, [*header.column_names, header.label_column], flag, header.name)


def row_wording(settings: PromptSettings, header: Header) -> tuple[str, ...]:
    """Parse `--row-format` into `RowFormat.wording`."""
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


def _dropped_columns(settings: Options, header: Header) -> set[str]:
    """Return those of `--drop`, and that of `--person` unless `--feature` names it."""
    dropped = {column_named(name, "--drop", header) for name in settings.drop}
    named = {column_named(name, "--feature", header) for name in settings.feature}
    if settings.named_person and header.person and header.person not in named:
        dropped.add(header.person)
    return dropped


def allowed_columns(settings: Options, header: Header) -> list[str]:
    """Return those that the user's settings let a classifier read."""
    named = [column_named(name, "--feature", header) for name in settings.feature]
    if header.label_column in named:
        raise InputError(
            f"--feature {header.label_column} would show the model its answer. Leave it out."
        )
    hidden = _dropped_columns(settings, header)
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


def _chooses_columns(settings: Settings, facts: SourceFacts) -> bool:
    """Columns that the user named are all read, and a built-in data set has the paper's."""
    return facts.is_own_table and not (settings.feature or settings.row_format)


def _columns_to_leave_out(
    settings: Settings,
    facts: SourceFacts,
    rows: Records,
    columns: Mapping[str, Column],
    given_kinds: Mapping[str, Kind],
    filled_later: Collection[str],
) -> dict[str, str]:
    """Return each with the reason."""
    if not _chooses_columns(settings, facts):
        return {}
    allowed = [name for name in allowed_columns(settings, facts) if name not in facts.protected]
    stated = stating_a_group(rows, facts.protected, {name: columns[name] for name in allowed})
    reasons = {}
    for name in allowed:
        column, cells = columns[name], rows.cells[name]
        is_person = name == facts.person and looks_like_a_person(name) and name not in given_kinds
        is_in_words = not (column.parser or column.is_prose)
        if details := personal_details(name, cells):
            reasons[name] = details
        elif looks_sensitive(name) or (is_in_words and has_sensitive_values(name, cells)):
            reasons[name] = "sensitive"
        elif name in filled_later:
            reasons[name] = _FILLED_LATER
        elif column.kind == "identifier" or is_person:
            reasons[name] = NUMBER_LISTS if column.describe() == NUMBER_LISTS else "an identifier"
        elif name in stated:
            reasons[name] = f"all but states {stated[name]}"
    if reasons and len(reasons) == len(allowed):
        listed = ", ".join(f"{name} ({reason})" for name, reason in reasons.items())
        raise InputError(
            f"No column is left to read without {listed}. Name those to read with --feature, or "
            "say how to read one with --type."
        )
    return reasons


def _refuse_giveaways(deciding: Sequence[str], shown: Sequence[str], header: Header) -> None:
    """Only the user knows whether such a column is filled in before the decision or after it."""
    if not deciding or _is_bare_array(header):
        return
    subject = f"{'Each of the columns' if deciding[1:] else 'The column'} {', '.join(deciding)}"
    to_drop = " ".join(f"--drop {shlex.quote(name)}" for name in deciding)
    kept = [name for name in header.column_names if name in {*shown, *deciding}]
    to_keep = " ".join(f"--feature {shlex.quote(name)}" for name in kept)
    raise InputError(
        f"{subject} all but decides {header.label_column} in every labelled row. If only clear cases "
        "were labelled, label a random sample too. If it is filled in only after the decision, add "
        f"{to_drop}. If it is known before, name it among the columns to read: {to_keep}"
    )


def _is_bare_array(header: Header) -> bool:
    """The estimator calls an array X and numbers its columns, so there is none to ask about."""
    names = [name for name in header.column_names if name not in header.protected]
    return header.name == "X" and all(re.fullmatch(r"x\d+", name) for name in names)


def filled_in_with_the_label(labelled: Records, without_label: Records) -> dict[str, str]:
    """Find the columns, such as an annotator's name, that say something only once a row is labelled.

    Each comes with what it holds until then: nothing, or a word such as "open".
    """
    initial_values: dict[str, str] = {}
    if not (len(labelled) and len(without_label)):
        return initial_values
    for name, waiting in without_label.cells.items():
        initial = waiting.mode().sort()[0]
        share_filled = (labelled.cells[name] != initial).sum() / len(labelled)
        # A value that labelled rows have too is an ordinary one, such as the newest month.
        is_placeholder = is_blank(pl.Series([initial]))[0] or share_filled >= 0.95
        # A few rows that an annotator skipped may be filled in too.
        expected = share_filled * len(waiting)
        if is_placeholder and expected >= 10 and (waiting != initial).sum() <= expected / 20:
            initial_values[name] = initial
    return initial_values


def _shown_columns(
    settings: Options, allowed: Sequence[str], columns: Mapping[str, Column], labelled: Records
) -> list[str]:
    """Cut `allowed` to `--max-features`, in the prompt's order. Only search rows have a say."""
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
