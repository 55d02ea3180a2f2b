"""From a file of answers to the rows of an audit: categories, an answer, and perhaps a label.

Rows that are alike in all of those are stored as one, so the table is small however large the file.
"""

import uuid
from collections.abc import Sequence

import numpy as np
import polars as pl

from fairjudge.auditing.answers import Coded, about_unread, coded_answers, coded_selection
from fairjudge.auditing.asking import Asked, open_classifier
from fairjudge.auditing.note import AuditedNote
from fairjudge.auditing.numbers import counts_in, cut_scores, numbers_in, refuse_totals
from fairjudge.auditing.segments import Segments, segments_of
from fairjudge.auditing.source import Source, read_source, require_complete
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.sources.source import source_of
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.bounds import gap_interval
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.report.column_warnings import about_copies, looks_like_an_identifier
from fairjudge.settings.audit import AnswerSettings, AuditSettings
from fairjudge.settings.data import TableSettings
from fairjudge.swaps.pairs import FLIPPED_PAIRS
from fairjudge.table.grouping import categories_of
from fairjudge.table.people import copies_of_a_case, find_person, person_numbers
from fairjudge.verdicts.answers import weights_of
from fairjudge.verdicts.shift import shifted_columns

_READ_BY = {*TableSettings.model_fields, *AnswerSettings.model_fields, "source"} - {"min_share"}
_AMOUNTS = ("rows", "weight", "weight_in_segment")
_MOST_COMPARED = 20_000


def check_audit(workspace: Workspace, settings: AuditSettings, folders: Sequence[str]) -> None:
    """Refuses what would fail later. No model is asked."""
    if settings.asks:
        require_complete(settings)
        open_classifier(workspace, read_source(settings), folders)
    else:
        store_audited_rows(workspace, settings, folders)


def store_audited_rows(
    workspace: Workspace, settings: AuditSettings, module_folders: Sequence[str]
) -> TableRef:
    """A `prediction` that equals the number of labels is none of them."""
    require_complete(settings)
    # A model's scores are stored where it is asked, so such a table need not be found again.
    with opening_once() as opened:
        snapshot = source_of(settings).snapshot(opened)
        content = uuid.uuid4().hex if settings.asks else snapshot.content_digest()
    table = TableRef.of("audited", content, settings.model_dump(include=_READ_BY))
    if workspace.has_with_note(table):
        return table
    source = read_source(settings)
    asked = open_classifier(workspace, source, module_folders) if settings.asks else None
    rows, people, facts = _rows_of(source, asked)
    if asked:
        facts["classifier"] = asked.description
        if swapped := asked.swap_test(source, people):
            facts["flips"] = swapped[0]
            workspace.write(table.sibling(FLIPPED_PAIRS), swapped[1])
    answered = rows.drop_nulls("prediction").filter(pl.col("rows") > 0)
    amounts = [name for name in _AMOUNTS if name in rows.columns]
    stored = answered.group_by(pl.exclude(amounts), maintain_order=True).agg(pl.sum(*amounts))
    workspace.write_note(table, _note(source, rows, facts))
    workspace.write(table, stored.to_arrow())
    return table


def _rows_of(source: Source, asked: Asked | None) -> tuple[pl.DataFrame, Ints | None, Record]:
    """One for each of the file's. Also returns whom each is about, and facts for the note."""
    settings, spelled, grid = source.settings, source.spelled, source.grid
    if source.prediction:
        answers, names = source.cells(source.prediction), None
    else:
        assert asked
        answers, names = asked.answers(), asked.labels
    refuse_totals(source)
    sizes = (
        counts_in(source) if source.count else pl.repeat(1, len(grid), dtype=pl.Int64, eager=True)
    )
    outcomes = source.cells(source.label) if source.label else answers
    person = None if source.count else find_person(grid, spelled, outcomes, settings, source.roles)
    people = person_numbers(source.cells(person)) if person else None
    weights = _weights(source, sizes, people, answers.is_not_null())
    rows = pl.DataFrame({"group": spelled.groups, "rows": sizes, "weight": weights})
    facts: Record = {"person": person}
    if source.prediction and settings.cutoff is not None:
        scores = numbers_in(grid, source.prediction, answers, "--cutoff")
        cut = cut_scores(source.prediction, scores, weights, settings.cutoff)
        coded, facts["cutoff"] = coded_selection(source, cut.is_selected), cut.facts
        rows = rows.with_columns(band=cut.bands)
    else:
        coded = coded_answers(source, answers, names)
    categories = categories_of(grid, {n: spelled.columns[n] for n in spelled.protected}, settings)
    rows = rows.with_columns(
        prediction=_with_telling_blanks(source, coded, sizes),
        label=coded.labels,
        **{f"category_{place}": cells for place, cells in enumerate(categories)},
    )
    if source.by:
        segments = segments_of(grid, source.by, source.cells(source.by))
        rows = rows.with_columns(segment=segments.cells, weight_in_segment=pl.col("weight"))
        if people is not None:  # In each segment, a person is one whole person again.
            theirs = pl.col("prediction").count().over(pl.lit(people), "segment")
            rows = rows.with_columns(weight_in_segment=1 / theirs.clip(1))
        facts |= {"segments": segments.order, "newest": segments.newest}
        facts["shifted_columns"] = _shifted(source, segments, person)
    return rows, people, facts | {"labels": coded.names}


def _weights(
    source: Source, sizes: pl.Series, people: Ints | None, is_answered: pl.Series
) -> Floats:
    weights = sizes.to_numpy().astype(float)
    if people is not None:
        weights[is_answered.to_numpy()] = weights_of(people[is_answered.to_numpy()])
    elif source.label and not (source.count or source.settings.person):
        has_label = (labels := source.cells(source.label)).is_not_null()
        others = [
            c.filter(has_label) for n, c in source.spelled.columns.items() if n not in source.roles
        ]
        if (copies := copies_of_a_case(others, labels.filter(has_label))) > 1:
            source.spelled.warnings.append(about_copies(copies))
            weights /= copies
    return weights


def _with_telling_blanks(source: Source, coded: Coded, sizes: pl.Series) -> pl.Series:
    """If one group clearly lacks answers more often, dropping those rows could hide a gap."""
    groups, predictions = source.spelled.groups, coded.predictions
    is_unread, is_blank = (predictions == len(coded.names)).fill_null(False), predictions.is_null()
    if is_unread.any():
        source.spelled.warnings.append(about_unread(groups, sizes, is_unread, "no label"))
    rows = pl.DataFrame({"group": groups, "filled": sizes * ~is_blank, "blank": sizes * is_blank})
    counts = rows.drop_nulls().group_by("group").sum().drop("group").to_numpy().astype(float)
    if not len(counts) or not gap_interval(np.stack([counts, 0 * counts], axis=1), "dp_gap")[0]:
        return predictions
    source.spelled.warnings.append(about_unread(groups, sizes, is_blank, "missing, unevenly"))
    return predictions.fill_null(len(coded.names))


def _shifted(source: Source, segments: Segments, person: str | None) -> list[str]:
    """The columns in which the newest period differs from the rest."""
    if segments.newest is None or source.count:
        return []
    spelled = source.spelled
    sample = np.random.default_rng(0).permutation(len(source.grid))[:_MOST_COMPARED]
    taken = {*source.roles, *spelled.protected, source.by, person}
    columns = {
        name: cells.gather(sample).fill_null("nan").to_list()
        for name, cells in spelled.columns.items()
        if name not in taken
    }
    columns = {n: cells for n, cells in columns.items() if not looks_like_an_identifier(n, cells)}
    is_newest = (segments.cells == segments.newest).gather(sample).to_numpy()
    return shifted_columns(columns, is_newest, spelled.groups.gather(sample).hash().to_numpy())


def _note(source: Source, every: pl.DataFrame, facts: Record) -> AuditedNote:
    answered = every.drop_nulls("prediction")
    rows = answered.drop_nulls("group").filter(pl.col("rows") > 0)
    if rows["group"].n_unique() < 2:
        raise InputError(
            f"Fewer than two groups of {source.grid.source} have answers, so there is no gap to "
            "measure. Check --group and --prediction."
        )
    total, with_answer, kept = (int(part["rows"].sum()) for part in (every, answered, rows))
    dropped = {"no prediction": total - with_answer, "no group": with_answer - kept}
    return AuditedNote(
        name=source.settings.source_name,
        digest=source.grid.digest_in_any_order(),
        prediction_column=source.prediction,
        label_column=source.label,
        protected=source.spelled.protected,
        rows=kept,
        labelled_rows=int(rows.drop_nulls("label")["rows"].sum()),
        dropped=total - kept,
        dropped_by_reason=[{"reason": why, "rows": n} for why, n in dropped.items() if n],
        warnings=source.spelled.warnings,
        **facts,
    )
