"""The `fairjudge` command."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

from fairjudge.cli.arguments import build_parser
from fairjudge.cli.commands import execute
from fairjudge.connectors.orchestration.faults import is_disk_full
from fairjudge.connectors.store.files import is_from_a_bucket
from fairjudge.errors import FairjudgeError, InputError

__all__ = ["main"]

_DISK_FULL = (
    "The disk is full. Free some space (`fairjudge disk` shows the workspace's), then run the same "
    "command again: finished work is kept."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for bad input, 1 for any other failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show Δ.
    if argv is None:  # This process is ours alone.
        _collect_garbage_seldom()
    options = vars(build_parser().parse_args(argv))
    try:
        return execute(options.pop("command"), options.pop("json"), options)
    except KeyboardInterrupt:
        print("\nfairjudge: stopped. The same command continues from here.", file=sys.stderr)
        return 130
    except Exception as error:
        full = is_disk_full(error)
        if not (full or isinstance(error, FairjudgeError | OSError) or is_from_a_bucket(error)):
            raise
        print(f"fairjudge: error: {_DISK_FULL if full else error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) and not full else 1


def _collect_garbage_seldom() -> None:
    """The libraries' objects live to the end, and searching them for garbage costs seconds."""
    gc.set_threshold(100_000, 50, 10)
    atexit.register(gc.freeze)
