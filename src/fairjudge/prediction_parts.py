"""A long table is answered in parts. Each part's answers are stored, so a stopped job resumes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq

from fairjudge.addresses import Place, place_of
from fairjudge.classifier import Classifier
from fairjudge.connectors.store.files import digest, is_whole_parquet, remove, replacing
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import Grid
from fairjudge.progress import progress

PART_ROWS = 10_000


@dataclass(frozen=True)
class Part:
    """Some consecutive rows of the table at `source`, copied to `file`."""

    file: str
    source: str
    first_row: int
    row_count: int

    def read(self) -> Grid:
        table = feather.read_table(pa.BufferReader(place_of(self.file).read_bytes()))
        cells = [column.combine_chunks() for column in table.columns]
        return Grid(self.source, table.column_names, cells)

    def read_answers(self, file: Place) -> pa.Table:
        return pq.read_table(pa.BufferReader(file.read_bytes()))


def split_into_parts(blocks: Iterable[Grid], folder: Path, workers: int = 1) -> Iterator[Part]:
    """Copy the rows into `folder`. Even a short table gives each of the `workers` a part."""
    first_row = 0
    for block in blocks:
        size = min(PART_ROWS, math.ceil(len(block) / workers))
        for start in range(0, len(block), size):
            rows = block.slice(start, size)
            file = folder / f"{first_row}.arrow"
            feather.write_feather(pa.table(rows.cells, names=rows.names), file)
            yield Part(str(file), block.source, first_row, len(rows))
            first_row += len(rows)


def store_answers(
    classifier: Classifier, workspace: Workspace, parts: list[Part], reasons: int
) -> list[Place]:
    """Answer each part that has no stored answers, and return the file of every part's answers."""
    model_keys = [getattr(classifier.models, role).key for role in classifier.saved.roles]
    classifier_key = digest(classifier.saved.model_dump_json(), model_keys, classifier.anyway)
    files = []
    rows_done = 0
    with progress("Predicting", sum(part.row_count for part in parts)) as bar:
        for part in parts:
            grid = part.read()
            scratch = workspace.predicting / digest(classifier_key, grid.digest(), reasons)
            file = scratch.with_suffix(".parquet")
            if not is_whole_parquet(file):
                # Stored scores are all held in memory, so only the first part adds to the workspace's.
                scores = Workspace(scratch) if part.first_row else workspace
                answers = classifier.answer_table(grid, scores, bar.advance, reasons)
                with replacing(file) as partial:
                    pq.write_table(answers, partial)
                remove(scratch)
            files.append(file)
            rows_done += part.row_count
            bar.update(rows_done, bar.total)
    return files
