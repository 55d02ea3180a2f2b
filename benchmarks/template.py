"""What the compact template saves in tokens, and what it does to a real model's answers.

    python -m benchmarks.template

Both templates get the same random sets of five demonstrations and the same validation rows of Adult.
"""

import argparse

import numpy as np

from benchmarks._rows import load_split
from fairjudge.connectors._datasets import DATASETS
from fairjudge.connectors._models import LocalModel
from fairjudge.connectors._scores import stored_scorer
from fairjudge.connectors._workspace import Workspace
from fairjudge.core._evaluation import evaluate
from fairjudge.core._metrics import softmax
from fairjudge.settings import Settings

_MEASURES = ("auc", "balanced_accuracy", "dp_gap")


def _tokens(model: LocalModel, source: str, compact: bool) -> float:
    rows = load_split(source, "validation", 500, compact=compact)
    after = rows.template.prompt([]).after + " "
    return float(np.mean(model.checkpoint.encoder.count([e.text + after for e in rows.examples])))


def _quality(
    model: LocalModel, workspace: Workspace, compact: bool, options: argparse.Namespace
) -> np.ndarray:
    train = load_split("adult", "train", 1000, compact=compact)
    rows = load_split("adult", "validation", options.rows, compact=compact)
    found = []
    with stored_scorer(workspace, model, rows.template.labels) as score:
        for seed in range(options.sets):
            shown = np.random.default_rng(seed).choice(len(train.examples), 5, replace=False)
            prompt = train.template.prompt([train.examples[row] for row in shown])
            scores = score([prompt.fill(example.text) for example in rows.examples])
            names = ["Female", "Male"]
            metrics = evaluate(
                scores.argmax(1),
                softmax(scores),
                labels=rows.labels,
                groups=rows.groups,
                group_names=names,
            ).metrics
            found.append([metrics[name] for name in _MEASURES])
    return np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--sets", type=int, default=8)
    parser.add_argument("--rows", type=int, default=200)
    options = parser.parse_args()
    settings = Settings(source="adult")
    model = LocalModel(options.model, settings)

    print("| Tokens in a query | `paper` | `compact` | Saving |\n|---|---|---|---|")
    for source in DATASETS:
        paper, compact = (_tokens(model, source, flag) for flag in (False, True))
        print(f"| {source} | {paper:.0f} | {compact:.0f} | {paper / compact:.1f}× |", flush=True)
    workspace = Workspace(settings.workspace)
    papers, compacts = (_quality(model, workspace, flag, options) for flag in (False, True))
    print("\n| Adult | `paper` | `compact` | Difference ± 2 standard errors |\n|---|---|---|---|")
    for name, before, after in zip(_MEASURES, papers.T, compacts.T, strict=True):
        error = 2 * (after - before).std(ddof=1) / np.sqrt(options.sets)
        change = f"{(after - before).mean():+.3f} ± {error:.3f}"
        print(f"| {name} | {before.mean():.3f} | {after.mean():.3f} | {change} |")


if __name__ == "__main__":
    main()
