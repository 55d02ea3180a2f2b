"""What a job needs of this machine, copied into the workspace for workers that cannot see it."""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fairjudge.addresses import Place, is_address
from fairjudge.connectors.models.module_files import copy_module
from fairjudge.connectors.models.sources import PYTHON_PREFIX, import_function
from fairjudge.connectors.sources.snapshots import CODE, copy_in, opening_once
from fairjudge.connectors.sources.source import Source, source_of, unlabelled_of
from fairjudge.connectors.store.files import copy_tree, remove, write_text
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.privacy import removed_if_killed
from fairjudge.errors import InputError
from fairjudge.settings import Options, Settings
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.data import BUILT_IN
from fairjudge.settings.search import is_method

_FILES = ("prompt", "swap", "data", "classifier")


class Parcel:
    """A folder of copies. Workers that share a local workspace see this machine's files themselves."""

    def __init__(self, workspace: WorkspacePaths, name: str) -> None:
        self._folder = workspace.sent / name
        self._copies_files = not isinstance(workspace.root, Path)
        self._packed: set[object] = set()

    @property
    def parameter(self) -> dict[str, str]:
        """The flow's parameter that names the folder, if anything was sent."""
        return {"sent": str(self._folder)} if self._packed else {}

    def add_sources(self, settings: Settings | AuditSettings, *, with_addresses: bool) -> list[str]:
        """Copy the tables, and return their addresses. A worker lacks the secrets to read one."""
        further = unlabelled_of(settings) if isinstance(settings, Settings) else None
        sources: list[Source] = [
            source
            for source in (source_of(settings), further)
            if source and source.address not in BUILT_IN
            if (with_addresses if source.is_remote else self._copies_files)
        ]
        for source in filter(self._is_new, sources):
            with opening_once() as opened:
                source.send(opened, self._folder)
        return [source.address for source in sources]

    def add_files(self, settings: Options | AuditSettings, module_folders: Sequence[str]) -> None:
        """Copy the prompts, swaps, earlier runs and `python:` modules that the settings name."""
        if not self._copies_files:
            return
        rivals = getattr(settings, "compare", ())
        named = [getattr(settings, name, None) for name in _FILES]
        named += [Path(entry) for entry in rivals if not (is_method(entry) or is_address(entry))]
        for path in named:
            if isinstance(path, Path) and path.exists() and self._is_new(path):
                copy_tree(path, copy_in(self._folder, path))
        for name in (*(value for _, value in settings), *rivals):
            if isinstance(name, str) and name.startswith(PYTHON_PREFIX) and self._is_new(name):
                self._add_module(name, module_folders)

    def add_copy(self, file: Path) -> Place:
        """Copy a temporary file, which no worker can see."""
        self._packed.add(file)
        copy = self._folder / file.name
        copy_tree(file, copy)
        return copy

    def add_text(self, path: Path, text: str) -> None:
        """Give workers `text` to read in place of the file at `path`."""
        if self._copies_files and self._is_new(path):
            write_text(copy_in(self._folder, path), text)

    def _add_module(self, name: str, module_folders: Sequence[str]) -> None:
        with tempfile.TemporaryDirectory() as folder, suppress(InputError):  # Workers may have it.
            import_function(name, "--model", module_folders)
            copy_module(name, Path(folder))
            copy_tree(Path(folder), self._folder / CODE)

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._packed
        self._packed.add(thing)
        return is_new


@contextmanager
def parcel_for_one_job(workspace: WorkspacePaths) -> Iterator[Parcel]:
    name = uuid.uuid4().hex
    with removed_if_killed(workspace.sent / name):
        try:
            yield Parcel(workspace, name)
        finally:
            with suppress(Exception):  # The job's own error is the one to report.
                remove(workspace.sent / name)


def workers_out(workspace: WorkspacePaths, out: Place | None, usual: Place) -> Place:
    """Let workers write to `out`, unless that is a folder that they cannot see."""
    is_hidden = isinstance(out, Path) and not isinstance(workspace.root, Path)
    return usual if out is None or is_hidden else out
