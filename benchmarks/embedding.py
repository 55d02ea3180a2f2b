"""Time the embedder on Adult rows: an earlier commit's, today's, and today's with `--dtype fastest`.

python -m benchmarks.embedding
"""

import argparse
import time
from functools import partial
from statistics import median

import numpy as np

from benchmarks.support.earlier import USUAL_COMMIT, at_commit
from benchmarks.support.workload import adult_rows
from fairjudge.connectors.models.embedders import Embedder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", default="all-mpnet-base-v2")
    parser.add_argument("--earlier", default=USUAL_COMMIT, help="a commit, or a folder")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    texts = [example.text for example in adult_rows()[0]]
    with at_commit(options.earlier, Embedder, options.embedder, "auto") as earlier:
        contenders = {
            "earlier": partial(earlier.call, "__call__"),
            "float32": Embedder(options.embedder, "auto"),
            "fastest": Embedder(options.embedder, "auto", fastest=True),
        }
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        vectors = {name: embed(texts[-16:]) for name, embed in contenders.items()}
        for number in range(options.rounds):
            for name in np.roll(list(contenders), number).tolist():
                start = time.perf_counter()
                vectors[name] = contenders[name](texts[number * options.rows :][: options.rows])
                seconds[name].append(time.perf_counter() - start)

    print(f"| {options.embedder} | Rows a second | Speed-up | Largest distance from earlier |")
    print("|---|---|---|---|")
    for name, own in seconds.items():
        ratios = np.divide(seconds["earlier"], own)
        distance = np.linalg.norm(vectors[name] - vectors["earlier"], axis=1).max()
        print(
            f"| {name} | {options.rows / median(own):.1f} "
            f"| {median(ratios):.2f}× ({ratios.min():.2f}–{ratios.max():.2f}) | {distance:.0e} |"
        )


if __name__ == "__main__":
    main()
