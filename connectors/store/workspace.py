"""The folder or bucket that holds every table, cache and record."""

import json
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from fairjudge.addresses import Place
from fairjudge.connectors.store import files
from fairjudge.connectors.store.files import naming_bucket_faults, on_disk
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.core.arrays import Floats
from fairjudge.errors import InputError

FORMAT = 1

N = TypeVar("N")


@cache
def _code_digest() -> str:
    """Hash the whole package, so that no table is reused that other code might make otherwise."""
    walk = os.walk(str(resources.files("fairjudge")), followlinks=True)
    paths = sorted(Path(folder, name) for folder, _, names in walk for name in names)
    return files.digest(
        [files.file_sha256(path) for path in paths if path.suffix in (".py", ".sql")]
    )


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass(frozen=True)
class TableRef:
    """Names an immutable table by what made it."""

    name: str
    key: str

    @classmethod
    def of(cls, name: str, *inputs: Any) -> "TableRef":
        """A table that is reused whenever this code gets the same `inputs`."""
        keys = [part.key if isinstance(part, TableRef) else part for part in inputs]
        return cls(name, files.digest(name, _code_digest(), keys))

    @classmethod
    def new(cls, name: str) -> "TableRef":
        """A table of one run's own."""
        return cls(name, uuid.uuid4().hex)

    @classmethod
    def from_file(cls, file: str) -> "TableRef":
        name, _, key = Path(file).stem.rpartition("-")
        return cls(name, key)

    def sibling(self, name: str) -> "TableRef":
        """Another table that the same step makes. It is written first, so it exists if this does."""
        return TableRef(name, self.key)

    @property
    def file(self) -> str:
        return f"tables/{self.name}-{self.key}.parquet"


class Workspace(WorkspacePaths):
    """Creates the folder if it is new, and reads and writes its tables."""

    def __init__(self, root: Place) -> None:
        super().__init__(root)
        marker = self.format_file
        with naming_bucket_faults(root, InputError):
            if not marker.exists():
                files.require_writable(root, "--workspace")
                files.write_json(marker, {"format": FORMAT})
        try:
            stored_format = json.loads(files.read_at_once(marker))["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{marker} is damaged or is not fairjudge's. Delete it if this is a workspace, or "
                "choose another folder with --workspace."
            ) from error
        if stored_format != FORMAT:
            raise InputError(
                f"The workspace {root} has format {stored_format}, and this fairjudge reads "
                f"format {FORMAT}. Upgrade fairjudge, or choose another folder with --workspace."
            )

    def path_of(self, table: TableRef) -> Place:
        return self.root / table.file

    def has(self, table: TableRef) -> bool:
        """Tell whether the table is there and whole. If it is not, its stage makes it again."""
        return files.is_whole_parquet(self.path_of(table))

    def has_with_note(self, table: TableRef, *siblings: str) -> bool:
        """Whether all that a stage stores is there."""
        has_note = files.read_json_if_whole(self._note_file(table)) is not None
        return has_note and all(map(self.has, [table, *map(table.sibling, siblings)]))

    def read(self, table: TableRef, columns: Sequence[str] | None = None) -> pa.Table:
        file_on_disk = on_disk(self.path_of(table))
        try:
            with pq.ParquetFile(file_on_disk) as file:
                return file.read(columns)
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(
                f"{self.path_of(table)} is damaged. Delete it, and the same command makes it again."
            ) from error

    def read_matrix(self, table: TableRef, column: str) -> Floats:
        """A column of equally long lists, read in batches so that memory holds it only once."""
        with pq.ParquetFile(on_disk(self.path_of(table))) as file:
            matrix = np.empty((0, 0), np.float32)
            done = 0
            for batch in file.iter_batches(4096, columns=[column]):
                part = batch[column].flatten().to_numpy().reshape(len(batch), -1)
                if not done:
                    matrix = np.empty((file.metadata.num_rows, part.shape[1]), part.dtype)
                matrix[done : done + len(part)] = part
                done += len(part)
        return matrix

    def write(self, table: TableRef, content: pa.Table) -> None:
        with files.replacing(self.path_of(table)) as partial:
            pq.write_table(content, partial, row_group_size=20_480, store_schema=False)

    def read_note(self, table: TableRef, kind: type[N]) -> N:
        """The facts that a stage recorded beside its table."""
        note: N = _adapter(kind).validate_json(files.read_at_once(self._note_file(table)))
        return note

    def write_note(self, table: TableRef, note: object) -> None:
        files.write_json(
            self._note_file(table), _adapter(type(note)).dump_python(note, mode="json")
        )

    def _note_file(self, table: TableRef) -> Place:
        return self.path_of(table).with_suffix(".json")
