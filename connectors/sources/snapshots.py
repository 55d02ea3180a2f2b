"""A source is opened once in a job, into files on this machine, so that every stage sees the same."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.store.files import copy_tree, digest, file_sha256
from fairjudge.connectors.store.privacy import private_folder
from fairjudge.connectors.tables.grid import Grid
from fairjudge.connectors.tables.reader import Format

CODE = "code"


@dataclass
class Snapshot:
    """The files that hold a source's rows."""

    files: dict[str, Path]
    """By their path within the source, which names their partitions."""
    has_parts: bool = True
    parsed: tuple[Format, Grid] | None = None
    """How the files were last parsed, and the table that this gave."""
    _digest: str = ""

    def content_digest(self) -> str:
        if not self._digest:
            hashes = {name: file_sha256(file) for name, file in self.files.items()}
            self._digest = digest(hashes) if self.has_parts else hashes.popitem()[1]
        return self._digest


class Opened(ExitStack):
    """What a job has opened. It lasts until the outermost `opening_once` ends."""

    def __init__(self, sent: str | None) -> None:
        super().__init__()
        self.sent = sent
        """Where the machine that started the job has put copies of its own files."""
        self.snapshots: dict[str, Snapshot] = {}

    @cached_property
    def folder(self) -> Path:
        return self.enter_context(private_folder())

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


_OPENED: ContextVar[Opened | None] = ContextVar("opened", default=None)


@contextmanager
def opening_once(sent: str | None = None) -> Iterator[Opened]:
    """Within this block, each source is fetched, hashed and parsed only once."""
    if opened := _OPENED.get():
        yield opened
        return
    with Opened(sent) as opened:
        token = _OPENED.set(opened)
        try:
            yield opened
        finally:
            _OPENED.reset(token)


def sent_folder() -> str | None:
    return opened.sent if (opened := _OPENED.get()) else None


def sent_modules() -> list[str]:
    """The folder of the `python:` modules that came with the job, if any did."""
    if not (sent := sent_folder()) or not (code := place_of(sent) / CODE).exists():
        return []
    return [str(local_copy(code))]


def copy_in(sent: Place, original: Place) -> Place:
    return sent / digest(str(original)) / original.name


def copy_or_original(place: Place) -> Place:
    """Give the copy that came with the job, if any. `place` is as the sender knows it."""
    if (sent := sent_folder()) and (copy := copy_in(place_of(sent), place)).exists():
        return copy
    return place


def local_copy(path: Place) -> Path:
    """Like `copy_or_original`, but always give a path on this machine's disk."""
    if isinstance(copy := copy_or_original(path), Path):
        return copy
    opened = _OPENED.get()
    assert opened, "Only within a job, whose end removes the copy."
    if not (local := opened.folder / digest(str(path)) / path.name).exists():
        copy_tree(copy, local)
    return local
