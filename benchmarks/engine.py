"""Time the fifth greedy step on Adult under five contenders, interleaved on the same prompts.

    python -m benchmarks.engine          SmolLM2-135M in float32 on the CPU
    python -m benchmarks.engine --gpu    random weights in Llama-3-8B's shape, in bfloat16

With random weights nothing is downloaded, and only torch, transformers and NumPy are needed. Their
votes mean nothing, so neither do the savings of `exact` and `fast` on them.
"""

import argparse
import ctypes
import json
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks import _llama_cpp
from benchmarks._contenders import BatchedTransformers, Fairjudge, LlamaCpp
from benchmarks._workload import SHAPES, TEMPLATE, adult_rows, random_model
from fairjudge.core._arrays import Floats, Ints
from fairjudge.core._ballot import Ballot
from fairjudge.core._greedy import SEARCHES
from fairjudge.core._objective import Objective
from fairjudge.core._prompts import Example
from fairjudge.engine._checkpoint import layer_parameters
from fairjudge.engine._devices import release_memory
from fairjudge.engine._linear import matmul_rate

_MODEL = "HuggingFaceTB/SmolLM2-135M"
_CONTENDERS = ["transformers", "llama.cpp", *SEARCHES]


class _Step:
    """Four earlier demonstrations, candidates and a balanced jury, drawn at random."""

    def __init__(self, examples: list[Example], groups: Ints, sizes: Any, seed: int) -> None:
        order = np.random.default_rng(seed).permutation(len(examples))
        labels = np.array([example.label for example in examples])
        shown, rest = np.split(order, [4 + sizes.candidates])
        cells = 2 * groups[rest] + labels[rest]
        jury = np.concatenate([rest[cells == cell][: sizes.jurors // 4] for cell in range(4)])
        self.prompts = [TEMPLATE.prompt([examples[i] for i in (*shown[:4], c)]) for c in shown[4:]]
        self.jurors = [examples[row].text for row in jury]
        self.objective = Objective(
            groups=groups[jury], labels=labels[jury], label_count=2, omega=0.7
        )

    def run(self, score: Any, search: str) -> Ballot:
        def poll(rows: Ints, columns: Ints) -> Floats:
            pairs = zip(rows, columns, strict=True)
            texts = [self.prompts[row].fill(self.jurors[column]) for row, column in pairs]
            starts = range(0, len(texts), score.batch_size)
            return np.vstack([score(texts[start : start + score.batch_size]) for start in starts])

        ballot = Ballot(self.objective, poll, candidate_count=len(self.prompts), label_count=2)
        SEARCHES[search](ballot, np.random.default_rng(0))
        return ballot


def _reset_peak_memory(pid: int, device: str) -> None:
    release_memory()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    with suppress(OSError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path(f"/proc/{pid}/clear_refs").write_text("5")


def _peak_memory(pid: int, device: str) -> float:
    """In GB: allocated on the GPU, else resident in the process. NaN off Linux."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024e-9
    return float("nan")


def _measure(options: argparse.Namespace) -> dict[str, Any]:
    device, dtype = ("cuda", "bfloat16") if options.gpu else ("cpu", "float32")
    examples, groups = adult_rows()
    if options.random_weights:
        model, tokenizer = random_model(options.random_weights, device, dtype, examples)
    else:
        model = AutoModelForCausalLM.from_pretrained(_MODEL, dtype=torch.float32).eval()
        tokenizer = AutoTokenizer.from_pretrained(_MODEL)
    names, skipped = list(options.contenders), {}
    reason = "it is run on real weights only" if options.random_weights else None
    if "llama.cpp" in names and (reason := reason or _llama_cpp.why_unavailable()):
        names.remove("llama.cpp")
        skipped["llama.cpp"] = reason

    rounds: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    peak = 0.0
    with ExitStack() as stack:
        if "llama.cpp" in names:
            threads, extra = torch.get_num_threads(), options.llama_options.split()
            url, server = stack.enter_context(_llama_cpp.serving(model, tokenizer, threads, extra))
        makers = {
            "transformers": lambda: BatchedTransformers(model, tokenizer),
            "llama.cpp": lambda: LlamaCpp(url, tokenizer),
            **dict.fromkeys(SEARCHES, lambda: Fairjudge(model, tokenizer)),
        }
        for name in names:
            makers[name]()([TEMPLATE.prompt([]).fill(examples[0].text)])
        for number in range(options.rounds):
            step = _Step(examples, groups, options, seed=number)
            for name in np.roll(names, number).tolist():
                peak = max(peak, matmul_rate(device, dtype))
                score, pid = makers[name](), server if name == "llama.cpp" else os.getpid()
                _reset_peak_memory(pid, device)
                start = time.perf_counter()
                ballot = step.run(score, name if name in SEARCHES else "exhaustive")
                rounds[name].append(
                    {
                        "seconds": time.perf_counter() - start,
                        "tokens": score.tokens_computed,
                        "memory": _peak_memory(pid, device),
                        "ballot": ballot,
                    }
                )
    tokens_at_peak = peak / (2 * layer_parameters(model))
    reference = rounds.get("exhaustive") or rounds[names[0]]
    return {
        "model": f"random weights, {options.random_weights}" if options.random_weights else _MODEL,
        "device": torch.cuda.get_device_name() if options.gpu else "CPU",
        "dtype": dtype,
        "threads": torch.get_num_threads(),
        "peak_gflops": peak / 1e9,
        "contenders": {n: _summary(own, reference, tokens_at_peak) for n, own in rounds.items()},
        "skipped": skipped,
    }


def _summary(own: list[Any], reference: list[Any], tokens_at_peak: float) -> dict[str, Any]:
    pairs = list(zip(own, reference, strict=True))
    ratios = [mine["seconds"] / theirs["seconds"] for mine, theirs in pairs]
    ballots = [(mine["ballot"], theirs["ballot"]) for mine, theirs in pairs]
    return {
        "seconds": median(one["seconds"] for one in own),
        "time_ratio": median(ratios),
        "time_ratios": ratios,
        "prompts": round(median(int(one["ballot"].asked.sum()) for one in own)),
        "tokens": round(median(one["tokens"] for one in own)),
        "peak_gb": max(one["memory"] for one in own),
        "share_of_peak": median(one["tokens"] / one["seconds"] for one in own) / tokens_at_peak,
        "same_pick": sum(mine.leader() == theirs.leader() for mine, theirs in ballots),
        "margin_error": max(
            float(np.abs(mine.margins - theirs.margins)[mine.asked & theirs.asked].max())
            for mine, theirs in ballots
        ),
    }


def _show(report: dict[str, Any], rounds: int) -> None:
    print(
        f"{report['model']}, {report['dtype']}, {report['device']}, {report['threads']} threads; "
        f"matrix products peak at {report['peak_gflops']:,.0f} GFLOP/s. Medians of {rounds} rounds."
    )
    print(
        "\n| Contender | Seconds | Time against `exhaustive` | Prompts | Tokens | Peak GB", end=""
    )
    print(" | Same pick | Largest margin error | Share of peak |\n" + "|---" * 9 + "|")
    for name, row in report["contenders"].items():
        spread = f"{min(row['time_ratios']):.2f}–{max(row['time_ratios']):.2f}"
        print(
            f"| {name} | {row['seconds']:.1f} | {row['time_ratio']:.2f}× ({spread}) "
            f"| {row['prompts']:,} | {row['tokens']:,} | {row['peak_gb']:.1f} "
            f"| {row['same_pick']} of {rounds} | {row['margin_error']:.0e} "
            f"| {row['share_of_peak']:.0%} |"
        )
    for name, reason in report["skipped"].items():
        print(f"\nSkipped {name}: {reason}.")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--random-weights", choices=SHAPES)
    parser.add_argument("--candidates", type=int, help="default: 16; 24 with --gpu")
    parser.add_argument("--jurors", type=int, help="default: 24; 100 with --gpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--contenders", nargs="+", choices=_CONTENDERS, default=_CONTENDERS)
    parser.add_argument("--llama-options", default="", help="more flags for llama-server")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(argv)
    if options.gpu and not torch.cuda.is_available():
        parser.error("--gpu needs a CUDA device, and torch finds none")
    options.random_weights = options.random_weights or ("llama-3-8b" if options.gpu else None)
    options.candidates = options.candidates or (24 if options.gpu else 16)
    options.jurors = options.jurors or (100 if options.gpu else 24)
    report = _measure(options)
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _show(report, options.rounds)


if __name__ == "__main__":
    main()
