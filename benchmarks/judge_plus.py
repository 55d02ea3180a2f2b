"""What judge-plus rests on, on a real model's scores.

    python -m benchmarks.judge_plus adult acs_income

It puts whole prompts to the same training rows. The scores are stored in the workspace,
so a second run replays them.
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.support.jobs import setup_of
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.stored_models import stored_scorer
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats
from fairjudge.core.rows import Rows, in_proportion, round_robin
from fairjudge.core.scoring import log_probs_of
from fairjudge.core.threshold import Goal, threshold_curve
from fairjudge.core.votes import margins_of
from fairjudge.judge.judge_plus import proposers
from fairjudge.judge.race import Entry, Race
from fairjudge.settings import Settings

_LIMIT = 0.05
_FIRST_ROWS = 100


def _figures(entry: Entry, margins: Floats, rows: Rows, goal: Goal) -> list[float]:
    """Accuracy and gap on all rows; and the gap's error from a few, without and with a forecast."""
    truth = threshold_curve(margins, goal, groups=rows.groups, labels=rows.labels)

    def gap(offset: float, among: Any = slice(None)) -> float:
        votes, groups = margins[among, 0] + offset > 0, rows.groups[among]
        return float(np.ptp([votes[groups == group].mean() for group in np.unique(groups)]))

    errors = []
    for seed in range(10):
        rng, offset = np.random.default_rng(seed), truth.offsets[truth.best, 1]
        few = in_proportion(np.arange(len(rows)), rows.cells, _FIRST_ROWS, rng)
        order = round_robin(rng.permutation(len(rows)), rows.cells)
        race = Race(
            lambda _, asked: margins[asked],
            goal,
            groups=rows.groups,
            labels=rows.labels,
            order=order,
        )
        race.enter([Entry(entry.layout, entry.demonstrations)], _FIRST_ROWS)
        forecast = race.entries[0].curve
        assert forecast
        at = np.abs(forecast.offsets[:, 1] - offset).argmin()
        errors.append(
            [gap(offset, few) - gap(offset), forecast.gap[at] - gap(forecast.offsets[at, 1])]
        )
    return [truth.accuracy[truth.best], truth.gap[truth.best], *np.abs(errors).mean(axis=0)]


def ingredients(options: argparse.Namespace) -> None:
    print(
        "| Data set | Columns | Demonstrations | Bal. accuracy | ΔDP | Its error: counted | forecast |"
    )
    print("|---" * 7 + "|")
    for source in options.sources:
        given = {"source": source, "model": options.model, "dtype": "fastest", "max_gap": _LIMIT}
        settings = Settings(**given, template="pattern", max_features=6, k=8)
        setup, rng = setup_of(settings), np.random.default_rng(0)
        rows = setup.train.at(
            in_proportion(setup.search_rows, setup.train.cells, options.rows, rng)
        )
        every, goal = np.arange(len(rows)), Goal(setup.limits)
        makers = proposers(setup, rows, every, fewer_columns=True)
        widest, narrow = makers[0], makers[-2]
        kinds = [(widest, "clear"), (replace(narrow, clear_rows=every), "any"), (narrow, "clear")]
        model, workspace = make_model(settings), Workspace(settings.workspace)
        with stored_scorer(workspace, model, setup.template.labels) as score:
            for maker, kind in kinds:
                shown = setup.row_format.showing(maker.layout.columns)
                written, found = rows.written_as(shown), []
                for _ in range(options.sets):
                    entry = maker.fresh(settings.k, rng)
                    prompt = shown.template.prompt(written.examples(entry.demonstrations))
                    margins = margins_of(log_probs_of(score, prompt, written.texts))
                    found.append(_figures(entry, margins, rows, goal))
                means, errors = (
                    np.mean(found, 0),
                    2 * np.std(found, 0, ddof=1) / np.sqrt(len(found)),
                )
                print(
                    f"| {source} | {len(shown.columns)} | {kind} | {means[0]:.3f} ± {errors[0]:.3f} "
                    f"| {means[1]:.3f} ± {errors[1]:.3f} | {means[2]:.3f} | {means[3]:.3f} |",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="*", default=["adult"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--sets", type=int, default=5)
    ingredients(parser.parse_args())
