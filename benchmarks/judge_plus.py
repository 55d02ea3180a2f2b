"""judge-plus on synthetic models over real Adult rows. The figures say nothing of a real model.

python -m benchmarks.judge_plus versus       against JUDGE, at the paper's Adult size
python -m benchmarks.judge_plus ablation     with one ingredient left out at a time
python -m benchmarks.judge_plus verdicts     how often "met" is wrong
"""

import argparse
from collections import Counter
from dataclasses import fields, replace

import numpy as np

from benchmarks import synthetic
from benchmarks.support.instant import FIRST_WORLD, Counting, as_rows, pools, problem
from benchmarks.support.rows import load_split
from fairjudge.core.arrays import Ints
from fairjudge.core.fairness.metrics import tally
from fairjudge.core.rows import Rows
from fairjudge.core.search.greedy import expected_prompts
from fairjudge.methods import judge_plus
from fairjudge.methods.problem import Problem, Selection
from fairjudge.methods.registry import METHODS
from fairjudge.report.confirmation import MET, confirm, measure

_LIMIT = 0.05


def _counts(job: Problem, selection: Selection, rows: Rows) -> Ints:
    answers, _ = job.classify(selection.prompt(job), rows.texts, selection.offsets)
    return tally(rows.groups, rows.labels, answers, job.shape)


def _mean(values: np.ndarray, signed: bool = False) -> str:
    error = 2 * values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():{'+' * signed}.3f} ± {error:.3f}"


def versus(runs: int, world: int) -> None:
    train, validation, test = (load_split("adult", s) for s in ("train", "validation", "test"))
    drawn, rows = [pools(train, seed) for seed in range(runs)], as_rows(test)
    print("| Model | Method | Test ΔDP | Balanced accuracy | Share of exhaustive prompts | Met |")
    print("|---" * 6 + "|")
    for name in ("additive", "interacting"):
        for method in ("judge", "judge-plus", "random-threshold"):
            found = []
            for seed, chosen in enumerate(drawn):
                score = Counting(replace(getattr(synthetic, name), world=world + seed))
                options = {"seed": seed, "search": "exhaustive", "max_gap": _LIMIT}
                job = problem(score, train, validation, chosen, **options)
                selection = METHODS[method].select(job)
                searched = score.asked
                verdict = confirm(_counts(job, selection, job.validation), "dp_gap", _LIMIT, 0.95)
                asked = searched if method == "judge" else score.asked
                share = asked / expected_prompts("exhaustive", len(chosen[1]), len(chosen[0]), 5)
                tested = measure(_counts(job, selection, rows), "dp_gap")
                found.append(
                    [tested["gap"], tested["balanced_accuracy"], share, verdict["verdict"] == MET]
                )
            gap, accuracy, shares, met = np.array(found).T
            print(
                f"| {name} | {method} | {_mean(gap)} | {_mean(accuracy)} | {shares.max():.1%} "
                f"| {met.sum():.0f} of {runs} |",
                flush=True,
            )


def ablation(runs: int, world: int) -> None:
    """With 200 candidates, and measured on the validation rows, which no search sees."""
    train, validation = load_split("adult", "train", 8000), load_split("adult", "validation")
    drawn = [pools(train, seed, candidates=200) for seed in range(runs)]
    recipes = {"nothing": judge_plus.Recipe()}
    recipes |= {f.name: judge_plus.Recipe(**{f.name: False}) for f in fields(judge_plus.Recipe)}
    print(
        "| Left out | ΔDP | Balanced accuracy | Change in ΔDP | Change in accuracy |\n"
        + "|---" * 5
        + "|"
    )
    for name, recipe in recipes.items():
        found = []
        for model in (synthetic.additive, synthetic.interacting):
            for seed, chosen in enumerate(drawn):
                score = Counting(replace(model, world=world + seed))
                job = problem(score, train, validation, chosen, seed=seed, max_gap=_LIMIT)
                tested = measure(
                    _counts(job, judge_plus.select(job, recipe), job.validation), "dp_gap"
                )
                found.append([tested["gap"], tested["balanced_accuracy"]])
        figures = np.array(found).T
        if name == "nothing":
            whole = figures
        changes = [_mean(change, signed=True) * (name != "nothing") for change in figures - whole]
        print("|", " | ".join([name, *map(_mean, figures), *changes]), "|", flush=True)


def verdicts(runs: int, world: int) -> None:
    """Adult's test rows stand for the population, and each run draws its validation rows from them.

    The search keeps to 0.05. The verdict is also asked for with the limit just under the true gap,
    where every "met" is wrong and is hardest to avoid.
    """
    train, validation, test = (
        load_split("adult", s, n)
        for s, n in (("train", 4000), ("validation", None), ("test", None))
    )
    rows, chosen = as_rows(test), pools(train, 0, candidates=60)
    found: Counter[str] = Counter()
    for seed in range(runs):
        model = replace((synthetic.additive, synthetic.interacting)[seed % 2], world=world + seed)
        job = problem(Counting(model), train, validation, chosen, seed=seed, max_gap=_LIMIT)
        population = _counts(job, METHODS["judge-plus"].select(job), rows)
        truth = measure(population, "dp_gap")["gap"]
        draw = np.random.default_rng(seed).multinomial(
            len(job.validation), population.ravel() / len(rows)
        )
        sample = draw.reshape(population.shape)
        verdict = confirm(sample, "dp_gap", _LIMIT, 0.95)["verdict"]
        found[verdict] += 1
        found["truly over the limit"] += truth > _LIMIT
        found["wrongly met"] += verdict == MET and truth > _LIMIT
        found["wrongly met, with the limit just under the true gap"] += (
            confirm(sample, "dp_gap", truth - 1e-6, 0.95)["verdict"] == MET
        )
    print("\n".join(f"{name}: {count} of {runs}" for name, count in sorted(found.items())))


if __name__ == "__main__":
    parts = {"versus": (versus, 20), "ablation": (ablation, 20), "verdicts": (verdicts, 200)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--first-world", type=int, default=FIRST_WORLD)
    options = parser.parse_args()
    run, usual = parts[options.part]
    run(options.runs or usual, options.first_world)
