"""Start the embedded Prefect server. It takes seconds, so a command does it before its own imports.

Prefect's own temporary server shares the terminal. It would print into ours, and Ctrl-C would stop
it before the run could record how it ended.
"""

import atexit
import os
import sys
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

from fairjudge.connectors.orchestration.processes import Service, stop_all, wait_until


class EmbeddedServer:
    """A Prefect server on loopback, which ends with this process."""

    def __init__(self) -> None:
        environment = {}
        home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
        if "prefect" in sys.modules:  # The caller may have changed its settings.
            from prefect.settings import get_current_settings

            settings = get_current_settings()
            environment = settings.to_environment_variables(exclude_unset=True)
            home = settings.home
        self._folder = tempfile.TemporaryDirectory()
        self._file = Path(self._folder.name, "address")
        self._file.touch()
        command = ["fairjudge.connectors.orchestration.embedded_server", str(self._file)]
        self._service = Service("fairjudge-embedded", command, environment, home)
        atexit.register(stop_all, [self._service])

    def api_url(self) -> str:
        """Wait until the server takes requests, and return its address."""
        wait_until(lambda: self._file.read_text().endswith("\n"), [self._service], pause=0.02)
        return self._file.read_text().strip()


embedded_server = cache(EmbeddedServer)


def start_server_soon() -> None:
    """Start the embedded server without waiting for it, unless the user has a server."""
    url = os.environ.get("PREFECT_API_URL")
    if "prefect" in sys.modules:
        from prefect.settings import get_current_settings

        url = get_current_settings().api.url
    if not url:
        embedded_server()


def startup_lock() -> FileLock:
    """Keep two servers from migrating a new database at once."""
    from prefect.settings import get_current_settings

    return FileLock(get_current_settings().home / "fairjudge-startup.lock")
