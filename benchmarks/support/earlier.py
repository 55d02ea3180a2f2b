"""An earlier commit's engine or embedder, in a process of its own, to be timed beside today's."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
USUAL_COMMIT = "4aeb539"
# The modules that the benchmarks import, and what that commit called them.
_OLD_NAMES = {
    "core.arrays": "core._arrays",
    "core.prompts": "core._prompts",
    "engine.devices": "engine._devices",
    "engine.engine": "engine._engine",
    "engine.tokens": "engine._tokens",
    "connectors.models.embedders": "connectors._embedders",
}


class Remote:
    """Calls the methods of an object in another process."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self.pid = process.pid

    def call(self, method: Any, *arguments: Any) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        pickle.dump((method, arguments), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


@contextmanager
def at_commit(commit: str, make: Callable[..., Any], *arguments: Any) -> Iterator[Remote]:
    """`make(*arguments)`, with `fairjudge` as it was at `commit`, or as it is in that folder."""
    with tempfile.TemporaryDirectory() as temporary:
        checkout = Path(commit).resolve()
        if not checkout.is_dir():
            checkout = Path(temporary)
            archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        with subprocess.Popen(
            [sys.executable, "-m", "benchmarks.support.earlier"],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(checkout / "src")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            remote = Remote(process)
            assert Path(remote.call(make, *arguments)).is_relative_to(checkout)
            yield remote


def _serve() -> None:
    """The first message makes the object; the others call its methods, until the pipe closes."""
    import fairjudge

    for new, old in _OLD_NAMES.items():
        with suppress(ImportError):  # A later commit, or a host without the connectors' packages.
            sys.modules[f"fairjudge.{new}"] = import_module(f"fairjudge.{old}")
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    make, arguments = pickle.load(requests)
    served, reply = make(*arguments), fairjudge.__file__
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        if not requests.peek(1):
            return
        method, arguments = pickle.load(requests)
        reply = getattr(served, method)(*arguments)


if __name__ == "__main__":
    _serve()
