"""Time the fifth greedy step under several contenders, interleaved on the same prompts.

    python -m benchmarks.engine          SmolLM2-135M in float32 on the CPU
    python -m benchmarks.engine --gpu    check the numbers, then time random weights in 16 bits

`exhaustive`, `exact` and `fast` are the searches on today's engine. The other contenders score every
prompt: `fastest` and `int8` are the engine with that --dtype, `states` also reads hidden states, and
`earlier` is the engine of an earlier commit. On one thread of a CPU, times are the processor's own.

--gpu first compares margins and hidden states with a plain forward pass, and ends with status 1 if they
differ. It takes Llama-3-8B's shape, or Llama-3.2-1B's under 48 GB, and as many candidates as fit into
about two minutes.

With random weights nothing is downloaded, and only torch, transformers, NumPy and psutil are needed.
Their votes mean nothing, so neither do the savings of `exact` and `fast` on them.
"""

import argparse
import ctypes
import json
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch

from benchmarks.support import llama_cpp
from benchmarks.support.agreement import check_numbers, show_numbers
from benchmarks.support.contenders import (
    BatchedTransformers,
    Earlier,
    Fairjudge,
    LlamaCpp,
    as_loaded,
)
from benchmarks.support.earlier import USUAL_COMMIT, at_commit
from benchmarks.support.workload import SHAPES, plain_model, workload
from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.prompts import Example, Template
from fairjudge.engine.checkpoint import layer_parameters
from fairjudge.engine.devices import gpu_memory, pick_dtype, release_memory
from fairjudge.engine.linear import matmul_rate
from fairjudge.judge.search.greedy import SEARCHES
from fairjudge.judge.search.matrix import VoteMatrix
from fairjudge.judge.search.objective import Objective

_SHARE_OF_PEAK = 0.45
_MODEL = "HuggingFaceTB/SmolLM2-135M"
_LLAMA_CPP = {"llama.cpp": "F32", "llama.cpp-bf16": "BF16", "llama.cpp-q8": "Q8_0"}
_USUAL_CONTENDERS = ["transformers", "llama.cpp", *SEARCHES]
_EARLIER = ["earlier", "earlier-bf16", "earlier-int8"]
_CONTENDERS = ["transformers", *_LLAMA_CPP, *_EARLIER, "fastest", "int8", "states", *SEARCHES]
_DTYPES = {"bf16": "bfloat16", "int8": "int8"}
"""By the end of a contender's name."""
_BYTES_FOR_TWO_8B_MODELS = 44 * 2**30
_GPU_SECONDS = 120
# All usual contenders together: transformers computes a whole prompt, and each search its query.
_TOKENS_A_PROMPT = 900


class _Step:
    """Four earlier demonstrations, candidates and a balanced jury, drawn at random."""

    def __init__(
        self, template: Template, examples: list[Example], groups: Ints, sizes: Any, seed: int
    ) -> None:
        order = np.random.default_rng(seed).permutation(len(examples))
        labels = np.array([example.label for example in examples])
        shown, rest = np.split(order, [4 + sizes.candidates])
        cells = 2 * groups[rest] + labels[rest]
        jury = np.concatenate([rest[cells == cell][: sizes.jurors // 4] for cell in range(4)])
        self.prompts = [template.prompt([examples[i] for i in (*shown[:4], c)]) for c in shown[4:]]
        self.jurors = [examples[row].text for row in jury]
        self.objective = Objective(
            groups=groups[jury], labels=labels[jury], label_count=2, omega=0.7
        )

    def run(self, score: Any, search: str) -> VoteMatrix:
        def poll(rows: Ints, columns: Ints) -> Floats:
            pairs = zip(rows, columns, strict=True)
            texts = [self.prompts[row].fill(self.jurors[column]) for row, column in pairs]
            starts = range(0, len(texts), score.batch_size)
            return np.vstack([score(texts[start : start + score.batch_size]) for start in starts])

        ballot = VoteMatrix(self.objective, poll, len(self.prompts))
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
    """In GB: allocated on the GPU, else resident in the process. NaN where it cannot be read."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9 if pid == os.getpid() else float("nan")
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024e-9
    return float("nan")


def _clock(pid: int, device: str) -> float:
    """Processor time where one thread does all the work, so that other load counts less."""
    if device != "cpu" or torch.get_num_threads() > 1:
        return time.perf_counter()
    others = 0.0 if pid == os.getpid() else sum(psutil.Process(pid).cpu_times()[:2])
    return time.process_time() + others


class _Contender(NamedTuple):
    score: Any
    dtype: str
    """Whose peak rate it is held against."""
    pid: int = os.getpid()


def _start(
    names: list[str], options: argparse.Namespace, device: str, stack: ExitStack
) -> tuple[dict[str, _Contender], int]:
    """The contenders, and how many parameters multiply each token."""
    model_name, usual = options.random_weights or _MODEL, pick_dtype(device)
    model, tokenizer = plain_model(model_name, device, usual)

    @cache
    def engine(dtype: str) -> Fairjudge:
        return as_loaded(model_name, device, dtype)

    def contender(name: str) -> _Contender:
        dtype = _DTYPES.get(name.rpartition("-")[2], usual)
        if name == "transformers":
            return _Contender(BatchedTransformers(model, tokenizer), dtype)
        if name in _LLAMA_CPP:
            threads, extra = torch.get_num_threads(), options.llama_options.split()
            server = llama_cpp.serving(model, tokenizer, threads, extra, _LLAMA_CPP[name])
            url, pid = stack.enter_context(server)
            # Not its own dtype: where that is emulated, oneDNN takes minutes to find its peak.
            return _Contender(LlamaCpp(url, tokenizer), usual, pid)
        if name.startswith("earlier"):
            process = at_commit(options.earlier, as_loaded, model_name, device, dtype)
            remote = stack.enter_context(process)
            return _Contender(Earlier(remote), dtype, remote.pid)
        if name == "states":
            return _Contender(engine(dtype).reading_states(), dtype)
        dtype = pick_dtype(device, "fastest") if name == "fastest" else dtype
        return _Contender(engine(dtype), dtype)

    return {name: contender(name) for name in names}, layer_parameters(model)


def _fit_to_the_gpu(options: argparse.Namespace) -> None:
    """Fill in the sizes that were not given."""
    shape = "llama-3-8b" if gpu_memory() >= _BYTES_FOR_TWO_8B_MODELS else "llama-3.2-1b"
    options.random_weights, options.jurors = options.random_weights or shape, options.jurors or 100
    if not options.candidates:
        (width, inner, layers, *_), _ = SHAPES[options.random_weights]
        # For each token, two operations a weight, and attention to about 600 others.
        operations = layers * width * (6 * (width + inner) + 4 * 600)
        tokens = options.rounds * options.jurors * _TOKENS_A_PROMPT
        each = tokens * operations / (_SHARE_OF_PEAK * matmul_rate("cuda", pick_dtype("cuda")))
        options.candidates = int(np.clip(_GPU_SECONDS / each, 1, 24))


def _measure(options: argparse.Namespace, device: str) -> dict[str, Any]:
    template, examples, groups = workload(options.rows)
    reason = "it is run on real weights only" if options.random_weights else None
    reason = reason or llama_cpp.why_unavailable()
    skipped = {name: reason for name in options.contenders if reason and name in _LLAMA_CPP}
    names = [name for name in options.contenders if name not in skipped]

    rounds: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    with ExitStack() as stack:
        contenders, parameters = _start(names, options, device, stack)
        peaks = {contender.dtype: 0.0 for contender in contenders.values()}
        for contender in contenders.values():
            contender.score([template.prompt([]).fill(examples[0].text)])
        for number in range(options.rounds):
            step = _Step(template, examples, groups, options, seed=number)
            for name in np.roll(names, number).tolist():
                score, dtype, pid = contenders[name]
                peaks[dtype] = max(peaks[dtype], matmul_rate(device, dtype))
                score.restart()
                _reset_peak_memory(pid, device)
                at_rest, start = _peak_memory(pid, device), _clock(pid, device)
                ballot = step.run(score, name if name in SEARCHES else "exhaustive")
                rounds[name].append(
                    {
                        "seconds": _clock(pid, device) - start,
                        "tokens": score.tokens_computed,
                        "memory": _peak_memory(pid, device) - at_rest,
                        "ballot": ballot,
                    }
                )
    reference = rounds.get("exhaustive") or rounds[names[0]]
    return {
        "model": f"random weights, {options.random_weights}" if options.random_weights else _MODEL,
        "device": torch.cuda.get_device_name() if options.gpu else "CPU",
        "dtype": pick_dtype(device),
        "threads": torch.get_num_threads(),
        "peak_gflops": {dtype: peak / 1e9 for dtype, peak in peaks.items()},
        "contenders": {
            name: _summary(own, reference, peaks[contenders[name].dtype] / (2 * parameters))
            for name, own in rounds.items()
        },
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
        "working_gb": max(one["memory"] for one in own),
        "share_of_peak": median(one["tokens"] / one["seconds"] for one in own) / tokens_at_peak,
        "same_pick": sum(mine.leader() == theirs.leader() for mine, theirs in ballots),
        "margin_error": max(
            float(np.abs(mine.margins - theirs.margins)[mine.asked & theirs.asked].max())
            for mine, theirs in ballots
        ),
    }


def _show(report: dict[str, Any], rounds: int) -> None:
    peaks = ", ".join(f"{rate:,.0f} in {dtype}" for dtype, rate in report["peak_gflops"].items())
    print(
        f"{report['model']}, {report['dtype']}, {report['device']}, {report['threads']} threads; "
        f"peak GFLOP/s {peaks}. Medians of {rounds} rounds."
    )
    print(
        "\n| Contender | Seconds | Time against `exhaustive` | Prompts | Tokens | Working GB",
        end="",
    )
    print(" | Same pick | Largest margin error | Share of peak |\n" + "|---" * 9 + "|")
    for name, row in report["contenders"].items():
        spread = f"{min(row['time_ratios']):.2f}–{max(row['time_ratios']):.2f}"
        print(
            f"| {name} | {row['seconds']:.2f} | {row['time_ratio']:.2f}× ({spread}) "
            f"| {row['prompts']:,} | {row['tokens']:,} | {row['working_gb']:.1f} "
            f"| {row['same_pick']} of {rounds} | {row['margin_error']:.2g} "
            f"| {row['share_of_peak']:.0%} |"
        )
    for name, reason in report["skipped"].items():
        print(f"\nSkipped {name}: {reason}.")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--check", action="store_true", help="the check of --gpu, on the CPU")
    parser.add_argument("--random-weights", choices=SHAPES)
    parser.add_argument("--candidates", type=int, help="default: 16; up to 24 with --gpu")
    parser.add_argument("--jurors", type=int, help="default: 24; 100 with --gpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--contenders", nargs="+", choices=_CONTENDERS, default=_USUAL_CONTENDERS)
    parser.add_argument("--earlier", default=USUAL_COMMIT, help="a commit, or a folder")
    parser.add_argument("--rows", choices=["paper", "short", "text"], default="paper")
    parser.add_argument("--llama-options", default="", help="more flags for llama-server")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(argv)
    if options.gpu and not torch.cuda.is_available():
        parser.error("--gpu needs a CUDA device, and torch finds none")
    device = "cuda" if options.gpu else "cpu"
    if options.gpu:
        _fit_to_the_gpu(options)
    options.candidates, options.jurors = options.candidates or 16, options.jurors or 24
    numbers = []
    if options.gpu or options.check:
        dtypes = list(dict.fromkeys(["float32", pick_dtype(device, "fastest")]))
        numbers = list(
            check_numbers(device, dtypes, 8 if options.random_weights == "tiny" else 128)
        )
        if not options.json:
            show_numbers(numbers)
    report = _measure(options, device)
    if options.json:
        print(json.dumps(report | {"numbers": numbers}, indent=2))
    else:
        _show(report, options.rounds)
    if not all(one["agrees"] for one in numbers):
        raise SystemExit("The engine does not agree with a plain forward pass on this device.")


if __name__ == "__main__":
    main()
