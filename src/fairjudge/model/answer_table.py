"""A classifier's answers as a table, with a note on each row that is odd."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairjudge.connectors.tables.export import NOTE_COLUMN
from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.scoring import reported_labels


def probability_columns(labels: list[str]) -> list[str]:
    """Name a column for each label's probability. For two labels, `probability` says it all."""
    return [f"probability_{label}" for label in labels] if len(labels) > 2 else []


def answer_columns(
    labels: list[str], predictions: Ints, probabilities: Floats | None, scores: Floats | None
) -> dict[str, pa.Array]:
    """Make `prediction`, `probability`, `answer`, `score` and the `probability_columns`.

    They are null where an answer is no label.
    """
    is_no_label = predictions == len(labels)
    reported = reported_labels(predictions, len(labels))

    def column(figures: Floats | None, label: Ints | int) -> pa.Array:
        if figures is None:
            return pa.nulls(len(predictions), pa.float64())
        return pa.array(figures[np.arange(len(predictions)), label], mask=is_no_label)

    prediction = pa.array(predictions, mask=is_no_label)
    return {
        "prediction": prediction,
        "probability": column(probabilities, reported),
        "answer": pa.array(labels).take(prediction),
        "score": column(scores, reported),
        **{name: column(probabilities, at) for at, name in enumerate(probability_columns(labels))},
    }


def answer_table(
    labels: list[str],
    predictions: Ints,
    probabilities: Floats | None,
    scores: Floats | None,
    reasons: Mapping[str, pa.Array],
    notes: Mapping[str, Bools],
    model_warnings: list[str],
) -> pa.Table:
    """Make the table that `predict` gives. `notes` says which rows get each note.

    The table's metadata holds what `warnings_of` reads, so that it is stored with the table.
    """
    notes = {note: has_note for note, has_note in notes.items() if has_note.any()}
    content = {
        "row_id": np.arange(len(predictions)),
        **answer_columns(labels, predictions, probabilities, scores),
        **reasons,
        NOTE_COLUMN: _joined(notes, len(predictions)),
    }
    counts = {note: int(has_note.sum()) for note, has_note in notes.items()}
    metadata = {"note_counts": json.dumps(counts), "model_warnings": json.dumps(model_warnings)}
    return pa.table(content, metadata=metadata)


def _joined(notes: Mapping[str, Bools], row_count: int) -> pa.Array:
    """Give each row its notes in one text, or null."""
    joined = pa.nulls(row_count, pa.string())
    for note, has_note in notes.items():
        longer = pc.binary_join_element_wise(joined, note, "; ", null_handling="skip")
        joined = pc.if_else(has_note, longer, joined)
    return joined


def warnings_of(tables: Iterable[pa.Table]) -> list[str]:
    """Sum up the notes of these tables. One table's warnings about the model stand for all."""
    row_count = 0
    note_counts: Counter[str] = Counter()
    warnings: list[str] = []
    for table in tables:
        row_count += len(table)
        note_counts.update(json.loads(table.schema.metadata[b"note_counts"]))
        warnings = warnings or json.loads(table.schema.metadata[b"model_warnings"])
    for note, count in note_counts.items():
        warnings.append(f"in {count:,} of {row_count:,} rows, {note}.")
    return [f"Warning: {warning}" for warning in warnings]
