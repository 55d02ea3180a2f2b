"""Child processes that never outlive this one."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_STOP_SECONDS = 20
_WATCHDOG = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.stdin.read()
try:
    os.kill(int(sys.argv[1]), signal.SIGTERM)
except OSError:
    pass
"""


def watchdog(pid: int) -> "subprocess.Popen[bytes]":
    """Stops `pid` (a group, if negative) when its input closes, as it does even after `kill -9`."""
    command = [sys.executable, "-I", "-c", _WATCHDOG, str(pid)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )


class Service:
    """`python -m ...` in a process group of its own, with its output in a log file."""

    def __init__(
        self, name: str, arguments: Sequence[str], environment: Mapping[str, str], logs: Path
    ) -> None:
        self.name, self.log = name, logs / f"{name}.log"
        logs.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._family: list[psutil.Process] = []
        self._watchdog = watchdog(-self._process.pid)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def ask_to_stop(self) -> None:
        """Its descendants too: a worker starts each run in a group of its own."""
        with suppress(psutil.NoSuchProcess):
            own = psutil.Process(self._process.pid)
            self._family = [own, *own.children(recursive=True)]
        self._signal(self._family, signal.SIGTERM)

    def stop(self) -> None:
        self._signal(psutil.wait_procs(self._family, _STOP_SECONDS)[1], signal.SIGKILL)
        self._process.wait()
        self._watchdog.kill()
        self._watchdog.communicate()

    @staticmethod
    def _signal(processes: Sequence[psutil.Process], number: int) -> None:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
