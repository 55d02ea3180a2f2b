"""The rows that `label-next.csv` asks for, and how a later fit knows them again.

Rows that were picked for being hard are no random sample, so their labels may teach but not judge.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow.compute as pc
from pydantic import BaseModel

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import digest, read_json_if_whole, write_json
from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.rows import Rows, round_robin
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.problem import Method, Problem, Selection
from fairjudge.table.choosing_columns import filled_in_with_the_label
from fairjudge.table.table import FOLD, TEACH, Records, Table

_FIRST = 60
_FEWEST = 16
_MOST = 200
_ESCAPED = r"^'+([=+@-])"


class Request(BaseModel):
    """One `label-next.csv`. Its rows are known by their content, wherever they later stand."""

    picked: dict[str, int]
    """For each content, how many rows that read alike had a label already."""
    at_random: dict[str, int]
    labelled: int
    unlabelled: int


def read_requests(folder: Place) -> list[Request]:
    """Read those of all tables, since the rows of one are never those of another."""
    names = sorted(f"{file.parent.name}/{file.name}" for file in folder.glob("*/*.json"))
    stored = (read_json_if_whole(folder / name) for name in names)
    return [Request.model_validate(request) for request in stored if request]


def remember_request(folder: Place, table: Table, wanted: pl.DataFrame) -> None:
    """Store a request. `wanted` has the `row_id` and `is_picked` of each of its rows."""
    facts, labelled = table.facts, table.labelled.rows
    had_label = Counter(labelled["content"])
    asked = wanted.join(table.rows, on="row_id", maintain_order="left")
    request = Request(
        picked={row: had_label[row] for row in asked.filter(is_picked=True)["content"]},
        at_random={row: had_label[row] for row in asked.filter(is_picked=False)["content"]},
        labelled=len(labelled),
        unlabelled=facts.without_label,
    ).model_dump()
    subfolder = digest(facts.label_column, sorted(facts.column_names))
    write_json(folder / subfolder / f"{digest(request)}.json", request)


def unescaped(grid: Grid) -> Grid:
    """Take off the apostrophes that keep a spreadsheet from running the cells of a request."""
    names = [re.sub(_ESCAPED, r"\1", name) for name in grid.names]
    cells = [pc.replace_substring_regex(column, _ESCAPED, r"\1") for column in grid.cells]
    return replace(grid, names=names, cells=cells)


def with_contents(records: Records) -> Records:
    """Add a digest of each whole row as `content`."""
    return records.with_columns(content=pl.Series(_digests(records, {}), dtype=pl.String))


def _digests(records: Records, replaced: Mapping[str, str]) -> list[str]:
    return [digest(sorted({**row, **replaced}.items())) for row in records.values()]


def with_requested_roles(
    labelled: Records, without_label: Records, requests: Sequence[Request]
) -> Records:
    """Give each row the role `FOLD`, or `TEACH` if its label was asked for because it is hard."""
    labelled = with_contents(labelled)
    contents = labelled.rows["content"].to_list()
    as_requested = contents
    if requests and (initial_values := filled_in_with_the_label(labelled, without_label)):
        as_requested = _digests(labelled, initial_values)
    ids_of: dict[str, list[int]] = defaultdict(list)
    for row_id, *digests in zip(labelled.rows["row_id"], contents, as_requested, strict=True):
        for content in set(digests):
            ids_of[content].append(row_id)

    def newly_labelled(asked: dict[str, int]) -> list[int]:
        return [ids_of[row][before] for row, before in asked.items() if len(ids_of[row]) > before]

    requested: list[int] = []
    picked: list[int] = []
    for request in requests:
        hard, random = newly_labelled(request.picked), newly_labelled(request.at_random)
        others = len(labelled) - request.labelled - len(hard) - len(random)
        not_asked = max(request.unlabelled - len(request.picked) - len(request.at_random), 1)
        # If other rows were labelled about as often, these were not labelled for being asked for.
        if others >= -len(hard) and len(hard) * not_asked > 2 * others * len(request.picked):
            requested += hard + random
            picked += hard
    return labelled.with_columns(
        role=pl.when(pl.col("row_id").is_in(picked)).then(pl.lit(TEACH)).otherwise(pl.lit(FOLD)),
        is_requested=pl.col("row_id").is_in(requested),
    )


def wanted_rows(method: Method, problem: Problem, selection: Selection) -> list[tuple[int, bool]]:
    """Return the id of each row to label next, and whether it was picked.

    They are among the spare rows that the fit has read, so that those which confirm a limit stay a
    random sample.
    """
    if not problem.spare:
        return []
    budget = budget_of(problem)
    count = (
        max(budget.spare, budget.spare_in_folds) if selection.slow_readers else budget.spare_rows
    )
    rows = problem.spare.at(np.arange(min(len(problem.spare), count or 100)))
    # A user may add the labelled rows to the table, and leave the unlabelled ones there too.
    known = set(_as_read(problem.train))
    is_new = np.array([content not in known for content in _as_read(rows)])
    is_usable = (rows.row_ids >= 0) & (is_new if is_new.mean() > 0.5 else True)
    rows = rows.at(np.flatnonzero(is_usable))
    if not len(rows):
        return []
    if not problem.has_labels_to_judge:  # Only random rows can give it a first measure.
        return [(row_id, False) for row_id in rows.row_ids[:_FIRST].tolist()]
    scores = np.log(method.answers(problem, selection, rows)[1] + 1e-300) + selection.offsets
    chosen, is_picked = rows_to_label(scores, rows.groups, len(problem.train))
    return list(zip(rows.row_ids[chosen].tolist(), is_picked.tolist(), strict=True))


def _as_read(rows: Rows) -> list[tuple[int, str]]:
    return list(zip(rows.groups.tolist(), rows.texts, strict=True))


def rows_to_label(scores: Floats, groups: Ints, labelled: int) -> tuple[Ints, Bools]:
    """Choose as many as have a label already, within bounds, and say whether each was picked.

    `scores` (rows, labels) are a classifier's, with its offsets, for rows in random order. Every
    other row is picked: those nearest the threshold, from each group in turn, so that a rare group
    gets as many as a common one. The rest are random, because only such rows can settle a verdict.
    """
    count = min(max(labelled, _FEWEST), _MOST, len(scores))
    second, best = np.sort(scores, axis=1)[:, -2:].T
    nearest = count // 2 + np.argsort((best - second)[count // 2 :], kind="stable")
    is_picked = np.arange(count) % 2 == 0
    rows = np.zeros(count, np.int64)
    rows[is_picked] = round_robin(nearest, groups)[: is_picked.sum()]
    rows[~is_picked] = np.arange(count // 2)
    return rows, is_picked
