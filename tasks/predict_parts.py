"""Many rows are answered a part at a time. Each part's answers are stored, so a stopped job resumes."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.store.files import digest, is_whole_parquet, remove, replacing
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.connectors.tables.parts import as_table
from fairjudge.pipeline.predict.answering import Answerer, Remarks
from fairjudge.progress import progress

PART_ROWS = 10_000
_VERSION = 1


@dataclass(frozen=True)
class Part:
    file: str
    source: str
    first_row: int
    rows: int

    def read(self) -> Grid:
        table = feather.read_table(pa.BufferReader(place_of(self.file).read_bytes()))
        return Grid(self.source, table.column_names, [c.combine_chunks() for c in table.columns])


def split_into_parts(blocks: Iterable[Grid], folder: Path, workers: int = 1) -> Iterator[Part]:
    """Even a short table gives each of the `workers` a part."""
    done = 0
    for block in blocks:
        size = min(PART_ROWS, math.ceil(len(block) / workers))
        for start in range(0, len(block), size):
            rows, file = as_table(block.slice(start, size)), folder / f"{done}.arrow"
            feather.write_feather(rows, file)
            yield Part(str(file), block.source, done, len(rows))
            done += len(rows)


def answer_part(
    answerer: Answerer, workspace: Workspace, part: Part, on_asked: Callable[[int], None]
) -> Place:
    """Returns the file of its answers."""
    grid, saved = part.read(), answerer.saved
    models = [getattr(answerer.models, role).key for role in saved.roles]
    key = digest(_VERSION, saved.model_dump_json(), models, grid.digest())
    file, own = workspace.predicting / f"{key}.parquet", workspace.predicting / key
    if not is_whole_parquet(file):
        # Stored scores are all held in memory, so only the first part adds to the workspace's.
        scores = Workspace(own) if part.first_row else workspace
        table, remarks = answerer.table(scores, grid, on_asked)
        table = table.replace_schema_metadata({"remarks": json.dumps(asdict(remarks))})
        with replacing(file) as partial:
            pq.write_table(table, partial)
        remove(own)
    return file


def read_answers(part: Part, file: Place) -> tuple[pa.Table, Remarks]:
    """With each row's place in the whole table as its id."""
    table = pq.read_table(pa.BufferReader(file.read_bytes()))
    ids = pa.array(range(part.first_row, part.first_row + part.rows), pa.int64())
    remarks = Remarks(**json.loads(table.schema.metadata[b"remarks"]))
    return table.set_column(0, "row_id", ids), remarks


def answer_in_turn(answerer: Answerer, workspace: Workspace, parts: list[Part]) -> list[Place]:
    files, total, done = [], sum(part.rows for part in parts), 0
    with progress("Predicting", total) as bar:
        for part in parts:
            files.append(answer_part(answerer, workspace, part, bar.advance))
            bar.update(done := done + part.rows, total)
    return files
