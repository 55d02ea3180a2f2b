"""`label-next.csv`: the rows whose labels would help most, in the user's own columns."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.export import write_rows
from fairjudge.core.folds import contents_of
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.next_rows import rows_to_label
from fairjudge.model.problem import Method, Problem, Selection
from fairjudge.pipeline.ingest.stage import read_source
from fairjudge.pipeline.records import RowsNote
from fairjudge.pipeline.serialize.suggestions import remember_request
from fairjudge.settings import Settings
from fairjudge.settings.data import BUILT_IN

LABEL_NEXT = "label_next"
"""The sibling of the metrics' table that holds them."""
FILE = "label-next.csv"


def wanted_rows(method: Method, problem: Problem, selection: Selection) -> pa.Table | None:
    """Among the spare rows that the fit has read, so that those which confirm stay a random sample."""
    if not problem.spare:
        return None
    budget, columns = budget_of(problem), problem.row_format.columns
    count = max(budget.spare, budget.spare_in_folds) if selection.asks_model else budget.spare_rows
    rows = problem.spare.at(np.arange(min(len(problem.spare), count or 100)))
    # A user may add the labelled rows to the table, and leave the unlabelled ones there too.
    known = set(contents_of(problem.train, columns))
    is_new = np.array([content not in known for content in contents_of(rows, columns)])
    is_usable = (rows.row_ids >= 0) & (is_new if is_new.mean() > 0.5 else True)
    if not len(rows := rows.at(np.flatnonzero(is_usable))):
        return None
    scores = np.log(method.answers(problem, selection, rows)[1] + 1e-300) + selection.offsets
    chosen, is_picked = rows_to_label(scores, rows.groups, len(problem.train))
    return pa.table({"row_id": rows.row_ids[chosen], "is_picked": is_picked})


def write_label_next(
    workspace: Workspace, settings: Settings, rows: TableRef, metrics: TableRef, folder: Path
) -> int:
    """Returns how many rows it asks for. None are, if the source has changed during the run."""
    table = metrics.sibling(LABEL_NEXT)
    if not workspace.has(table) or settings.source in BUILT_IN:
        return 0
    grid, wanted = read_source(settings), workspace.read(table)
    if grid.digest() != workspace.read_note(rows, RowsNote).digest:
        return 0
    remember_request(workspace, rows, wanted)
    # With the mark by which a spreadsheet knows UTF-8.
    with (folder / FILE).open("w", encoding="utf-8-sig", newline="") as file:
        write_rows(file, grid, wanted["row_id"].to_pylist())
    return len(wanted)
