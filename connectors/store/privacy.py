"""What fairjudge writes is no more open than what it reads, and no passing copy outlives a job."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_IRWXG, S_IRWXO, S_ISGID

from fairjudge.addresses import Place, in_full, is_address
from fairjudge.connectors.tables.parts import parts_of
from fairjudge.errors import InputError
from fairjudge.settings.field_types import SQLITE

# Its input closes when this process ends, even by `kill -9`.
_REMOVER = """
import sys
sys.stdin.read()
import fsspec
system, path = fsspec.url_to_fs(sys.argv[1])
system.rm(path, recursive=True)
"""


@contextmanager
def as_closed_as(inputs: Iterable[object], outputs: Iterable[Place | None]) -> Iterator[None]:
    """Set the umask so that no one can read a new file who cannot read all the `inputs`."""
    places = {place.resolve() for place in outputs if isinstance(place, Path)}
    files = [file for address in set(inputs) if address for file in _local_files(str(address))]
    mask = max((_umask_for(file.resolve(), places) for file in files), default=0)
    before = os.umask(S_IRWXG | S_IRWXO)
    os.umask(before | mask)
    try:
        yield
    finally:
        os.umask(before)


def close_like_new(file: Path) -> None:
    """Take from a file's mode what the umask shuts out, if that shuts out other users."""
    mask = os.umask(S_IRWXG | S_IRWXO)
    os.umask(mask)
    if mask & S_IRWXO == S_IRWXO and file.stat().st_mode & mask:
        file.chmod(file.stat().st_mode & ~mask)


def _local_files(address: str) -> list[Path]:
    with suppress(InputError, OSError):  # Reading the source names the fault.
        address = in_full(address) if is_address(address) else address
        if address.startswith(SQLITE):
            address = address.removeprefix(SQLITE).partition("?")[0]
        path = Path(address).expanduser()
        return [path] if path.is_file() else [Path(str(part)) for part in parts_of(path).values()]
    return []


def _umask_for(file: Path, outputs: set[Path]) -> int:
    """A closed folder above the file counts too, unless it also holds the outputs."""
    mask = 0
    folders = [p for p in file.parents if not all(out.is_relative_to(p) for out in outputs)]
    for path in (file, *folders):
        status = path.stat()
        allowed = status.st_mode & (0o444 if path == file else 0o111)
        if not allowed & S_IRWXO:
            is_for_group = allowed & S_IRWXG and {*map(_new_group, outputs)} == {status.st_gid}
            mask |= S_IRWXO if is_for_group else S_IRWXO | S_IRWXG
    return mask


def _new_group(place: Path) -> int:
    """Return the group that a new file there will belong to."""
    folder = next(path for path in (place, *place.parents) if path.is_dir()).stat()
    return folder.st_gid if folder.st_mode & S_ISGID or sys.platform != "linux" else os.getegid()


@contextmanager
def removed_if_killed(folder: Place) -> Iterator[None]:
    """Have another process remove `folder`, if this one dies within the block."""
    command = [sys.executable, "-P", "-c", _REMOVER, str(folder)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    ) as remover:
        try:
            yield
        finally:
            remover.kill()


@contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make a temporary folder that only this user can open, and that outlives no killed job."""
    with tempfile.TemporaryDirectory(dir=parent) as name, removed_if_killed(Path(name)):
        yield Path(name)
