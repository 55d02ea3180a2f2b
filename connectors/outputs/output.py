"""What `--out` may name, and writing to it. A write is whole or absent."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import parse_qs

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from fairjudge.addresses import Place, in_full, is_address, is_bucket, is_database, masked, place_of
from fairjudge.clock import now
from fairjudge.connectors.outputs.batches import (
    PARQUET_MARK,
    Batch,
    Batches,
    as_table,
    inputs_of,
    kept_on_disk,
    new_among,
)
from fairjudge.connectors.sources.overlap import is_part_of
from fairjudge.connectors.store.files import (
    digest,
    naming_bucket_faults,
    replacing,
    require_writable,
)
from fairjudge.connectors.tables.export import write_predictions
from fairjudge.errors import InputError
from fairjudge.progress import say
from fairjudge.settings.field_types import SQLITE

if TYPE_CHECKING:
    from fairjudge.connectors.outputs.database import DatabaseTable

Check = Callable[[Batches], Batches]
"""Passes batches on. If it raises, even after the last one, nothing is written."""

_PREFIX = "answers-"


@dataclass(frozen=True)
class Output:
    """A file, which a write replaces, or a folder or a database's table, to which it adds."""

    name: str
    """As it was given, without its secrets."""
    place: Place | None
    """The file or folder. A database has one only if it is SQLite's."""
    table: str | None = None

    @classmethod
    def at(cls, given: str) -> "Output":
        name = masked(given) if is_address(given) else str(Path(given))
        address = in_full(name) if is_address(name) else name
        if not is_database(address):
            return cls(name, place_of(address))
        database, _, options = address.partition("?")
        tables = parse_qs(options).get("table")
        if not tables:
            raise InputError(f"--out {name} names no table. End it with ?table=decisions.")
        file = Path(database.removeprefix(SQLITE)).expanduser()
        return cls(name, file if database.startswith(SQLITE) else None, tables[0])

    @property
    def is_one_file(self) -> bool:
        return self.table is None and self.place is not None and bool(self.place.suffix)

    def require_safe(self, rows: str, run_files: Iterable[Place] = ()) -> None:
        """Refuse to replace or join the `rows`, or to replace what `predict` did not write."""
        if self.table or self.place is None:
            if self.place:
                require_writable(self.place.parent, "--out")
            with self._opened():
                return
        file = self.place if self.is_one_file else self.place / f"{_PREFIX}.parquet"
        address = in_full(rows) if is_address(rows) else rows
        with naming_bucket_faults(file, InputError):
            if file.suffix.lower() not in (".csv", ".parquet") or file.is_dir():
                raise InputError(
                    f"--out {self.name} must name a .csv or .parquet file, a folder without a dot "
                    "in its name, or a table such as sqlite:///bank.sqlite?table=decisions."
                )
            is_in_files = is_bucket(address) or not is_address(address)
            if is_in_files and is_part_of(file, place_of(address)):
                raise InputError(
                    f"--out {self.name} would overwrite the rows of {masked(rows)}, or be read with "
                    "them next time. Write the answers somewhere else."
                )
            for run_file in run_files:
                if is_part_of(file, run_file):
                    raise InputError(
                        f"--out {self.name} would overwrite the run's {run_file.name}. Give "
                        "another name."
                    )
            if file.suffix.lower() == ".parquet" and file.exists() and not _is_ours(file):
                raise InputError(
                    f"--out {self.name} would overwrite a table that predict did not write. Remove "
                    "it, or give another name."
                )
        require_writable(file.parent, "--out")

    @contextmanager
    def only_writer(self) -> Iterator[None]:
        """Refuse a second command on this machine, which would remove the first one's finished work."""
        lock = FileLock(Path(tempfile.gettempdir(), f"fairjudge-{self.key}.lock"))
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another predict is writing {self.name}. Wait for it to end, or give another --out."
            ) from None
        with held:
            yield

    @property
    def key(self) -> str:
        """It is equal for all spellings of one file."""
        name = os.path.realpath(self.place) if isinstance(self.place, Path) else self.name
        return digest(name, self.table, str(Path.home()))

    def write(self, batches: Batches, check: Check = iter) -> int:
        """Write the rows that it lacks, once they have passed `check`, and return their number."""
        written = 0

        def counted(new: Batches) -> Batches:
            nonlocal written
            for batch in check(new):
                written += len(batch[0])
                yield batch

        if self.place and self.is_one_file:
            _write_file(self.place, counted(batches))
            say(f"Wrote {written:,} predictions to {self.name}")
            return written
        # All rows are answered first, so that a database is not kept waiting for a model.
        kept = kept_on_disk(batches)
        with self._opened() as store:
            earlier = store.earlier_rows(inputs_of(kept[0]).column_names)
            store.add(counted(new_among(kept, earlier)))
        known = sum(len(rows) for rows, _ in kept) - written
        say(f"Added {written:,} predictions to {self.name}. {known:,} rows were there already.")
        return written

    def _opened(self) -> AbstractContextManager["DatabaseTable | _Folder"]:
        if self.place and not self.table:
            return nullcontext(_Folder(self.place))
        from fairjudge.connectors.outputs.database import locked_table

        file = self.place if isinstance(self.place, Path) else None
        return locked_table(self.name, file, str(self.table))


@dataclass(frozen=True)
class _Folder:
    """Each write adds one Parquet file, and changes no other."""

    place: Place

    def earlier_rows(self, names: list[str]) -> Iterator[pl.DataFrame]:
        for file in self.place.glob(f"{_PREFIX}*.parquet"):
            with file.open("rb") as content:
                stored = pq.ParquetFile(content)
                if lacking := set(names) - set(stored.schema_arrow.names):
                    raise InputError(
                        f"{file} has no column {min(lacking)}, so nothing was written. Give the "
                        "columns that it was made with, or name a new folder."
                    )
                for rows in stored.iter_batches(columns=names):
                    yield pl.DataFrame(rows).select(map(pl.selectors.by_name, names))

    def add(self, batches: Batches) -> None:
        if first := next(batches, None):
            name = f"{_PREFIX}{now()[:19].replace(':', '')}-{uuid.uuid4().hex[:8]}.parquet"
            _write_file(self.place / name, chain([first], batches))


def write_csv(output: IO[str], batches: Iterable[Batch]) -> None:
    for number, (rows, answers) in enumerate(batches):
        write_predictions(output, rows, answers, with_header=not number)


def _write_file(file: Place, batches: Batches) -> None:
    with naming_bucket_faults(file), replacing(file) as partial:
        if file.suffix.lower() == ".csv":
            with partial.open("w", encoding="utf-8-sig", newline="") as output:
                write_csv(output, batches)
            return
        first = as_table(next(batches))
        with pq.ParquetWriter(partial, first.schema) as writer:
            for table in chain([first], map(as_table, batches)):
                writer.write_table(table.cast(first.schema))


def _is_ours(file: Place) -> bool:
    with suppress(pa.ArrowInvalid), file.open("rb") as content:
        return bool(PARQUET_MARK.items() <= (pq.read_schema(content).metadata or {}).items())
    return not file.stat().st_size
