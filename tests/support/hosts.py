"""Processes that stand for hosts: each has a home and a disk that the others cannot see."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.support import ROOT
from tests.support.services import skip_unless_required

_UNSHARE = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]


class Hosts:
    def __init__(self, folder, names, environment):
        if subprocess.run([*_UNSHARE, "true"], check=False).returncode:
            skip_unless_required("Mount namespaces are not allowed")
        self.homes = {name: folder / name for name in names}
        self.logs, self._environment, self._started = folder / "logs", environment, []
        for home in (*self.homes.values(), self.logs):
            home.mkdir()

    def start(self, name, *arguments, **environment):
        """`python -m ARGUMENTS` on the host `name`."""
        home = self.homes[name]
        others = [shlex.quote(str(other)) for other in self.homes.values() if other != home]
        script = " && ".join([*(f"mount -t tmpfs none {other}" for other in others), 'exec "$@"'])
        own = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "PREFECT_HOME"], str(home))
        with (self.logs / name).open("a") as log:
            process = subprocess.Popen(
                [*_UNSHARE, "sh", "-c", script, "-", sys.executable, "-m", *map(str, arguments)],
                cwd=home,
                env=os.environ
                | own
                | {"PYTHONPATH": str(ROOT / "src")}
                | self._environment
                | environment,
                stdout=log,
                stderr=log,
            )
        self._started.append(process)
        return process

    def said(self, name):
        return (self.logs / name).read_text()

    def stop_all(self):
        for process in self._started:
            kill(process)


def kill(process):
    """As a power cut would: with all that it has started, and without a word."""
    if process.poll() is None:
        for one in (*psutil.Process(process.pid).children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                one.send_signal(signal.SIGKILL)
    process.wait()
