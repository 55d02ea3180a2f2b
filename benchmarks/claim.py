"""The tables and the plot with which docs/evidence.md opens. No model is needed.

python -m benchmarks.claim

benchmarks.claim_run records the answers, and states the design.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.claim_run import DECIDING, RUNS, SEEDS, SEEDS_OF_ALL_METHODS
from benchmarks.support.replay import CLAIM
from benchmarks.support.tables import interval, markdown
from fairjudge.core.arrays import Floats

PICTURE = Path(__file__).parents[1] / "docs/images/claim.png"
OMEGA = 0.7
ACCURACY, SELECTION, ERRORS, SCORE = "Bal. accuracy", "ΔDP", "Their mean", "Jury's score"
GAPS = {"biographies": ["ΔTPR", "ΔFPR", ERRORS], "adult": [SELECTION]}
"""The last of each decides."""
_COLOURS = {
    "random": "#52606d",
    "balanced": "#2e8b57",
    "counterfactual": "#e08a00",
    "judge": "#1565c0",
}
_VOTES = {False: "as they are", True: "centred"}
_RESAMPLES = 1000

Figures = Mapping[str, Floats]
"""Each is (seeds, samples): first on the test rows as they are, and then on each resample."""
Run = tuple[str, bool]
"""A method, and whether its votes were centred."""
Runs = dict[Run, Figures]


def figures_of(rows: pd.DataFrame, answers: Floats, weights: Floats) -> Figures:
    """`answers` are (seeds, rows), and `weights` are (rows, samples)."""

    def rate(members: pd.Series) -> Floats:
        counted = weights * members.to_numpy()[:, None]
        share: Floats = answers @ counted / counted.sum(axis=0)
        return share

    first, positive = rows["group"] == rows["group"].min(), rows["label"] == 1
    true, false = (
        np.array([rate(g & of) for g in (first, ~first)]) for of in (positive, ~positive)
    )
    gaps = {"ΔTPR": np.ptp(true, axis=0), "ΔFPR": np.ptp(false, axis=0)}
    # The jury weighs its four cells equally.
    even_accuracy, even_gap = (true - false + 1).mean(axis=0) / 2, np.ptp(true + false, axis=0) / 2
    return gaps | {
        ACCURACY: (rate(positive) - rate(~positive) + 1) / 2,
        ERRORS: sum(gaps.values()) / 2,
        SELECTION: abs(rate(first) - rate(~first)),
        SCORE: (1 - OMEGA) * even_accuracy - OMEGA * even_gap,
    }


def read_runs(task: str, runs: Iterable[Run] = RUNS, seeds: int = SEEDS_OF_ALL_METHODS) -> Runs:
    files = [CLAIM / f"{task}-{seed}.parquet" for seed in range(seeds)]
    table = pd.concat(pd.read_parquet(file).assign(seed=seed) for seed, file in enumerate(files))
    rows = table.drop_duplicates("row_id").sort_values("row_id")
    resamples = np.random.default_rng(0).poisson(size=(len(rows), _RESAMPLES))
    weights, figures = np.column_stack([np.ones(len(rows)), resamples]), {}
    for method, is_centred in runs:
        own = table[(table["centred"] == is_centred) & (table["method"] == method)]
        answers = own.pivot(index="seed", columns="row_id", values="prediction").to_numpy(float)
        figures[method, is_centred] = figures_of(rows, answers, weights)
    return figures


def at_equal_accuracy(own: Figures, other: Figures, gap: str) -> Floats:
    """Give the gap of `own`, if coin tosses bring it down to the accuracy of `other`."""
    skill, other_skill = (np.maximum(one[ACCURACY] - 0.5, 1e-9) for one in (own, other))
    narrowed: Floats = own[gap] * np.minimum(other_skill / skill, 1)
    return narrowed


def paired(differences: Floats) -> tuple[float, float]:
    """Give the mean, and half the width of its 95% interval, for other seeds and other test rows."""
    by_seed, by_resample = differences[:, 0], differences[:, 1:].mean(axis=0)
    error = np.sqrt(by_seed.var(ddof=1) / len(by_seed) + by_resample.var())
    return by_seed.mean(), stats.t.ppf(0.975, len(by_seed) - 1) * error


def deciding_table(runs_of: Mapping[str, Runs]) -> str:
    """`judge` against `random`, both centred. The gaps are at equal accuracy."""
    lines = []
    for task, runs in runs_of.items():
        judge, random, gap = runs["judge", True], runs["random", True], GAPS[task][-1]
        own, theirs = at_equal_accuracy(judge, random, gap), at_equal_accuracy(random, judge, gap)
        change, share = own - theirs, own[:, 0].mean() / theirs[:, 0].mean() - 1
        accuracy = interval(*paired(judge[ACCURACY] - random[ACCURACY]))
        lines.append(
            {
                "Task": task.capitalize(),
                "Bal. accuracy of `random`": f"{random[ACCURACY][:, 0].mean():.3f}",
                "Change with `judge`": accuracy,
                "Gap of `random`, at equal accuracy": f"{theirs[:, 0].mean():.3f}",
                "**Change with `judge`**": interval(*paired(change)),
                "As a share": f"{share:+.0%}".replace("-", "−"),
                "Without the first eight seeds": interval(*paired(change[SEEDS_OF_ALL_METHODS:])),
            }
        )
    return markdown(lines)


def methods_table(runs: Runs, gaps: list[str]) -> str:
    """Means and standard deviations over seeds."""
    names = [ACCURACY, *(gap for gap in gaps if gap != ERRORS), SCORE]
    return markdown(
        [
            {"Votes": _VOTES[is_centred], "Method": f"`{method}`"}
            | {n: f"{own[n][:, 0].mean():.3f} ± {own[n][:, 0].std(ddof=1):.3f}" for n in names}
            for (method, is_centred), own in runs.items()
        ]
    )


def differences_table(runs: Runs, gaps: list[str]) -> str:
    """`judge` less each rival with the same kind of votes. The gaps are at equal accuracy."""
    lines = []
    for (method, is_centred), rival in runs.items():
        if method == "judge":
            continue
        judge = runs["judge", is_centred]
        line = {"Votes": _VOTES[is_centred], "`judge` less": f"`{method}`"}
        line[ACCURACY] = interval(*paired(judge[ACCURACY] - rival[ACCURACY]))
        for gap in gaps:
            theirs = at_equal_accuracy(rival, judge, gap)
            line[gap] = interval(*paired(at_equal_accuracy(judge, rival, gap) - theirs))
        lines.append(line | {"From": f"{theirs[:, 0].mean():.3f}"})
    return markdown(lines)


def steps_table(task: str) -> str:
    """What the jury itself saw, as means over the seeds."""
    steps = pd.concat(map(pd.read_csv, sorted(CLAIM.glob(f"{task}-*.csv"))))
    means = steps.groupby(["centred", "step"])[["score", "accuracy", "gap", "prompts"]].mean()
    return markdown(means.round(3).reset_index().to_dict("records"))


def draw(runs_of: Mapping[str, Runs]) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    titles = {
        ERRORS: "Gap in error rates (mean of ΔTPR and ΔFPR)",
        SELECTION: "Gap in selection rates",
    }
    for plot, (task, runs) in zip(figure.subplots(1, 2, sharey=True), runs_of.items(), strict=True):
        gap = GAPS[task][-1]
        for (method, is_centred), own in runs.items():
            style = {"mec": _COLOURS[method], "mfc": _COLOURS[method] if is_centred else "none"}
            label = f"{method}, centred" if is_centred else method
            plot.plot(own[gap][:, 0], own[ACCURACY][:, 0], "o", alpha=0.8, label=label, **style)
        plot.axhline(0.5, color="black", lw=0.6, ls=":", label="guessing")
        plot.set(title=f"{task.capitalize()}, a point for each seed", xlabel=titles[gap])
        plot.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Balanced accuracy")
    figure.legend(*plot.get_legend_handles_labels(), loc="outside right center", fontsize=8)
    figure.savefig(PICTURE, dpi=110)


def main() -> None:
    deciding = {task: read_runs(task, DECIDING, SEEDS) for task in GAPS}
    print(deciding_table(deciding))
    every_method = {task: read_runs(task) for task in GAPS}
    for task, runs in every_method.items():
        tables = methods_table(runs, GAPS[task]), differences_table(runs, GAPS[task])
        print(task, *tables, steps_table(task), sep="\n")
    draw({task: every_method[task] | deciding[task] for task in GAPS})


if __name__ == "__main__":
    main()
