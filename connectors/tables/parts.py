"""One table in several files, which may lie in partitions such as `year=2026/`."""

import glob
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from fairjudge.addresses import Place
from fairjudge.connectors.tables.grid import plain
from fairjudge.errors import InputError

_HIDDEN = re.compile(r"(^|/)([._]|~\$)[^=/]*(/|$)")
# Any other file in a folder is read, or refused by its name. None is left out in silence.
_NO_TABLE = re.compile(
    r"(^|/)((readme|licen[cs]e|notice|changelog)(\.txt)?|thumbs\.db|manifest(\.json)?)$"
    r"|\.(md|rst|pdf|docx?|pptx?|html?|png|jpe?g|svg|ya?ml|toml|ini|log|crc|md5|sha256"
    r"|py|ipynb|r|sql|sh)$",
    re.I,
)
_TABLE_LOGS = ("_delta_log/*", ".hoodie/*", "metadata/*.metadata.json")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parts_of(place: Place) -> dict[str, Place]:
    """Find the files of a folder or a pattern, named by their path below its fixed part."""
    folder = place
    pattern = ""
    while not folder.is_dir() and glob.has_magic(str(folder)) and folder != folder.parent:
        pattern = f"{folder.name}/{pattern}".rstrip("/")
        folder = folder.parent
    if not folder.is_dir():
        return {}
    names = [
        name
        for name in sorted(_files_in(folder, pattern or "**"), key=_in_natural_order)
        if not _HIDDEN.search(name) and (pattern or not _NO_TABLE.search(name))
    ]
    if not names:
        raise InputError(f"{place} holds no Parquet or CSV file. Give the path of a data file.")
    files = {name: folder / name for name in names}
    _refuse_logged_table(place, list(files.values()))
    return files


def _files_in(folder: Place, pattern: str) -> list[str]:
    if isinstance(folder, Path):
        return _local_files_in(folder.resolve(), pattern)
    root = folder.path.rstrip("/")
    listed = folder.fs.glob(f"{root}/{pattern}", detail=True)
    return [
        PurePosixPath(name).relative_to(root).as_posix()
        for name, entry in listed.items()
        if entry["type"] == "file" and not name.endswith("/") and ".." not in name.split("/")
    ]


def _local_files_in(folder: Path, pattern: str) -> list[str]:
    """Links are followed. A file that has two paths counts once, under its own if it can."""
    names: dict[Path, str] = {}
    # Unlike Path.glob, this enters linked folders.
    for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
        file = (folder / name).resolve()
        if file.is_file() and (file not in names or file == folder / name):
            names[file] = Path(name).as_posix()
    return list(names.values())


def _in_natural_order(name: str) -> list[str | int]:
    """Sort part-2 before part-10."""
    return [int(text) if at % 2 else text for at, text in enumerate(re.split(r"([0-9]+)", name))]


def _refuse_logged_table(place: Place, files: list[Place]) -> None:
    """Some formats keep the files of deleted rows, which only a log above them tells apart."""
    for folder in {parent for file in files for parent in file.resolve().parents}:
        # The user may have no right to look into the folders above the table.
        with suppress(OSError, ValueError):
            if any(any(folder.glob(log)) for log in _TABLE_LOGS):
                raise InputError(
                    f"{place} has files of the Delta, Hudi or Iceberg table {folder}, which may "
                    "hold deleted rows. Export it as Parquet, or give its database's address."
                )


def with_partitions(table: pa.Table, name: str) -> pa.Table:
    """Add a column for each folder KEY=VALUE in the file's `name`, unless the file has it."""
    for folder in name.split("/")[:-1]:
        key, mark, value = (unquote(text) for text in folder.partition("="))
        if mark and plain(key) not in map(plain, table.column_names):
            cell = pa.scalar(None if value == _NO_VALUE else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
    return table


def in_order_of(names: list[str], table: pa.Table, title: str, first_file: str) -> pa.Table:
    """Arrange a part's columns like the first file's `names`, or refuse it if it has others."""
    expected = [plain(name) for name in names]
    actual = [plain(name) for name in table.column_names]
    if sorted(expected) != sorted(actual):
        odd = min(set(expected) ^ set(actual), default="")
        raise InputError(
            f"{title} has {'a' if odd in actual else 'no'} column {odd}, unlike the first file, "
            f"{first_file}. Give files with the same columns, or a pattern that leaves one out."
        )
    if expected != actual:
        table = table.select([actual.index(name) for name in expected])
    return table.rename_columns(names)
