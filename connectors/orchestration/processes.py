"""Child processes that never outlive this one."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from fairjudge.errors import FairjudgeError

_STARTUP_SECONDS = 300
_STOP_SECONDS = 20
# It stops a process (or a group) when its own input closes, as it does even after `kill -9`.
_WATCHDOG = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.stdin.read()
try:
    os.kill(int(sys.argv[1]), signal.SIGTERM)
except OSError:
    pass
"""


class Service:
    """`python -m ...` in a process group of its own, with its output in a log file."""

    def __init__(
        self, name: str, arguments: Sequence[str], environment: Mapping[str, str], logs: Path
    ) -> None:
        self.name = name
        self.log = logs / f"{name}.log"
        logs.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", *arguments],
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        group = -self.process.pid if os.name == "posix" else self.process.pid
        self.watchdog = subprocess.Popen(
            [sys.executable, "-I", "-c", _WATCHDOG, str(group)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def running(self) -> bool:
        return self.process.poll() is None


def stop_all(services: Sequence[Service]) -> None:
    """Stop the services side by side, with their descendants, which may be in other groups."""
    processes = []
    for service in services:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(service.process.pid)
            processes += [parent, *parent.children(recursive=True)]
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                stop(process)
        _, processes = psutil.wait_procs(processes, _STOP_SECONDS)
    for service in services:
        service.process.wait()
        service.watchdog.kill()
        service.watchdog.communicate()


def answers(url: str) -> bool:
    """Whether a server on this machine replies at `url`."""
    import requests

    with suppress(requests.RequestException), requests.Session() as session:
        session.trust_env = False  # A proxy cannot reach this machine's loopback.
        return session.get(url, timeout=5).ok
    return False


def wait_until(
    done: Callable[[], bool],
    services: list[Service],
    seconds: float = _STARTUP_SECONDS,
    pause: float = 0.2,
) -> None:
    """Wait for `done`. It is an error if one of `services` stops first, or the time runs out."""
    deadline = time.monotonic() + seconds
    while not done():
        if stopped := [service for service in services if not service.running]:
            raise FairjudgeError(f"{stopped[0].name} has stopped. See {stopped[0].log}.")
        if time.monotonic() > deadline:
            raise FairjudgeError(
                f"Starting took over {seconds:.0f} s. See {services[0].log.parent}."
            )
        time.sleep(pause)
