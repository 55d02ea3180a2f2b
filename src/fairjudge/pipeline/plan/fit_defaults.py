"""The settings that `fairjudge fit` chooses, where the user gave none. They may change in a release."""

from dataclasses import dataclass
from typing import Any

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.errors import InputError
from fairjudge.model.blend.budget import USUAL_BUDGET
from fairjudge.pipeline.ingest.stage import store_rows
from fairjudge.pipeline.records import RowsNote
from fairjudge.pipeline.serialize.columns import allowed_columns, columns_of
from fairjudge.settings import Settings
from fairjudge.table.column import Column
from fairjudge.table.labelling import OBVIOUS_POSITIVES, NoPositiveError
from fairjudge.table.people import looks_like_a_person
from fairjudge.table.sensitive import looks_sensitive
from fairjudge.tasks.job import Job

_SMALL_MODEL, _LARGE_MODEL = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM3-3B"
_BYTES_FOR_THE_LARGE_MODEL = 12 * 2**30
_GPU_BUDGET = 20_000
# A table's head seldom keeps the model, and a few hundred rows teach it what the model knows.
_TABLE_BUDGET = 800


@dataclass(frozen=True)
class _Table:
    note: RowsNote
    columns: dict[str, Column]
    """Of each column that the settings allow, but the protected ones."""


def with_fit_defaults(job: Job) -> tuple[Job, dict[str, str]]:
    """`job` has `FIT_DEFAULTS` already. This adds those that depend on the table and the machine.

    Also returns the columns that it leaves out, each with the reason.
    """
    job = _with_positive(job)
    own, table = job.settings, _read(job.workspace, job.settings, store_rows(job))
    left_out = {} if own.feature or own.row_format else _left_out(table)
    kept = [name for name in table.columns if name not in left_out]
    if left_out and not kept:
        raise InputError(
            f"fit leaves out {', '.join(left_out)}, and no other column is left. Name those to read "
            "with --feature."
        )
    usual: dict[str, Any] = {"k": max(4, len(table.note.labels))}
    if table.note.is_own_table and not own.prompt:
        is_obvious = tuple(table.note.labels) in OBVIOUS_POSITIVES
        usual["label_words"] = ("no", "yes") if is_obvious else tuple(table.note.labels)
    if job.method.uses_model:
        usual |= _for_this_machine(own, any(table.columns[name].is_prose for name in kept))
    chosen = {name: value for name, value in usual.items() if name not in own.model_fields_set}
    job = job.changed(**chosen, drop=(*own.drop, *left_out))
    return job, dict.fromkeys(table.note.protected, "protected") | left_out


def _with_positive(job: Job) -> Job:
    """Of two labels, the later in the alphabet, unless a setting treats the positive one specially."""
    own = job.settings
    try:
        store_rows(job)
    except NoPositiveError as error:
        if own.fairness == "equal-opportunity" or own.min_ratio or own.miss_cost or own.label_words:
            raise
        return job.changed(positive=error.labels[-1])
    return job


def _read(workspace: Workspace, settings: Settings, rows: TableRef) -> _Table:
    note = workspace.read_note(rows, RowsNote)
    columns = columns_of(workspace, settings, rows)
    allowed = [name for name in allowed_columns(settings, note) if name not in note.protected]
    return _Table(note, {name: columns[name] for name in allowed})


def _left_out(table: _Table) -> dict[str, str]:
    """With the reason for each."""
    found = {}
    for name, column in table.columns.items():
        if looks_sensitive(name):
            found[name] = "sensitive"
        elif column.kind == "identifier" or (
            name == table.note.person and looks_like_a_person(name)
        ):
            found[name] = "an identifier"
    return found


def _for_this_machine(own: Settings, has_prose: bool) -> dict[str, Any]:
    budget = USUAL_BUDGET if has_prose else _TABLE_BUDGET
    if own.base_url or (own.model or "").startswith("python:"):
        return {"budget": budget}
    from fairjudge.engine.devices import gpu_memory, pick_device, pick_dtype

    device = pick_device(own.device)
    is_large = device == "cuda" and gpu_memory() >= _BYTES_FOR_THE_LARGE_MODEL
    return {
        "model": _LARGE_MODEL if is_large else _SMALL_MODEL,
        "dtype": pick_dtype(device, "fastest"),
        "budget": _GPU_BUDGET if device == "cuda" else budget,
    }
