"""A table, wherever it lives."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairjudge.addresses import Place, in_full, is_address, is_bucket, is_database, is_web, place_of
from fairjudge.connectors.sources.snapshots import Opened, Snapshot, opening_once
from fairjudge.connectors.sources.statements import reading_statement
from fairjudge.connectors.sources.web import download_page
from fairjudge.connectors.store.files import copy_tree, digest, naming_bucket_faults, remove
from fairjudge.connectors.tables.blocks import in_blocks, within_limits
from fairjudge.connectors.tables.grid import Grid, NoRowsError, check_size, plain
from fairjudge.connectors.tables.parts import parts_of
from fairjudge.connectors.tables.reader import Format, TableReader
from fairjudge.connectors.tables.typed import duckdb_batches, grid_of, is_duckdb
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.data import TableSettings
from fairjudge.settings.field_types import SQLITE

_ONE_FILE = "file"
_PARTS = "parts"
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".duckdb")


class MissingSourceError(InputError):
    """Nothing lies at a path."""


@dataclass(frozen=True)
class Source:
    """A table's path, pattern or address (without its secrets), and how to read it."""

    address: str
    table: str | None = None
    query: str | None = None
    encoding: str | None = None
    decimal: str = "auto"

    @classmethod
    def at(cls, address: str, settings: TableSettings) -> "Source":
        """A database's address may itself end in ?table=NAME or ?query=SQL."""
        source = cls(address, settings.table, settings.query, settings.encoding, settings.decimal)
        options = parse_qs(address.partition("?")[2]) if is_database(address) else {}
        if not options.keys() & {"table", "query"}:
            return source
        table = options.get("table", [None])[0]
        query = options.get("query", [None])[0]
        return replace(source, table=table, query=query)

    @property
    def key(self) -> str:
        return digest(self.address, self.table, self.query)

    @property
    def is_remote(self) -> bool:
        return is_address(self.address) and not self.address.startswith(SQLITE)

    def read(self, wanted: Sequence[str], **hints: Any) -> Grid:
        """Read the whole table. `wanted` and the `hints` are fields of `Format`.

        Within `opening_once` it is parsed again only in search of a column that it lacked.
        """
        with opening_once() as opened:
            snapshot = self.snapshot(opened)
            form = self._format(snapshot, wanted, hints)
            if snapshot.parsed:
                earlier, grid = snapshot.parsed
                known = {*map(plain, earlier.wanted), *grid.columns}
                if replace(earlier, wanted=form.wanted) == form and known >= {*map(plain, wanted)}:
                    return grid
            grid = TableReader(self.address, snapshot.files, form).whole()
            snapshot.parsed = (form, grid)
            return grid

    def blocks(self, wanted: Sequence[str], **hints: Any) -> Iterator[Grid]:
        """Read the same rows a block at a time, however many they are. Only a query has limits.

        It alone may have no end.
        """
        with opening_once() as opened:
            snapshot = self.snapshot(opened, is_limited=bool(self.query))
            form = self._format(snapshot, wanted, hints)
            yield from TableReader(self.address, snapshot.files, form).blocks()

    def _format(self, snapshot: Snapshot, wanted: Sequence[str], hints: dict[str, Any]) -> Format:
        table = None if snapshot.has_parts else self.table
        return Format(wanted, table, self.encoding, self.decimal, **hints)

    def snapshot(self, opened: Opened, *, is_limited: bool = True) -> Snapshot:
        """Bring the rows into files on this machine, unless this job has already done so."""
        if self.table and self.query:
            raise InputError("Give either --table or --query.")
        if self.key not in opened.snapshots:
            opened.snapshots[self.key] = self._received(opened) or self._fetch(opened, is_limited)
        return opened.snapshots[self.key]

    def send(self, opened: Opened, sent: Place) -> None:
        """Put its snapshot where a worker's `snapshot` finds it."""
        snapshot = self.snapshot(opened)
        folder = sent / self.key
        remove(folder)
        for name, file in snapshot.files.items():
            path = f"{_PARTS}/{name}" if snapshot.has_parts else f"{_ONE_FILE}/rows{file.suffix}"
            copy_tree(file, folder / path)

    def _received(self, opened: Opened) -> Snapshot | None:
        if not opened.sent or not (folder := place_of(opened.sent) / self.key).exists():
            return None
        has_parts = not (folder / _ONE_FILE).exists()
        files = parts_of(folder / (_PARTS if has_parts else _ONE_FILE) / "**")
        return Snapshot(_local_files(files, opened), has_parts)

    def _fetch(self, opened: Opened, is_limited: bool) -> Snapshot:
        address = in_full(self.address) if is_address(self.address) else self.address
        if address.startswith(SQLITE):
            address = address.removeprefix(SQLITE).partition("?")[0]
        if is_database(address):
            return self._from_database(None, opened, is_limited)
        if is_web(address):
            file = download_page(self.address, opened.new_folder() / "rows", is_limited=is_limited)
            snapshot = Snapshot({file.name: file}, has_parts=False)
        else:
            snapshot = self._from_files(place_of(address), opened, is_limited)
        file = next(iter(snapshot.files.values()))
        start = b"" if snapshot.has_parts else _first_bytes(file)
        if start == b"SQLite format 3\0":
            return self._from_database(file, opened, is_limited)
        if is_duckdb(start) and self.query:
            batches = duckdb_batches(self.address, file, None, reading_statement(self.query))
            return Snapshot(self._store(batches, opened, is_limited))
        if self.query or (self.table and snapshot.has_parts):
            flag = "--query" if self.query else "--table"
            raise InputError(f"{self.address} is not a database. Leave out {flag}.")
        return snapshot

    def _from_files(self, place: Place, opened: Opened, is_limited: bool) -> Snapshot:
        with naming_bucket_faults(place, InputError):
            is_file = place.is_file()
            files = {place.name: place} if is_file else parts_of(place)
            if not files:
                if is_bucket(str(place)):
                    place.exists()  # Unlike `is_file`, this raises if the bucket refuses.
                raise MissingSourceError(
                    f"{self.address} does not exist. Give the path of a data file."
                )
            if is_limited and not isinstance(place, Path):
                check_size(self.address, sum(file.stat().st_size for file in files.values()))
            return Snapshot(_local_files(files, opened), has_parts=not is_file)

    def _from_database(self, file: Path | None, opened: Opened, is_limited: bool) -> Snapshot:
        from fairjudge.connectors.sources.databases import DatabaseRows

        rows = DatabaseRows(self.address, file, self.table, self.query)
        files = self._store(rows.batches(), opened, is_limited)
        # Only the last row settles which columns are floats, whose spelling depends on all of them.
        for part in files.values():
            _cast_to_floats(part, rows.float_columns)
        return Snapshot(files)

    def _store(
        self, batches: Iterable[pa.Table], opened: Opened, is_limited: bool
    ) -> dict[str, Path]:
        """Write a query's rows to Parquet files: floats as they are, and all else as text."""
        folder = opened.new_folder()
        files = {}
        if is_limited:
            batches = within_limits(self.address, batches)
        for number, block in enumerate(in_blocks(batches)):
            table = pa.concat_tables(block)
            names = table.column_names
            if len(set(names)) < len(names):
                twice = max(names, key=names.count)
                raise InputError(f"--query gives two columns named {twice}. Rename one with AS.")
            texts = grid_of(self.address, [table]).cells
            columns = [
                column if pa.types.is_floating(column.type) else text
                for column, text in zip(table.columns, texts, strict=True)
            ]
            file = folder / f"{number}.parquet"
            pq.write_table(pa.table(columns, names=names), file)
            files[file.name] = file
        if not files:
            raise NoRowsError(f"{self.address} gives no rows. Check --table or --query.")
        return files


def _local_files(files: dict[str, Place], opened: Opened) -> dict[str, Path]:
    """Download those that are in a bucket."""
    local = {}
    for name, file in files.items():
        local[name] = file if isinstance(file, Path) else opened.new_folder() / file.name
        if not isinstance(file, Path):
            file.fs.get_file(file.path, str(local[name]))
    return local


def _first_bytes(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as content:
        return content.read(16)
    return b""  # Reading the table names the fault.


def _cast_to_floats(file: Path, names: Collection[str]) -> None:
    with pq.ParquetFile(file) as stored:
        table = stored.read()
    for name in names:
        place = table.column_names.index(name)
        table = table.set_column(place, name, pc.cast(table[name], pa.float64()))
    pq.write_table(table, file)


def source_of(settings: Settings | AuditSettings) -> Source:
    source = Source.at(settings.source, settings)
    is_for_the_other = isinstance(settings, Settings) and _flags_are_for_unlabelled(settings)
    return replace(source, table=None, query=None) if is_for_the_other else source


def unlabelled_of(settings: Settings) -> Source | None:
    if not settings.unlabelled:
        return None
    if not _flags_are_for_unlabelled(settings):
        settings = settings.model_copy(update={"table": None, "query": None})
    return Source.at(str(settings.unlabelled), settings)


def _flags_are_for_unlabelled(settings: Settings) -> bool:
    """`--table` and `--query` name the unlabelled rows if the source can have no use for them."""

    def takes_them(address: str, suffixes: tuple[str, ...]) -> bool:
        return is_database(address) or Path(address).suffix.lower() in suffixes

    is_other_one = takes_them(str(settings.unlabelled), _DATABASE_SUFFIXES)
    return is_other_one and not takes_them(settings.source, (*_DATABASE_SUFFIXES, ".xlsx", ".xlsm"))
