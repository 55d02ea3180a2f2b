"""The rows that `label-next.csv` asks for, and how a later fit knows them again.

They are a random sample. A later fit puts them last, so that it keeps its prompt and the stored
answers. Earlier releases picked some for being hard, and those labels may teach but not judge.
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
from fairjudge.core.rows import Rows
from fairjudge.model.problem import Setup
from fairjudge.table.choosing_columns import filled_in_with_the_label
from fairjudge.table.table import FOLD, TEACH, Records, Table

_FIRST = 60
_FEWEST = 16
_MOST = 200
_MOST_LOOKED_AT = 10_000
_ESCAPED = r"^'+([=+@-])"


class Request(BaseModel):
    """One `label-next.csv`. Its rows are known by their content, wherever they later stand."""

    at_random: dict[str, int]
    """For each content, how many rows that read alike had a label already."""
    picked: dict[str, int] = {}
    labelled: int = 0
    unlabelled: int = 0
    """With `labelled`, the table's rows at the time when some were picked."""


def read_requests(folder: Place) -> list[Request]:
    """Read those of all tables, since the rows of one are never those of another."""
    names = sorted(f"{file.parent.name}/{file.name}" for file in folder.glob("*/*.json"))
    stored = (read_json_if_whole(folder / name) for name in names)
    return [Request.model_validate(request) for request in stored if request]


def remember_request(folder: Place, table: Table, row_ids: Sequence[int]) -> None:
    facts, had_label = table.facts, Counter(table.labelled.rows["content"])
    asked = table.rows.filter(pl.col("row_id").is_in(row_ids))["content"]
    request = Request(at_random={row: had_label[row] for row in asked}).model_dump()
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
        requested += random
        # If other rows were labelled about as often, these were not labelled for being asked for.
        if others >= -len(own) and len(own) * not_asked > 2 * others * len(request.picked):
            picked += own
    return labelled.with_columns(
        role=pl.when(pl.col("row_id").is_in(picked)).then(pl.lit(TEACH)).otherwise(pl.lit(FOLD)),
        is_requested=pl.col("row_id").is_in(requested + picked),
    )


def wanted_rows(setup: Setup) -> list[int]:
    """Return the ids of as many random rows as have a label already, within bounds.

    They are spare rows, so that those which confirm a limit stay as they are.
    """
    if not setup.spare:
        return []
    rows = setup.spare.at(np.arange(min(len(setup.spare), _MOST_LOOKED_AT)))
    # A user may add the labelled rows to the table, and leave the unlabelled ones there too.
    known = set(_as_read(setup.train))
    is_new = np.array([content not in known for content in _as_read(rows)])
    is_usable = (rows.row_ids >= 0) & (is_new if is_new.mean() > 0.5 else True)
    count = np.clip(len(setup.train), _FEWEST, _MOST) if setup.has_labels_to_judge else _FIRST
    wanted: list[int] = rows.row_ids[is_usable][:count].tolist()
    return wanted


def _as_read(rows: Rows) -> list[tuple[int, str]]:
    return list(zip(rows.groups.tolist(), rows.texts, strict=True))
