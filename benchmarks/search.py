"""What `exact` and `fast` save, and what `fast` loses.

python -m benchmarks.search recorded     real steps of SmolLM2-135M, replayed
python -m benchmarks.search synthetic    the paper's Adult size, on synthetic models
python -m benchmarks.search tokens       real steps of the paper's size, replayed with their tokens
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from transformers import AutoTokenizer

from benchmarks import synthetic
from benchmarks.support.instant import FIRST_WORLD, Counting, pools, problem
from benchmarks.support.replay import CLAIM, RECORDED, Recording
from benchmarks.support.rows import Split, load_split
from benchmarks.support.tables import markdown
from fairjudge.connectors.models.stored_models import stored_scorer
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import count_metrics, tally
from fairjudge.engine.checkpoint import Checkpoint
from fairjudge.engine.devices import GPU_PASS_TOKENS, call_size, token_budgets
from fairjudge.engine.packing import Packer
from fairjudge.judge.search.greedy import SEARCHES
from fairjudge.methods import METHODS
from fairjudge.model.problem import Selection

_MODEL = "HuggingFaceTB/SmolLM2-135M"


def _judge(
    score: Any, train: Split, chosen: tuple[Ints, Ints], search: str, seed: int
) -> Selection:
    return METHODS["judge"].select(problem(score, train, train, chosen, search=search, seed=seed))


def _prompts(selection: Selection) -> int:
    return sum(step.prompts for step in selection.steps)


def recorded(seeds: int) -> None:
    print(
        "| Step | Additive share | `exact` saves | `fast` saves | `fast` loses: mean | worst",
        end="",
    )
    print(" | A random pick loses |\n" + "|---" * 7 + "|")
    steps = {path.stem: Recording.read(path) for path in sorted(RECORDED.glob("*_step*.csv"))}
    # Where a model gives nearly one answer, any pick is as good as another. Moving its threshold to
    # the median margin keeps the real scores' structure and makes the choice matter.
    for name, step in list(steps.items()):
        steps[f"{name}, centred"] = replace(step, margins=step.margins - np.median(step.margins))
        steps[f"{name}, --calibrate"] = replace(step, calibrate=True)
    for name, step in steps.items():
        scores = step.scores()
        exact, fast = (
            np.array([step.search(m, s) for s in range(seeds)]) for m in ("exact", "fast")
        )
        if (exact[:, 0] != scores.argmax()).any():
            raise SystemExit(f"exact missed Algorithm 1's pick on {name}")
        losses, size = scores.max() - scores[fast[:, 0]], step.margins.size
        print(
            f"| {name} | {step.additive_share():.0%} | {size / exact[:, 1].mean():.2f}× "
            f"| {size / fast[:, 1].mean():.1f}× | {losses.mean():.4f} | {losses.max():.3f} "
            f"| {scores.max() - scores.mean():.3f} |"
        )


def _held_out(model: Any, train: Split, selection: Selection, rows: Split) -> dict[str, float]:
    prompt = train.template.prompt([train.examples[row] for row in selection.rows])
    votes = model([prompt.fill(example.text) for example in rows.examples]).argmax(axis=1)
    counts = tally(rows.groups, rows.labels, votes, (2, 2))
    # The jury's own objective weighs the four cells equally.
    real, even = count_metrics(counts), count_metrics(counts / counts.sum(axis=2, keepdims=True))
    return {
        "jury score, last step": selection.steps[-1].score,
        "jury score, mean of steps": float(np.mean([step.score for step in selection.steps])),
        "held-out score": float(0.3 * even["accuracy"] - 0.7 * even["dp_gap"]),
        "held-out balanced accuracy": float(real["balanced_accuracy"]),
        "held-out ΔDP": float(real["dp_gap"]),
    }


def on_synthetic(seeds: int) -> None:
    train, validation = load_split("adult", "train"), load_split("adult", "validation")
    drawn = [pools(train, seed) for seed in range(seeds)]
    for name in ("additive", "interacting"):
        prompts: dict[str, list[int]] = {search: [] for search in SEARCHES}
        quality: dict[str, list[dict[str, float]]] = {search: [] for search in SEARCHES}
        same = 0
        for seed in range(seeds):
            model = replace(getattr(synthetic, name), world=FIRST_WORLD + seed)
            runs = {s: _judge(Counting(model), train, drawn[seed], s, seed) for s in SEARCHES}
            same += runs["exact"].rows == runs["exhaustive"].rows
            for search, selection in runs.items():
                prompts[search].append(_prompts(selection))
                quality[search].append(_held_out(model, train, selection, validation))
        saves = {s: sum(prompts["exhaustive"]) / sum(prompts[s]) for s in SEARCHES}
        print(
            f"\nSynthetic model `{name}`, {seeds} seeds: exact saves {saves['exact']:.2f}× with the "
            f"same picks in {same}; fast saves {saves['fast']:.1f}×.\n"
        )
        print(
            "| Measure | `exhaustive` | `fast` | Difference ± 2 standard errors |\n|---|---|---|---|"
        )
        for measure in quality["fast"][0]:
            full, fast = (
                np.array([q[measure] for q in quality[s]]) for s in ("exhaustive", "fast")
            )
            error = 2 * (fast - full).std(ddof=1) / np.sqrt(seeds)
            difference = f"{(fast - full).mean():+.4f} ± {error:.4f}"
            print(
                f"| {measure} | {full.mean():.4f} | {fast.mean():.4f} | {difference} |", flush=True
            )


class _DryModel:
    """SmolLM2's tokenizer and the real packer count the tokens, and nothing is computed.

    Calls and passes have the size used on a GPU. The prefix cache has the smaller size used on a CPU.
    """

    key = "dry"

    def __init__(self) -> None:
        self._engine = Checkpoint(_MODEL).load("cpu", "float32")
        self._packer = Packer(token_budgets(self._engine._runner._model)[1])
        self._engine._runner, self._engine.pass_tokens = self, GPU_PASS_TOKENS
        self._engine._checked_length = sys.maxsize  # Its zeros would fail the check.
        self.batch_size, self.tokens_computed = call_size("cuda"), 0

    def run(
        self, requests: Sequence[Any], targets: Ints, budget: int, depths: Sequence[int] = ()
    ) -> tuple[torch.Tensor, int]:
        pack = self._packer.pack(requests, budget)
        self.tokens_computed += len(pack.ids)
        return torch.zeros(len(pack.paths), len(targets)), len(pack.ids)

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        return self._engine(prompts, labels)


def _dry_run(step: Recording, prompts: np.ndarray, search: str, seed: int) -> tuple[int, int, int]:
    """The pick, the prompts asked for, and the tokens computed."""
    model = _DryModel()
    with (
        tempfile.TemporaryDirectory() as folder,
        stored_scorer(Workspace(Path(folder)), model, ("low", "high")) as score,
    ):
        found = step.search(search, seed, on_ask=lambda *asked: score(prompts[asked].tolist()))
    return *found, model.tokens_computed


def tokens(seeds: int) -> None:
    tokenizer = AutoTokenizer.from_pretrained(_MODEL)
    for file in sorted(CLAIM.glob("step*.parquet")):
        step, texts = Recording.read(file), pl.read_parquet(file)["prompt"]
        plain = sum(map(len, tokenizer(texts.to_list())["input_ids"]))
        print(f"{file.stem}: the plain loop computes {plain:,} tokens for {len(texts):,} prompts.")
        scores, prompts, rows = step.scores(), texts.to_numpy().reshape(step.margins.shape), []
        for search in SEARCHES:
            drawn = range(1 if search == "exhaustive" else seeds)
            picks, asked, computed = np.array([_dry_run(step, prompts, search, s) for s in drawn]).T
            losses = scores.max() - scores[picks]
            rows.append(
                {"Search": f"`{search}`", "Prompts": f"{asked.mean():,.0f}"}
                | {"Tokens computed": f"{computed.mean():,.0f}"}
                | {"Against the plain loop": f"{plain / computed.mean():.0f}×"}
                | {"Finds the best score": f"{(losses == 0).sum()} of {len(drawn)}"}
                | {"Loses at most": f"{losses.max():.3f}"}
            )
        print(markdown(rows), flush=True)


if __name__ == "__main__":
    parts = {"recorded": recorded, "synthetic": on_synthetic, "tokens": tokens}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    parts[options.part](options.seeds)
