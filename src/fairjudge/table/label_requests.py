"""The memory of the rows that `label-next.csv` asked for.

Rows that were picked for being hard are no random sample, so their labels may teach but not judge.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import polars as pl
from pydantic import BaseModel

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import digest, read_json_if_whole, write_json
from fairjudge.table.table import FOLD, TEACH, Records, Table


class Request(BaseModel):
    """One `label-next.csv`. Its rows are known by their content, wherever they later stand."""

    picked: dict[str, int]
    """For each content, how many rows that read alike had a label already."""
    at_random: dict[str, int]
    labelled: int
    unlabelled: int


def with_contents(records: Records) -> Records:
    """Adds a digest of each whole row as `content`."""
    contents = [digest(sorted(row.items())) for row in records.values()]
    return records.with_columns(content=pl.Series(contents, dtype=pl.String))


def read_requests(folder: Place) -> list[Request]:
    """Those of all tables, since the rows of one are never those of another."""
    names = sorted(f"{file.parent.name}/{file.name}" for file in folder.glob("*/*.json"))
    stored = (read_json_if_whole(folder / name) for name in names)
    return [Request.model_validate(request) for request in stored if request]


def remember_request(folder: Place, table: Table, wanted: pl.DataFrame) -> None:
    """`wanted` has the `row_id` and `is_picked` of each row that is asked for."""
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


def with_requested_roles(labelled: Records, requests: Sequence[Request]) -> Records:
    """Marks the rows that were labelled on request. The picked ones among them only teach."""
    ids_of: dict[str, list[int]] = defaultdict(list)
    for row_id, content in labelled.rows.select("row_id", "content").rows():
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
