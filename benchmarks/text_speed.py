"""The time and memory of `fit` on clothing reviews, and how fast its classifier then reads them.

    python -m benchmarks.text_speed [ROWS] [--earlier CHECKOUT]

With a checkout of an earlier release, that fits the same 32 labels too, on a small budget. SetFit's
speed is that of its body, since training does not change it and its head costs next to nothing.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.support.memory import measure
from benchmarks.support.tasks import read_texts
from benchmarks.support.texts import TASKS

_TEXTS = 128
_FLAGS = ["reviews.csv", "--label", "Recommended IND", "--group", "Age", "--bins", "Age=35,50"]
_LOAD_OURS = "import fairjudge; predict = fairjudge.load('ours').predict"
_LOAD_EARLIER = "import fairjudge; predict = fairjudge.load('earlier').predict"
_LOAD_SETFIT = """
from sentence_transformers import SentenceTransformer
body = SentenceTransformer("sentence-transformers/paraphrase-mpnet-base-v2")
predict = lambda rows: body.encode((rows["Title"].fillna("") + " " + rows["Review Text"]).tolist())
"""
_TIME = """
import time, pandas
rows = pandas.read_csv("new.csv")
predict(rows[:4])
started = time.perf_counter()
predict(rows[4:])
print(len(rows[4:]) / (time.perf_counter() - started))
"""


def texts_a_second(loading: str, environment: dict[str, str] | None = None) -> float:
    """Time the answers alone, in a process of their own."""
    command = [sys.executable, "-c", loading + _TIME]
    return float(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int, nargs="?", default=2000)
    parser.add_argument("--earlier", type=Path)
    given = parser.parse_args()
    task = TASKS["clothing"]
    table = read_texts(task.file)
    reviews = table[: given.rows].astype({task.label: "Int64"})
    reviews.loc[32:, task.label] = None
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        reviews.to_csv("reviews.csv", index=False)
        table[-4 - _TEXTS :].to_csv("new.csv", index=False)
        defining = [f"--define={label}={text}" for label, text in task.definitions.items()]
        seconds, peak = measure(["fit", *_FLAGS, *defining, "--out", "ours"], Path("out.txt"))
        print(Path("out.txt").read_text())
        print(f"fit on {len(reviews):,} reviews: {seconds:.0f} s, {peak:.1f} GB", flush=True)
        speeds = {"fit's classifier": texts_a_second(_LOAD_OURS)}
        speeds["SetFit on mpnet"] = texts_a_second(_LOAD_SETFIT)
        if given.earlier:
            earlier = os.environ | {"PYTHONPATH": str(given.earlier.resolve() / "src")}
            small = ["--budget", "64", "--out", "earlier", "--workspace", "earlier-workspace"]
            command = [sys.executable, "-m", "fairjudge", "fit", *_FLAGS, *small]
            subprocess.run(command, env=earlier, check=True)
            speeds["the earlier release"] = texts_a_second(_LOAD_EARLIER, earlier)
    for name, speed in speeds.items():
        print(f"{name}: {speed:.1f} texts a second")
