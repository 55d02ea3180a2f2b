"""The rows that `label-next.csv` asks for, and how a later fit knows them again.

They are a random sample, unless a label is rare. Then most are picked for being likely to have it,
and their labels may teach but not judge.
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
from fairjudge.core.rows import Rows
from fairjudge.model.blend.alternatives import NO_LIMIT
from fairjudge.model.blend.budget import budget_of, rare_labels
from fairjudge.model.problem import Method, Problem, Selection
from fairjudge.table.choosing_columns import filled_in_with_the_label
from fairjudge.table.table import FOLD, TEACH, Records, Table

_FIRST = 60
_FEWEST = 16
_MOST = 200
_LIKELY_SHARE = 0.15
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
    """Give each row the role `FOLD`, or `TEACH` if it was picked to be labelled."""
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
        own, random = newly_labelled(request.picked), newly_labelled(request.at_random)
        others = len(labelled) - request.labelled - len(own) - len(random)
        not_asked = max(request.unlabelled - len(request.picked) - len(request.at_random), 1)
        # If other rows were labelled about as often, these were not labelled for being asked for.
        if others >= -len(own) and len(own) * not_asked > 2 * others * len(request.picked):
            requested += own + random
            picked += own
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
    count = min(max(len(problem.train), _FEWEST), _MOST, len(rows))
    is_rare = rare_labels(problem, problem.order)
    if not is_rare.any():
        return [(row_id, False) for row_id in rows.row_ids[:count].tolist()]
    # A limit moves the scores away from where the label is likeliest.
    chances = method.answers(problem, selection.parts.get(NO_LIMIT, selection), rows)[1]
    chosen, is_picked = rows_to_label(chances[:, is_rare].sum(axis=1), count)
    return list(zip(rows.row_ids[chosen].tolist(), is_picked.tolist(), strict=True))


def _as_read(rows: Rows) -> list[tuple[int, str]]:
    return list(zip(rows.groups.tolist(), rows.texts, strict=True))


def rows_to_label(chances: Floats, count: int) -> tuple[Ints, Bools]:
    """Choose among rows in random order, by their chances of a rare label. Say which were picked.

    Every fourth is random, because only such rows can settle a verdict. The others are a sample of
    the likelier ones. The very likeliest would only be more of the kind that is known already.
    """
    is_picked = np.arange(count) % 4 < 3
    picked, at_random = is_picked.sum(), (~is_picked).sum()
    likeliest_first = at_random + np.argsort(-chances[at_random:], kind="stable")
    likely = likeliest_first[: max(picked, round(_LIKELY_SHARE * len(chances)))]
    rows = np.zeros(count, np.int64)
    rows[is_picked] = np.sort(likely)[:picked]
    rows[~is_picked] = np.arange(at_random)
    return rows, is_picked
