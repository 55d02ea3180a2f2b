"""Speed and agreement of two precisions, on one model and the same short Adult prompts.

    python -m benchmarks.precision    int8 against bfloat16, with SmolLM3-3B

Each set is a prompt of eight random demonstrations, in the pattern template with six columns.
"""

import argparse
import time
from statistics import median

import numpy as np
import torch

from benchmarks.support.contenders import LABELS
from benchmarks.support.workload import short_adult_rows
from fairjudge.core.arrays import Floats
from fairjudge.engine.checkpoint import Checkpoint
from fairjudge.engine.linear import matmul_rate


def _rank_correlation(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first.argsort().argsort(), second.argsort().argsort())[0, 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--dtypes", nargs=2, default=["bfloat16", "int8"], help="reference first")
    parser.add_argument("--sets", type=int, default=3)
    parser.add_argument("--rows", type=int, default=100)
    options = parser.parse_args()

    checkpoint = Checkpoint(options.model)
    engines = {dtype: checkpoint.load("cpu", dtype) for dtype in options.dtypes}
    template, examples = short_adult_rows()
    rates: dict[str, list[float]] = {dtype: [] for dtype in engines}
    peaks = dict.fromkeys(engines, 0.0)
    print(f"{options.model}, {torch.get_num_threads()} threads\n")
    print("| Set | Speed-up | Rank correlation | Largest margin error | Spread of margins |")
    print("|---" * 5 + "|")
    for seed in range(options.sets):
        rows = np.random.default_rng(seed).permutation(len(examples))[: 8 + options.rows]
        prompt = template.prompt([examples[row] for row in rows[:8]])
        texts = [prompt.fill(examples[row].text) for row in rows[8:]]
        margins = {}
        for dtype, engine in engines.items():
            peaks[dtype] = max(peaks[dtype], matmul_rate("cpu", dtype))
            tokens, start = engine.tokens_computed, time.perf_counter()
            margins[dtype] = np.diff(engine(texts, LABELS))[:, 0]
            rates[dtype].append((engine.tokens_computed - tokens) / (time.perf_counter() - start))
        reference, other = margins.values()
        slower, faster = (own[-1] for own in rates.values())
        print(
            f"| {seed} | {faster / slower:.2f}× | {_rank_correlation(reference, other):.3f} "
            f"| {np.abs(other - reference).max():.3f} | {reference.std():.3f} |",
            flush=True,
        )
    print("\n| Precision | Tokens a second | Peak GFLOP/s | Share of peak |\n|---|---|---|---|")
    for dtype, own in rates.items():
        share = 2 * checkpoint.parameters[1] * median(own) / peaks[dtype]
        print(f"| {dtype} | {median(own):.0f} | {peaks[dtype] / 1e9:.0f} | {share:.0%} |")


if __name__ == "__main__":
    main()
