"""Each row as one line of text."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.pipeline.job import Job
from fairjudge.pipeline.records import Data, RowsNote, TextsNote
from fairjudge.pipeline.wording import row_format
from fairjudge.report.column_warnings import column_warning

_VERSION = 1


def store_texts(job: Job, rows: TableRef) -> Data:
    """`text` goes into prompts. `description` is embedded, and is the same under any template.

    For test rows, `flipped` is the text with another group's values in the protected columns.
    """
    settings, workspace = job.settings, job.workspace
    note, shown = workspace.read_note(rows, RowsNote), row_format(job, rows)
    table = TableRef.of("texts", _VERSION, rows, shown.columns, shown.names, settings.template)
    if workspace.has(table):
        return Data(rows, table)

    spelled_out = shown.spelled_out()
    stored = workspace.read(rows)
    stand_ins = _stand_ins(stored, note.protected)
    others = {group: [stand_ins[g] for g in stand_ins if g != group] for group in stand_ins}
    content: dict[str, list[str | None]] = {"text": [], "description": [], "flipped": []}
    for row in _each(stored):
        values, choices = dict(row["features"]), others[row["group"]] or [{}]
        content["text"].append(shown.text(values))
        content["description"].append(spelled_out.text(values))
        flipped = row["split"] == "test" and shown.text(
            values | choices[row["row_id"] % len(choices)]
        )
        content["flipped"].append(flipped or None)
    texts = pa.table(
        {"row_id": stored["row_id"], **{k: pa.array(v, pa.string()) for k, v in content.items()}}
    )
    warnings = _doubts(stored, texts["text"], shown.columns) if note.is_own_table else []
    workspace.write_note(table, TextsNote(warnings=note.warnings + warnings, stand_ins=stand_ins))
    workspace.write(table, texts)
    return Data(rows, table)


def _each(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(max_chunksize=10_000):
        yield from batch.to_pylist()


def _column(rows: pa.Table, name: str) -> list[str]:
    values: list[str] = pc.map_lookup(rows["features"], name, "first").to_pylist()
    return values


def _stand_ins(rows: pa.Table, protected: list[str]) -> dict[str, dict[str, str]]:
    """For each group, its commonest values in the protected columns."""
    counts: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    columns = (_column(rows, name) for name in protected)
    for group, *values in zip(rows["group"].to_pylist(), *columns, strict=True):
        counts[group][tuple(values)] += 1
    return {
        group: dict(zip(protected, max(sorted(seen), key=seen.__getitem__), strict=True))
        for group, seen in sorted(counts.items())
    }


def _doubts(rows: pa.Table, texts: pa.ChunkedArray, columns: tuple[str, ...]) -> list[str]:
    is_train, is_test = (pc.equal(rows["split"], name) for name in ("train", "test"))
    train = rows.filter(is_train)
    labels = train["label"].to_numpy()
    found = [w for name in columns if (w := column_warning(name, _column(train, name), labels))]
    test_texts = texts.filter(is_test)
    if repeats := pc.sum(pc.is_in(test_texts, texts.filter(is_train).unique())).as_py():
        found.append(
            f"{repeats:,} of the {len(test_texts):,} test rows are duplicates of a training row, as "
            "the model sees them. If they are the same cases, remove the repeats, or the test flatters."
        )
    return found
