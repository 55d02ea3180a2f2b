"""What is beyond a limit is refused before it fills the memory."""

import gzip
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairjudge.connectors.tables.grid import MAX_BYTES, MAX_CELLS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA"),
]

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
from fairjudge.cli import main
for path in sys.argv[1:]:
    assert main(["inspect", path, "--label", "y", "--group", "g"]) == 2
"""


def test_each_is_refused_under_a_cap_of_2_gb(tmp_path):
    (tmp_path / "bytes.gz").write_bytes(gzip.compress(b"x" * 10**7) * (MAX_BYTES // 10**7 + 1))
    (tmp_path / "cells.gz").write_bytes(gzip.compress(b"y,g\n" * (MAX_CELLS // 20)) * 11)
    repeated = pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int8), ["x" * 10**5])
    pq.write_table(pa.table({"y": repeated}), tmp_path / "categorical.parquet")
    pq.write_table(pa.table({"y": repeated}), tmp_path / "plain.parquet", store_schema=False)
    (tmp_path / "sparse.jsonl").write_text("".join(f'{{"c{n % 1999}": 1}}\n' for n in range(10**5)))
    names = [file.name for file in tmp_path.iterdir()]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *names], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("which is the limit") == len(names)
