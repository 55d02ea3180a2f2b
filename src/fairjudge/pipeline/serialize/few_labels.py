"""What a cross-validated job needs to know of its table's labels."""

from dataclasses import replace

from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError
from fairjudge.pipeline.records import Data, RowsNote
from fairjudge.pipeline.serialize.suggestions import labelled_on_request
from fairjudge.table.row_texts import every_row

_FEWEST_LABELS, _FEWEST_OF_EACH = 10, 2


def for_cross_validation(workspace: Workspace, data: Data) -> Data:
    """`data`, with all its groups and the rows that were labelled on request. Refuses too few."""
    note = workspace.read_note(data.rows, RowsNote)
    suggested, picked = labelled_on_request(workspace, data.rows)
    rows = workspace.read(data.rows, ["row_id", "label"]).to_pydict()
    left_out = set(picked)
    labels = [
        y for row, y in zip(rows["row_id"], rows["label"], strict=True) if row not in left_out
    ]
    rarest = min(range(len(note.labels)), key=labels.count)
    if len(labels) < _FEWEST_LABELS or labels.count(rarest) < _FEWEST_OF_EACH:
        raise InputError(
            f"{note.name} has too few labels to learn from and to check: {len(labels)}, of which "
            f"{labels.count(rarest)} with {note.label_column} = {note.labels[rarest]}. Label at "
            f"least {_FEWEST_LABELS} random rows, and go on until each label has {_FEWEST_OF_EACH}."
        )
    # A limit holds for a group even if none of its rows has a label yet.
    groups = sorted(every_row(workspace, data.rows, ["group"])["group"].unique().to_pylist())
    return replace(data, groups=tuple(groups), suggested=suggested, picked=picked)
