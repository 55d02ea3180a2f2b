"""The time and memory of a fairjudge command."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil


def measure(arguments: Sequence[object], output: Path) -> tuple[float, float]:
    """Seconds, and the sampled peak in GB of the command together with its Prefect server."""
    start, peak = time.perf_counter(), 0
    with output.open("w") as out:
        job = subprocess.Popen(
            [sys.executable, "-m", "fairjudge", *map(str, arguments)], stdout=out
        )
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(job.pid), *psutil.Process(job.pid).children()]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.1)
    if job.returncode:
        raise SystemExit(job.returncode)
    return time.perf_counter() - start, peak / 1e9
