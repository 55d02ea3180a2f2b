"""Time and memory of the whole flow on Adult, at its own size and at ten times that.

    python -m benchmarks.scale

The model and the 768-wide embedder are synthetic. The search is exhaustive over 877 candidates at
both sizes. Memory is the peak, sampled, of the command together with its Prefect server.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.support.memory import measure
from fairjudge.connectors.datasets.built_in import BUNDLED

_FLAGS = (
    "--model python:benchmarks.synthetic:additive --embedder python:benchmarks.synthetic:embed "
    "--search exhaustive --candidates 877 --json"
)


def _enlarge(folder: Path, copies: int) -> None:
    """Each copy gets its own capital loss, so that no row is served from another's cache entry."""
    for name in ("adult.data", "adult.test"):
        lines = gzip.decompress((BUNDLED / "adult" / f"{name}.gz").read_bytes()).decode()
        rows = [line.split(", ") for line in lines.split("\n") if ", " in line]
        with (folder / name).open("w") as file:
            for copy in range(copies):
                for row in rows:
                    print(*row[:11], int(row[11]) + copy, *row[12:], sep=", ", file=file)


def _measure(folder: Path) -> tuple[int, float, float]:
    places = ["--data", folder, "--workspace", folder / "workspace"]
    seconds, peak = measure(["run", "adult", *_FLAGS.split(), *places], folder / "out.json")
    return json.loads((folder / "out.json").read_text())["data"]["rows"], seconds, peak


if __name__ == "__main__":
    print("| Rows | Seconds | Peak GB |\n|---|---|---|")
    for copies in map(int, sys.argv[1:] or [1, 10]):
        with tempfile.TemporaryDirectory() as temporary:
            _enlarge(Path(temporary), copies)
            print("| {:,} | {:.0f} | {:.1f} |".format(*_measure(Path(temporary))), flush=True)
