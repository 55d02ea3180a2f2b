"""The calls that a run has made to model servers, for `--max-calls`."""

import threading
from pathlib import Path

from filelock import FileLock


class CallCount:
    """Kept in memory, until the run's stages go to other processes. Then it is a file's length."""

    def __init__(self) -> None:
        self.file: Path | None = None
        self._owns_file = False
        self._made = 0
        self._lock = threading.Lock()

    def share_through(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(bytes(self._made))
        self.file, self._owns_file = file, True

    def close(self) -> None:
        if self.file and self._owns_file:
            self.file.unlink(missing_ok=True)

    def take(self, cap: int) -> bool:
        """Count one more call, unless the cap is reached."""
        with self._lock:
            if self.file is None:
                is_allowed = self._made < cap
                self._made += is_allowed
                return is_allowed
            with FileLock(self.file.with_name("calls.lock")), self.file.open("ab") as calls:
                return calls.tell() < cap and bool(calls.write(b"."))
