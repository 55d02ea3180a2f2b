"""The calls that a run has made to model servers, for `--max-calls`."""

import threading
from pathlib import Path

from filelock import FileLock
from upath import UPath

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import create_if_absent, remove


class CallCount:
    """Kept in memory, until the run's stages go to other processes.

    Then it is a file's length or, in a bucket, which cannot append, a folder with a file for each call.
    """

    def __init__(self) -> None:
        self.file: Place | None = None
        self._owns_file = False
        self._made = 0
        self._lock = threading.Lock()

    def share_through(self, file: Place) -> None:
        if isinstance(file, Path):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(bytes(self._made))
        elif self._made:
            (file / str(self._made)).write_bytes(b"")
        self.file = file
        self._owns_file = True

    def close(self) -> None:
        if self.file and self._owns_file:
            remove(self.file)

    def take(self, cap: int) -> bool:
        """Count one more call, unless the cap is reached."""
        with self._lock:
            if self.file is None:
                is_allowed = self._made < cap
                self._made += is_allowed
                return is_allowed
            if not isinstance(self.file, Path):
                return self._take_a_number(self.file, cap)
            with FileLock(self.file.with_name("calls.lock")), self.file.open("ab") as calls:
                return calls.tell() < cap and bool(calls.write(b"."))

    def _take_a_number(self, folder: UPath, cap: int) -> bool:
        self._made = self._made or max((int(file.name) for file in folder.glob("*")), default=0)
        while self._made < cap:
            self._made += 1
            if create_if_absent(folder / str(self._made), b""):
                return True
        return False
