"""Time and memory with many rows, groups or labels, and just under the limits on a table.

    python -m benchmarks.limits [CASE ...]

The tables are made up, and the model and the embedder are synthetic.
"""

import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.support.memory import measure
from fairjudge.connectors.tables.grid import MAX_BYTES, MAX_CELLS
from fairjudge.core.arrays import Floats

_RUN = "run --label y --group g --model python:benchmarks.limits:model --compare none"
_JUDGE = f"{_RUN} --embedder python:benchmarks.synthetic:embed -k 2 --candidates 50 --jury-size 5"
_LARGEST = f"{_RUN} --method random --max-test-rows 2000"


class Case(NamedTuple):
    command: str
    rows: int
    groups: int = 2
    labels: int = 2
    columns: int = 6
    cell_characters: int = 5


CASES = {
    "usual": Case(_JUDGE, 5000),
    "rows": Case(_JUDGE, 50_000),
    "groups": Case(_JUDGE, 5000, groups=20),
    "labels": Case(_JUDGE, 5000, labels=20),
    "most-cells-of-a-jury": Case(_JUDGE, 50_000, groups=100, labels=20),
    "largest-table": Case(_LARGEST, int(0.99 * MAX_CELLS / 20), columns=20, cell_characters=17),
    "audit": Case("audit --prediction c0 --label y --group g --max-gap 0.05", 10**6, columns=4),
}


def model(prompts: list[str], labels: list[str]) -> Floats:
    seeds = np.array([zlib.crc32(prompt.encode()) for prompt in prompts])
    return np.sin(np.outer(seeds, np.arange(1, len(labels) + 1))) - 3


def _write(case: Case, path: Path) -> None:
    rng = np.random.default_rng(0)
    counts = {"y": case.labels, "g": case.groups, "c0": 2}
    columns = {name: rng.integers(0, count, case.rows) for name, count in counts.items()}
    least = 10 ** (case.cell_characters - 1)
    for place in range(1, case.columns - 2):
        columns[f"c{place}"] = rng.integers(least, 10 * least, case.rows)
    pl.DataFrame(columns).write_csv(path)
    assert path.stat().st_size <= MAX_BYTES


if __name__ == "__main__":
    print("| Case | Rows | Groups | Labels | MB | Seconds | Peak GB |\n" + "|---" * 7 + "|")
    for name in sys.argv[1:] or CASES:
        case = CASES[name]
        with tempfile.TemporaryDirectory() as temporary:
            table = Path(temporary, "table.csv")
            _write(case, table)
            arguments = [*case.command.split(), table, "--workspace", Path(temporary, "workspace")]
            seconds, peak = measure(arguments, Path(temporary, "out.txt"))
            size = table.stat().st_size / 1e6
        shape = f"{case.rows:,} | {case.groups} | {case.labels} | {size:.0f}"
        print(f"| {name} | {shape} | {seconds:.0f} | {peak:.1f} |", flush=True)
